"""The node's side of an incoming bridge."""

import functools
import math
import queue
import threading
import time

import structlog

from streamplg import wire
from streamplg.bridges.payloads import ABSENT, Reading
from streamplg.bridges.tally import Tally
from streamplg.service.keys import Keys
from streamplg.service.publisher import Publisher

FOREVER = 2e6  # seconds: the longest wait that ZeroMQ can state
_ROOM = 100_000  # readings that wait for the node
_OVERDUE = 3.0  # seconds
_log = structlog.get_logger()


@functools.lru_cache(2**16)
def _topic(stream: str) -> bytes:
    return wire.topic("sample", stream)


class _Relay(Publisher):
    """Sends readings, whose names and values are checked already."""

    def relay(self, readings: list[Reading]) -> None:
        for stream, y, u, seq, t, boot in readings:
            if y is ABSENT:
                self.action(stream, u, seq=seq)
                continue
            # A sensor's own clock goes on when the bridge restarts, so it does not get our boot.
            if seq is None and t is None:
                seq = self._next_seq.get(stream, 0)
                self._next_seq[stream] = seq + 1
                boot = self.boot ^ (boot or 0)
            self._send(_topic(stream), wire.Sample(y, u, seq, t, boot))


class Feeder:
    """Takes readings to a node, and counts those that it has journalled.

    It waits for the node in a thread of its own, so that the feed's side stays alive meanwhile.
    When `hurry` readings are unconfirmed, it asks the node to journal them at once.
    """

    def __init__(self, endpoint: str, keys: Keys | None, hurry: float = math.inf) -> None:
        self.tally, self.added, self.journalled = Tally(), 0, 0
        self._batch: list[Reading] = []
        self._batches: queue.SimpleQueue[list[Reading]] = queue.SimpleQueue()
        self._relay: _Relay | None = None
        self._error: Exception | None = None
        self._endpoint, self._waiting_since, self._overdue = endpoint, time.monotonic(), False
        threading.Thread(target=self._run, args=(keys, hurry), daemon=True).start()

    @property
    def full(self) -> bool:
        return self.added - self.journalled >= _ROOM

    @property
    def patience(self) -> float:
        """How long the feed's side may sleep before it calls `deliver` again."""
        return 0.002 if self.journalled < self.added and not self._overdue else 0.1

    def add(self, reading: Reading) -> None:
        self._batch.append(reading)
        self.added += 1

    def deliver(self) -> None:
        """Start what was added on its way, and bring the counts up to date."""
        if self._error:
            raise self._error
        now, before = time.monotonic(), self.journalled
        if self._relay:
            self.journalled, refused = self._relay.journalled, self._relay.refused
            if more := refused - self.tally["refused by the node"]:
                self.tally.trouble("refused by the node", more, cause=self._relay.cause)
            self.tally["taken"] = self.journalled - refused
        if self.journalled > before or self.journalled == self.added - len(self._batch):
            self._waiting_since = now
        if self._batch:
            self._batches.put(self._batch)
            self._batch = []
        overdue = now - self._waiting_since > _OVERDUE
        if overdue and not self._overdue:
            _log.warning("waiting for the node; check it, its disk and the keys", at=self._endpoint)
        elif self._overdue and not overdue:
            _log.info("the node answers", at=self._endpoint)
        self._overdue = overdue

    def finish(self, seconds: float) -> bool:
        """Wait for the node to journal all that was added, and return whether it has."""
        deadline = time.monotonic() + seconds
        self.deliver()
        while self.journalled < self.added and time.monotonic() < deadline:
            time.sleep(self.patience)
            self.deliver()
        return self.journalled == self.added

    def _run(self, keys: Keys | None, hurry: float) -> None:
        try:
            self._relay = relay = _Relay(self._endpoint, FOREVER, keys=keys)
            while True:
                relay.relay(self._batches.get())
                if self._batches.empty() and relay.sent - relay.journalled >= hurry:
                    relay.flush()
        except Exception as error:
            self._error = error
