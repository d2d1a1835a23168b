"""Requests that take time. A thread does the slow part, so that samples go on meanwhile."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias

import msgspec
import structlog

from streamplg import wire
from streamplg.errors import ConfigError, StreamplgError
from streamplg.node.refusals import Reason, Refusal
from streamplg.node.requests import Answer
from streamplg.service.ports import Address, Ports

RELOAD = Address((), wire.topic("reload", ""))  # as a signal asks for it, with nobody to answer
_MOST = 64  # that wait

Finish: TypeAlias = Callable[[], Answer]

log = structlog.get_logger()


class SlowRequests:
    """`prepare` runs on a thread, one request at a time. It returns the rest, for `finished`."""

    def __init__(self, ports: Ports, prepare: Callable[[str, str, bytes], Finish]) -> None:
        self._ports, self._prepare, self._worker = ports, prepare, ThreadPoolExecutor(1, "changes")
        self.begun: deque[tuple[Address, Future[Finish]]] = deque()

    def begin(self, address: Address, body: bytes = b"") -> None:
        if len(self.begun) < _MOST:
            kind, name, _ = wire.split(address.topic)
            self.begun.append((address, self._worker.submit(self._prepare, kind, name, body)))
        else:
            self._ports.reply(address, {"error": f"{_MOST} changes are waiting already"})

    def finished(self) -> Iterator[tuple[Address, Answer]]:
        while self.begun and self.begun[0][1].done():
            address, future = self.begun.popleft()
            try:
                if failure := future.exception():  # whatever it is, nothing has changed yet
                    raise ConfigError(str(failure) or repr(failure))
                yield address, future.result()()
            except (StreamplgError, Refusal) as error:
                log.error(
                    "change refused", cause=(cause := str(Refusal(Reason.MALFORMED, str(error))))
                )
                yield address, {"error": cause}

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)


def only_checks(body: bytes) -> bool:
    return bool(body) and msgspec.msgpack.decode(body, type=wire.Reload).check
