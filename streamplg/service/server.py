"""A node on real sockets."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import msgspec
import structlog
import zmq
import zmq.backend

from streamplg import wire
from streamplg.errors import ConfigError
from streamplg.node import Limits, Node, Rule
from streamplg.node.requests import answer
from streamplg.node.rules import Reason
from streamplg.service.http import MetricsServer
from streamplg.service.metrics import NodeCollector, Traffic
from streamplg.service.sockets import HELLO, Socket, is_local, open_socket

_BURST = 512  # messages between looks at the other sockets
_BURST_BYTES = 2**20
_QUEUE = 2**14  # frames that wait for one subscriber; beyond that it misses some
_WAKE_MS = 100
_FLUSH_MS = 500
_LOG_EVERY = 5.0  # seconds

log = structlog.get_logger()


class Endpoints(msgspec.Struct, frozen=True):
    """Where a node binds. A port of `*`, or 0 for metrics, takes any that is free."""

    listen: str = wire.DEFAULT_LISTEN
    publish: str = wire.DEFAULT_PUBLISH
    requests: str = wire.DEFAULT_REQUESTS
    metrics: str = wire.DEFAULT_METRICS


class Server:
    """Binds its sockets and compiles its kernels at once; `run` then serves until `stop`."""

    def __init__(
        self,
        rules: Sequence[Rule],
        limits: Limits,
        endpoints: Endpoints,
        *,
        state_dir: Path | None = None,
        insecure: bool = False,
    ) -> None:
        for endpoint in (endpoints.listen, endpoints.publish, endpoints.requests):
            if not (insecure or is_local(endpoint)):
                raise ConfigError(
                    f"cannot bind {endpoint}: anyone who reached it could feed and steer the "
                    "node; bind 127.0.0.1, or pass --insecure on a network that you trust"
                )
        self._ready = self._stopping = self._behind = False
        with contextlib.ExitStack() as stack:
            context: zmq.Context[Socket] = zmq.Context()
            stack.callback(context.destroy)
            bind = functools.partial(open_socket, context, bind=True, maxmsgsize=wire.MAX_FRAME)
            self._samples = bind(zmq.SUB, endpoints.listen, subscribe=b"")
            self._outputs = bind(
                zmq.XPUB, endpoints.publish, sndhwm=_QUEUE, rcvhwm=0, linger=_FLUSH_MS
            )
            self._requests = bind(zmq.ROUTER, endpoints.requests)
            http = MetricsServer(endpoints.metrics, lambda: self._ready)
            stack.callback(http.close)
            listen, publish, requests = (
                socket.getsockopt_string(zmq.LAST_ENDPOINT)
                for socket in (self._samples, self._outputs, self._requests)
            )
            self.endpoints = Endpoints(listen, publish, requests, http.address)
            # pyzmq's own `send` is a Python wrapper around this one, which each sample would pay.
            send = functools.partial(zmq.backend.Socket.send, self._outputs)
            self._node, self._traffic = Node(rules, send, limits), Traffic()
            http.registry.register(NodeCollector(self._node, self._traffic))
            if state_dir is not None:
                from streamplg.service.keeping import Keeper  # it needs POSIX file locks

                stack.callback(Keeper(state_dir, self._node.directory).close)
            self._close = stack.pop_all().close
        self._logged: dict[Reason, tuple[int, float]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        handlers = {
            self._outputs: self._greet,
            self._samples: self._take_burst,
            self._requests: self._answer,
        }
        poller = zmq.Poller()
        for socket in handlers:
            poller.register(socket, zmq.POLLIN)
        poller.poll(0)  # a bound SUB tells waiting publishers of its subscription only when polled
        loops, behind_since = self._node.loops, 0.0
        wake_ms = math.ceil(min(_WAKE_MS, 1000 * loops.period))
        self._ready = True
        on_ready()
        while not self._stopping:
            ready = poller.poll(wake_ms)
            if not behind_since:
                behind_since = time.monotonic()
            for socket, _ in ready:
                handlers[socket]()
            # Commands wait for a backlog to clear, but not so long that the last ones expire.
            now = time.monotonic()
            if not self._behind or now - behind_since > loops.period:
                loops.flush(now)
                behind_since = 0.0
            self._behind = False
            if self._node.intake.causes:
                self._log_refusals()
        self._ready = False

    def stop(self) -> None:
        """Make `run` return. A signal handler or another thread may call this."""
        self._stopping = True

    def _take_burst(self) -> None:
        receive, handle, traffic = self._samples.recv, self._node.handle, self._traffic
        count, size, start, flags = 0, 0, time.perf_counter(), int(zmq.NOBLOCK)
        try:
            while count < _BURST and size < _BURST_BYTES:
                frame = receive(flags)
                handle(frame)
                if not count:
                    traffic.observe(time.perf_counter() - start)
                count += 1
                size += len(frame)
            self._behind = bool(self._samples.poll(0))
        except zmq.Again:
            pass
        traffic.messages += count

    def _greet(self) -> None:
        subscription = self._outputs.recv()
        if subscription.startswith(b"\x01" + HELLO):
            self._outputs.send(subscription[1:] + wire.encode({}))

    def _answer(self) -> None:
        *envelope, frame = self._requests.recv_multipart()
        self._requests.send_multipart([*envelope, answer(self._node, frame)])

    def _log_refusals(self) -> None:
        """Log the latest cause of each kind of refusal, but not so often as to flood the log."""
        intake, now = self._node.intake, time.monotonic()
        for reason in list(intake.causes):
            count, when = self._logged.get(reason, (0, -_LOG_EVERY))
            if now - when >= _LOG_EVERY:
                total, cause = intake.refusals[reason], intake.causes.pop(reason)
                log.warning("refused", reason=reason.value, count=total - count, latest=cause)
                self._logged[reason] = total, now
