"""The requests socket. An answer that promises something waits until the journal has it."""

import functools
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import msgspec
import structlog

from streamplg import wire
from streamplg.errors import ConfigError, StreamplgError
from streamplg.node.refusals import Reason, Refusal
from streamplg.node.requests import QUESTIONS, Answer, answer
from streamplg.node.steps import Step
from streamplg.service.config import Config
from streamplg.service.ledger import Ledger
from streamplg.service.metrics import Traffic
from streamplg.service.ports import Ports
from streamplg.service.preparing import prepared

BURST, BURST_BYTES = 512, 2**16  # frames between looks at the other sockets
_PARCEL_WAIT = 0.05  # seconds that a receipt may take, so that one sync covers many
_MAX_CHANGES = 64  # that wait to be prepared

Address: TypeAlias = tuple[tuple[bytes, ...], bytes]  # an envelope and a topic
_Finish: TypeAlias = Callable[[], Answer]

log = structlog.get_logger()


def address_of(envelope: tuple[bytes, ...], frame: bytes) -> Address:
    return envelope, frame[: 2 * wire.MAX_NAME].partition(b"\0")[0] + b"\0"


class _Reply(NamedTuple):
    mark: int
    address: Address
    answer: Answer


class Desk:
    """`source` reads the config anew, for a reload."""

    def __init__(
        self, ports: Ports, ledger: Ledger, traffic: Traffic, source: Callable[[], Config]
    ) -> None:
        self._ports, self._ledger, self._traffic, self._source = ports, ledger, traffic, source
        self._node = ledger.node
        self._replies: deque[_Reply] = deque()
        self._hurried = 0  # the mark of the last reply that somebody is sure to be waiting for
        self.backlog_until = 0.0  # a sender has said that more of its backlog is on the way
        self._worker = ThreadPoolExecutor(1, "changes")
        self._changes: deque[tuple[Address | None, Future[_Finish]]] = deque()

    @property
    def wait(self) -> float:
        """The most seconds that may pass before `tend`."""
        if self._replies and self._replies[0].mark <= self._hurried:
            return 0.001
        return _PARCEL_WAIT / 2 if self._replies or self._changes else 1.0

    def take(self) -> bool:
        """Carry out a burst of requests, and return whether more may wait."""
        node, ports, refusals = self._node, self._ports, self._node.refusals
        done: list[bytes] = []
        answers: list[tuple[Address, Answer]] = []
        receipts: dict[Address, wire.Receipt] = {}
        count, size, start = 0, 0, time.perf_counter()
        hurry, more, refused = False, False, refusals.total
        for envelope, frame, refusal in ports.waiting_requests(refusals):
            address = address_of(envelope, frame)
            kind = wire.split(address[1])[0]
            if refusal:
                self._send(address, {"error": str(refusal)})
            elif kind in QUESTIONS:
                self._send(address, answer(node, frame))
            elif kind in ("reload", "model", "rollback"):
                self.begin_change(frame, address)
            elif isinstance(result := answer(node, frame), wire.Receipt):
                if refusals.total > refused:
                    result.refused, result.cause = refusals.total - refused, refusals.latest
                if earlier := receipts.get(address):
                    result.refused += earlier.refused
                    result.cause = result.cause or earlier.cause
                if not receipts and not result.asked:
                    self._traffic.observe(time.perf_counter() - start)
                receipts[address] = result
                hurry |= result.asked
                self.backlog_until = node.directory.now + _PARCEL_WAIT * result.more
                done.append(frame)
            else:
                answers.append((address, result))
                hurry = True
                done.append(frame)
            count, size, refused = count + 1, size + len(frame), refusals.total
            if more := count >= BURST or size >= BURST_BYTES:
                break
        if done:
            self._ledger.note(Step(node.directory.now, (), done), size)
            self._promise([*receipts.items(), *answers], hurry)
        return more

    def tend(self) -> None:
        """Make the changes that are ready, and send the answers that are."""
        while self._changes and self._changes[0][1].done():
            address, future = self._changes.popleft()
            try:
                if failure := future.exception():  # whatever it is, nothing has changed yet
                    raise ConfigError(str(failure) or repr(failure))
                result = future.result()()
            except (StreamplgError, Refusal) as error:
                refusal = Refusal(Reason.MALFORMED, str(error))
                log.error("change refused", cause=str(refusal))
                self._traffic.reloads["refused"] += address is None or address[1].startswith(
                    b"reload"
                )
                result = {"error": str(refusal)}
            if address:
                self._promise([(address, result)], hurry=True)
        while self._replies and self._ledger.is_settled(self._replies[0].mark):
            _, address, result = self._replies.popleft()
            self._send(
                address,
                _unsafe(result, address, cause) if (cause := self._ledger.error) else result,
            )

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _promise(self, answers: list[tuple[Address, Answer]], hurry: bool) -> None:
        mark = self._ledger.promise(0.0 if hurry else _PARCEL_WAIT)
        self._hurried = mark if hurry else self._hurried
        self._replies.extend(_Reply(mark, *each) for each in answers)

    def _send(self, address: Address, result: Answer) -> None:
        self._ports.reply(address[0], address[1] + wire.encode(result))

    def begin_change(self, frame: bytes, address: Address | None = None) -> None:
        """Have a thread do the slow part of a change. It returns the rest, for `tend` to call."""
        if len(self._changes) < _MAX_CHANGES:
            self._changes.append((address, self._worker.submit(self._prepare, *wire.split(frame))))
        elif address:
            self._send(address, {"error": f"{_MAX_CHANGES} changes are waiting already"})

    def _prepare(self, kind: str, name: str, body: bytes) -> _Finish:
        directory, store = self._node.directory, self._ledger.store
        running = [table.rule.recipe for table in list(directory.tables.values())]
        if kind == "reload":
            config = self._source()
            self._ports.check_change(config.access)
            check = bool(body) and msgspec.msgpack.decode(body, type=wire.Reload).check
            tables = prepared(config.setup.recipes, running)
            return functools.partial(self._reload, config, check, tables)
        if kind == "model":
            file = msgspec.msgpack.decode(body, type=wire.ModelChange).file
        elif store:
            file = store.last_model(name)
        else:
            raise ConfigError("a node without a state directory has no earlier models")
        recipes = [] if file is None else [directory.rule(name).with_model(file)]
        frame = wire.frame("model", name, wire.ModelChange(file))
        return functools.partial(self._change_model, frame, prepared(recipes, running))

    def _reload(self, config: Config, check: bool, _: object) -> Answer:
        now = self._ledger.tick()
        self._node.changes.set_up(config.setup, live=True, only_check=check)
        if not check:
            self._ledger.note(Step(now, setup=config.setup))
            self._ports.allow(config.access)
            self._traffic.reloads["applied"] += 1
            log.info("config reloaded")
        return {"rules": len(config.setup.recipes), "streams": len(self._node.directory.streams)}

    def _change_model(self, frame: bytes, _: object) -> Answer:
        self._ledger.note(Step(self._ledger.tick(), (), [frame]), len(frame))
        return answer(self._node, frame)


def _unsafe(result: Answer, address: Address, error: str) -> Answer:
    """Add to an answer that what it promises is only in memory."""
    cause = f"taken, but not journalled: {error}"
    if isinstance(result, wire.Receipt):
        result.error = cause
        return result
    key = "error" if wire.split(address[1])[0] in wire.FEEDS else "warning"
    fields: dict[str, Any] = {key: result.get(key) or cause}
    return result | fields
