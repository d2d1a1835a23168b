"""The requests socket. An answer that promises something waits until the journal has it."""

import time
from collections import deque
from collections.abc import Callable

from streamplg import wire
from streamplg.node.requests import QUESTIONS, Answer, answer
from streamplg.node.steps import Step
from streamplg.service import changing
from streamplg.service.config import Config
from streamplg.service.ledger import Ledger
from streamplg.service.metrics import Traffic
from streamplg.service.ports import Address, Ports
from streamplg.service.slow import SlowRequests

_PARCEL_WAIT = 0.05  # seconds that a receipt may take, so that one sync covers many


class Desk:
    """`source` reads the config anew, for a reload."""

    def __init__(
        self, ports: Ports, ledger: Ledger, traffic: Traffic, source: Callable[[], Config]
    ) -> None:
        self._ports, self._ledger, self._traffic, self._node = ports, ledger, traffic, ledger.node
        self.changes = SlowRequests(ports, changing.Changer(ports, ledger, traffic, source).prepare)
        self._replies: deque[tuple[int, Address, Answer]] = deque()  # each with its journal mark
        self._hurried = 0  # the mark of the last reply that somebody is sure to be waiting for
        self.backlog_until = 0.0  # a sender has said that more of its backlog is on the way

    @property
    def wait(self) -> float:
        """The most seconds that may pass before `tend`."""
        if self._replies and self._replies[0][0] <= self._hurried:
            return 0.001
        return _PARCEL_WAIT / 2 if self._replies or self.changes.begun else 1.0

    def take(self) -> None:
        """Carry out a burst of requests."""
        node, refusals, start = self._node, self._node.refusals, time.perf_counter()
        done: list[bytes] = []
        answers: list[tuple[Address, Answer]] = []
        receipts: dict[Address, wire.Receipt] = {}
        for address, frame, refused in self._ports.request_burst(refusals):
            if (kind := address.kind) in QUESTIONS:
                self._ports.reply(address, answer(node, frame))
                if kind == "streams":  # each goes through all, so many would hold up the samples
                    self._ports.behind = True
                    break
                continue
            if kind in changing.KINDS:
                self.changes.begin(address, wire.split(frame)[2])
                continue
            result = answer(node, frame)
            done.append(frame)
            if not isinstance(result, wire.Receipt):
                answers.append((address, result))
                continue
            if len(done) == 1 and not result.asked:
                self._traffic.observe(time.perf_counter() - start)
            if refusals.total > refused:
                result.refused, result.cause = refusals.total - refused, refusals.latest
            if earlier := receipts.get(address):  # one receipt stands for both
                result.refused += earlier.refused
                result.cause, result.asked = (
                    result.cause or earlier.cause,
                    result.asked or earlier.asked,
                )
            receipts[address] = result
            self.backlog_until = node.directory.now + _PARCEL_WAIT * result.more
        if done:
            self._ledger.note(Step(node.directory.now, (), done), sum(map(len, done)))
            hurry = bool(answers) or any(receipt.asked for receipt in receipts.values())
            self._promise([*receipts.items(), *answers], hurry)

    def tend(self) -> None:
        """Make the changes that are ready, and send the answers that are."""
        for address, result in self.changes.finished() if self.changes.begun else ():
            if address.kind == "reload" and isinstance(result, dict) and "error" in result:
                self._traffic.reloads["refused"] += 1
            self._promise([(address, result)], hurry=True)
        while self._replies and self._ledger.is_settled(self._replies[0][0]):
            _, address, result = self._replies.popleft()
            cause = self._ledger.error
            self._ports.reply(address, _unsafe(result, address, cause) if cause else result)

    def _promise(self, answers: list[tuple[Address, Answer]], hurry: bool) -> None:
        mark = self._ledger.promise(0.0 if hurry else _PARCEL_WAIT)
        self._hurried = mark if hurry else self._hurried
        self._replies.extend((mark, *each) for each in answers)


def _unsafe(result: Answer, address: Address, error: str) -> Answer:
    """Add to an answer that what it promises is only in memory."""
    cause = f"taken, but not journalled: {error}"
    if isinstance(result, wire.Receipt):
        result.error = cause
        return result
    key = "error" if address.kind in wire.FEEDS else "warning"
    return result | {key: result.get(key) or cause}
