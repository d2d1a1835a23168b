"""Parcels that a sender holds until the node has journalled them."""

import itertools
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from streamplg import wire

_SILENCE = 0.25  # seconds without a receipt, after which the node is asked for one
_FRAME_BYTES = 64  # what holding a frame costs, beside its own size
_MOST_UNSAFE = 2**26  # bytes of parcels that the node has taken but cannot journal


class _Held(NamedTuple):
    number: int
    after: int
    frames: list[bytes]
    size: int
    since: float


class Outbox:
    """Sends numbered parcels in order, and goes back when the node misses one.

    `send` offers a frame to the socket, and returns whether it was taken.
    """

    def __init__(self, session: str, send: Callable[[bytes], bool], settled: int = 0) -> None:
        self._topic, self._send = wire.topic("parcel", session), send
        self._unsafe: deque[_Held] = deque()  # taken by the node, but only in its memory
        self._flying: deque[_Held] = deque()
        self._unsent: deque[_Held] = deque()
        self.last = self.settled = settled  # the newest parcel, and the newest that is let go
        self.waiting_bytes = self._unsafe_bytes = 0
        self.journalled = 0  # frames
        self.error: str | None = None  # why the node cannot journal
        self._attempt, self._ask_at = 0, 0.0

    @property
    def is_empty(self) -> bool:
        return self.settled >= self.last

    @property
    def first_untaken(self) -> float:
        return next((queue[0].number for queue in (self._flying, self._unsent) if queue), math.inf)

    @property
    def first_unsafe(self) -> float:
        return self._unsafe[0].number if self._unsafe else self.first_untaken

    def put(
        self, frames: list[bytes], now: float, number: int | None = None, age: float = 0.0
    ) -> None:
        if self.is_empty:
            self._ask_at = now + _SILENCE
        size = sum(map(len, frames)) + _FRAME_BYTES * (len(frames) + 2)
        self._unsent.append(_Held(number or self.last + 1, self.last, frames, size, now - age))
        self.last = self._unsent[-1].number
        self.waiting_bytes += size
        self.pump(now)

    def pump(self, now: float) -> None:
        """Send what the socket will take, and ask for a receipt if one is overdue."""
        while self._unsent:
            number, after, frames, _, since = self._unsent[0]
            if not self._offer(number, after, frames, now - since, len(self._unsent) > 1):
                break
            self._flying.append(self._unsent.popleft())
        if now >= self._ask_at and not self.is_empty:
            self.ask(now)

    def ask(self, now: float) -> None:
        sent = self._unsent[0].after if self._unsent else self.last
        self._offer(sent, sent, [])
        self._ask_at = now + _SILENCE

    def hear(self, receipt: wire.Receipt, now: float) -> None:
        self._ask_at, self.error = now + _SILENCE, receipt.error
        if receipt.missing and receipt.attempt == self._attempt:
            self.go_back()
        for queue in (self._flying, self._unsent):
            while queue and queue[0].number <= receipt.number:
                self._unsafe.append(held := queue.popleft())
                self.waiting_bytes -= held.size
                self._unsafe_bytes += held.size
        # While the node's disk is full, the oldest are let go, so that the feed can go on.
        while self._unsafe and (
            self._unsafe_bytes > _MOST_UNSAFE
            or (receipt.error is None and self._unsafe[0].number <= receipt.number)
        ):
            held = self._unsafe.popleft()
            self.settled, self._unsafe_bytes = held.number, self._unsafe_bytes - held.size
            self.journalled += len(held.frames)

    def go_back(self) -> None:
        """Count all that is held as unsent."""
        self._attempt += 1
        self._unsent = deque(itertools.chain(self._unsafe, self._flying, self._unsent))
        self._unsafe.clear()
        self._flying.clear()
        self.waiting_bytes, self._unsafe_bytes = self.waiting_bytes + self._unsafe_bytes, 0

    def _offer(
        self, number: int, after: int, frames: list[bytes], age: float = 0.0, more: bool = False
    ) -> bool:
        parcel = wire.Parcel(number, after, self.settled, frames, self._attempt, age, more)
        return self._send(self._topic + wire.encode(parcel))
