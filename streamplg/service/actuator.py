"""The actuator's end of a control loop."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import zmq

from streamplg import wire
from streamplg.service.client import TIMEOUT, Link, checked_name
from streamplg.service.keys import Keys


class Actuator(Link):
    """Yields each action to apply: a node's newest command, or `safe` while none is valid.

    It begins with `safe`, needs no node to be running, and finds the node again after a restart.
    """

    def __init__(
        self,
        stream: str,
        safe: float | Sequence[float],
        endpoint: str = wire.DEFAULT_PUBLISH,
        *,
        keys: Keys | None = None,
    ) -> None:
        topic = wire.topic("command", checked_name(stream))
        # With one topic, conflating keeps just the newest command.
        super().__init__(zmq.SUB, endpoint, TIMEOUT, keys, conflate=1)
        self._socket.subscribe(topic)
        self._start = len(topic)
        self._safe = [float(u) for u in (safe if isinstance(safe, Iterable) else [safe])]

    def __iter__(self) -> Iterator[list[float]]:
        expiry, idle_at = math.inf, time.monotonic()
        yield list(self._safe)
        while True:
            # A command that came while the caller was busy may be as old as the last empty look.
            if not self._socket.poll(0):
                wait = None if expiry == math.inf else max(expiry - time.monotonic(), 0.0)
                arrived = self._socket.poll(None if wait is None else math.ceil(1000 * wait))
                idle_at = time.monotonic()
                if not arrived:
                    expiry = math.inf
                    yield list(self._safe)
                    continue
            received_from, frame = idle_at, self._socket.recv()
            idle_at = time.monotonic()
            command = msgspec.msgpack.decode(frame[self._start :], type=wire.Command)
            if received_from + command.ttl > idle_at:
                expiry = received_from + command.ttl
                yield command.u
