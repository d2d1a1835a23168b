"""Parcels on their way to the shards.

A sender's parcel is cut into a part for each shard. The parts keep its session and its number, so
they count once whichever gateway they pass. Plain samples go in a session of the gateway's own.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from streamplg import wire
from streamplg.cluster.link import Link
from streamplg.node.routing import Router
from streamplg.service.outbox import Outbox
from streamplg.service.ports import Address

_IDLE = 5.0  # seconds after which a session is forgotten; its sender then only repeats some
_PARCEL_BYTES = 2**20


class _Session:
    def __init__(self, name: str) -> None:
        self.name, self.address = name, Address((), b"")  # where its receipts go
        self.outboxes: dict[int, Outbox] = {}
        self.receipt = wire.Receipt(0)  # as it would be if all that was taken were safe
        self.settled, self.heard = 0, 0.0


class Relay:
    def __init__(self, links: Sequence[Link], reply: Callable[[Address, object], None]) -> None:
        self._links, self._reply, self.router = links, reply, Router(len(links))
        self._own = _Session(f"gateway-{secrets.token_hex(12)}")
        self._sessions = {self._own.name: self._own}
        self._owed: dict[_Session, None] = {}  # a receipt
        self.waiting_bytes = [0] * len(links)  # that each shard has not taken

    @property
    def is_empty(self) -> bool:
        return all(
            box.is_empty for each in self._sessions.values() for box in each.outboxes.values()
        )

    def share_out(self, frames: Iterable[bytes]) -> dict[int, list[bytes]]:
        parts, split = defaultdict[int, list[bytes]](list), self.router.parts
        for frame in frames:
            for shard, part in split(frame):
                parts[shard].append(part)
        return parts

    def send_plain(self, shard: int, frames: list[bytes], now: float) -> None:
        # Only a burst's last frame can be large, and a parcel must stay within a shard's limit.
        for some in [frames] if len(frames[-1]) < _PARCEL_BYTES else [frames[:-1], frames[-1:]]:
            if some:
                self._put(self._own, shard, some, now)

    def take(
        self,
        name: str,
        parcel: wire.Parcel,
        address: Address,
        now: float,
        has_room: Callable[[int], bool],
    ) -> wire.Receipt:
        """Pass on a parcel if it is the session's next. Return the receipt that is to go back."""
        session = self._sessions.get(name) or self._sessions.setdefault(name, _Session(name))
        session.address, session.heard, receipt = address, now, session.receipt
        session.settled = max(session.settled, parcel.settled)
        taken = max(receipt.number, parcel.settled)
        if parcel.after <= taken < parcel.number:
            parts = self.share_out(parcel.frames)
            if all(map(has_room, parts)):
                taken = parcel.number
                for shard, frames in parts.items():
                    self._put(session, shard, frames, now, taken, parcel.age)
        receipt.number, receipt.attempt = taken, parcel.attempt
        receipt.missing = taken < parcel.after
        if not parcel.frames:
            for outbox in session.outboxes.values():
                if not outbox.is_empty:
                    outbox.ask(now)
        if not parcel.frames or receipt.missing:
            self._owed[session] = None
        return receipt

    def hear(self, shard: int, name: str, receipt: wire.Receipt, now: float) -> None:
        session = self._sessions.get(name)
        if session and (outbox := session.outboxes.get(shard)):
            before = outbox.waiting_bytes
            outbox.hear(receipt, now)
            outbox.pump(now)
            self.waiting_bytes[shard] += outbox.waiting_bytes - before
            session.receipt.refused += receipt.refused
            session.receipt.cause = receipt.cause or session.receipt.cause
            self._owed[session] = None

    def send_receipts(self) -> None:
        """A parcel is safe once every shard has journalled its part."""
        for session in self._owed:
            receipt, boxes = session.receipt, session.outboxes.values()
            if session is not self._own:
                error = next((box.error for box in boxes if box.error and not box.is_empty), None)
                held = (box.first_untaken if error else box.first_unsafe for box in boxes)
                number = int(min([receipt.number + 1, *held])) - 1
                answer = wire.Receipt(number, receipt.attempt, receipt.missing, error=error)
                answer.refused, answer.cause = receipt.refused, receipt.cause
                self._reply(session.address, answer)
            receipt.refused, receipt.cause = 0, None
        self._owed.clear()

    def go_back(self, shard: int, now: float) -> None:
        """Send a shard's new holder all that the last had not journalled."""
        for session in self._sessions.values():
            if outbox := session.outboxes.get(shard):
                before = outbox.waiting_bytes
                outbox.go_back()
                outbox.pump(now)
                self.waiting_bytes[shard] += outbox.waiting_bytes - before

    def tend(self, now: float) -> None:
        for name, session in list(self._sessions.items()):
            busy = [outbox for outbox in session.outboxes.values() if not outbox.is_empty]
            for outbox in busy:
                outbox.pump(now)
            if not busy and session is not self._own and now > session.heard + _IDLE:
                del self._sessions[name]

    def _put(
        self,
        session: _Session,
        shard: int,
        frames: list[bytes],
        now: float,
        number: int | None = None,
        age: float = 0.0,
    ) -> None:
        if shard not in session.outboxes:
            offer = self._links[shard].offer
            session.outboxes[shard] = Outbox(session.name, offer, session.settled)
        outbox = session.outboxes[shard]
        before = outbox.waiting_bytes
        outbox.put(frames, now, number, age)
        self.waiting_bytes[shard] += outbox.waiting_bytes - before
