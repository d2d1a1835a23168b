"""A node's three sockets, and who is let in on them."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import structlog
import zmq
import zmq.backend
from zmq.auth.thread import ThreadAuthenticator

from streamplg import wire
from streamplg.errors import ConfigError
from streamplg.node.refusals import Reason, Refusal, Refusals
from streamplg.service.access import NOBODY, Access, Grant
from streamplg.service.sockets import HELLO, Socket, is_local, open_socket, waiting
from streamplg.storage.store import lock

_QUEUE = 2**14  # frames that wait for one subscriber; beyond that it misses some
_INBOX = 256  # frames of one sender that wait for the node; beyond that the network holds them
_LONGEST = 5 * wire.MAX_FRAME  # ZeroMQ drops the sender of a longer frame before reading it
_LONGEST_TOPIC = 2**12  # or of a longer subscription, whose every byte is a node of a tree
_BURST, _BURST_BYTES = 512, 2**16
_ENVELOPE = 8  # parts before a request
_FLUSH_MS = 500
_NOBLOCK = int(zmq.NOBLOCK)

log = structlog.get_logger()


class Endpoints(msgspec.Struct, frozen=True):
    """Where a node binds. A port of `*`, or 0 for metrics, takes any that is free."""

    listen: str = wire.DEFAULT_LISTEN
    publish: str = wire.DEFAULT_PUBLISH
    requests: str = wire.DEFAULT_REQUESTS
    metrics: str = wire.DEFAULT_METRICS

    def check(self, *, has_keys: bool, insecure: bool, insecure_metrics: bool) -> None:
        for endpoint in (self.listen, self.publish, self.requests):
            if not (has_keys or insecure or is_local(endpoint)):
                raise ConfigError(
                    f"cannot bind {endpoint}: anyone who reached it could feed and steer the node; "
                    "add [security] to the config, or pass --insecure on a network that you trust"
                )
        if not (insecure or insecure_metrics or is_local(f"tcp://{self.metrics}")):
            raise ConfigError(
                f"cannot serve metrics on {self.metrics}: they have no keys, and name streams; "
                "pass --insecure-metrics on a network that you trust"
            )


class Address(NamedTuple):
    """Where a request's answer goes."""

    envelope: tuple[bytes, ...]
    topic: bytes

    @property
    def kind(self) -> str:
        return wire.split(self.topic)[0]


class Ports:
    """Frames that come from here have passed the allow-list and the limit on size."""

    def __init__(self, endpoints: Endpoints, access: Access | None) -> None:
        self.access, self.denied, self._logged_at = access, 0, -60.0
        self.behind = False  # set by a burst that leaves frames waiting
        with contextlib.ExitStack() as stack:
            self._stack, self._context = stack, zmq.Context[Socket]()
            stack.callback(self._context.destroy)
            if access:
                authenticator = ThreadAuthenticator(self._context)
                authenticator.configure_curve_callback("feed", self)
                authenticator.configure_curve_callback("watch", self)
                authenticator.configure_curve_callback("ask", self)
                authenticator.start()
                stack.callback(authenticator.stop)
            self.samples = self._bind(zmq.SUB, endpoints.listen, "feed", subscribe=b"")
            sizes = {"sndhwm": _QUEUE, "rcvhwm": 0, "maxmsgsize": _LONGEST_TOPIC}
            self.outputs = self._bind(
                zmq.XPUB, endpoints.publish, "watch", linger=_FLUSH_MS, **sizes
            )
            self.requests = self._bind(
                zmq.ROUTER, endpoints.requests, "ask", sndhwm=_QUEUE, linger=_FLUSH_MS
            )
            self.close = stack.pop_all().close
        sockets = self.samples, self.outputs, self.requests
        self.bound = Endpoints(*(socket.getsockopt_string(zmq.LAST_ENDPOINT) for socket in sockets))
        # pyzmq's own `send` is a Python wrapper around this one, which each sample would pay.
        self.publish: Callable[[bytes], object] = functools.partial(
            zmq.backend.Socket.send, self.outputs
        )

    def _bind(self, kind: int, endpoint: str, domain: str, **options: int | bytes) -> Socket:
        path = endpoint.removeprefix("ipc://")
        if path != endpoint and path[:1] not in "*@":  # a second bind would silently take it
            self._stack.enter_context(lock(Path(f"{path}.lock"), f"{endpoint} is in use"))
        options = {"maxmsgsize": _LONGEST, "rcvhwm": _INBOX} | options
        if self.access:
            options |= {"curve_server": 1, "curve_secretkey": self.access.secret}
            options |= {"zap_domain": domain.encode(), "zap_enforce_domain": 1}
        return open_socket(self._context, kind, endpoint, bind=True, **options)

    def callback(self, domain: str, key: bytes) -> bool:
        """Tell the authenticator, on its thread, whether a key may connect to a socket."""
        grant = self._grant(key.decode())
        if grant is not NOBODY and {"feed": grant.feeds, "watch": grant.watches}.get(domain, True):
            return True
        self.denied += 1
        if time.monotonic() > self._logged_at + 5:
            self._logged_at = time.monotonic()
            log.warning("connection denied", key=key.decode(), wanted=domain, count=self.denied)
        return False

    def _grant(self, key: object) -> Grant:
        assert self.access
        return self.access.grants.get(str(key), NOBODY)

    def check_change(self, access: Access | None) -> None:
        if (access and access.secret) != (self.access and self.access.secret):
            raise ConfigError("a change of the node's own key needs a restart")

    def allow(self, access: Access | None) -> None:
        """Follow another allow-list. If a key may no longer watch, all subscribers reconnect."""
        before, self.access = self.access, access
        if before and any(
            grant.watches and not self._grant(key).watches for key, grant in before.grants.items()
        ):
            self.outputs.unbind(self.bound.publish)
            for _ in range(1000):  # the port is freed by ZeroMQ's own thread
                time.sleep(0.002)
                with contextlib.suppress(zmq.ZMQError):
                    self.outputs.bind(self.bound.publish)
                    return
            self.outputs.bind(self.bound.publish)

    def greet(self) -> int:
        """Answer each subscriber that asks whether its subscriptions are in force. Count them."""
        asked = [
            each[1:] for each in waiting(self.outputs, _QUEUE) if each.startswith(b"\x01" + HELLO)
        ]
        for topic in asked:
            self.publish(topic + wire.encode({}))
        return len(asked)

    def sample_burst(self, refusals: Refusals) -> Iterator[bytes]:
        """Yield the frames that wait, but not so many as to starve the other sockets."""
        receive, size = self.samples.recv, 0
        for _ in range(_BURST):
            try:
                if self.access is None:
                    frame = receive(_NOBLOCK)
                else:
                    frame = (message := receive(_NOBLOCK, copy=False)).bytes
                size += len(frame)
                if size > wire.MAX_FRAME:
                    _check_size(frame, wire.MAX_FRAME)
                if self.access:
                    self._grant(message.get("User-Id")).check_feed(frame)
            except zmq.Again:
                return
            except Refusal as refusal:
                refusals.add(refusal)
            else:
                yield frame
            if size >= _BURST_BYTES:
                break
        self.behind |= bool(self.samples.poll(0))

    def request_burst(self, refusals: Refusals) -> Iterator[tuple[Address, bytes, int]]:
        """Likewise, with each one's address, and the total of refusals before it was screened."""
        receive, size = self.requests.recv, 0
        for _ in range(_BURST):
            try:
                envelope: tuple[bytes, ...] = (receive(_NOBLOCK),)
            except zmq.Again:
                return
            while (message := receive(copy=False)).more:
                envelope = (*envelope, message.bytes[:256])[:_ENVELOPE]
            frame, before = message.bytes, refusals.total
            address = Address(envelope, wire.topic_of(frame))
            size += len(frame)
            try:
                _check_size(frame, wire.MAX_PARCEL if frame[:7] == b"parcel/" else wire.MAX_FRAME)
                if self.access:
                    frame = self._grant(message.get("User-Id")).screened(frame, refusals)
            except Refusal as refusal:
                refusals.add(refusal)
                self.reply(address, {"error": str(refusal)})
            else:
                yield address, frame, before
            if size >= _BURST_BYTES:
                break
        self.behind |= bool(self.requests.poll(0))

    def reply(self, address: Address, answer: object) -> None:
        if address.envelope:
            self.requests.send_multipart([*address.envelope, address.topic + wire.encode(answer)])


def _check_size(frame: bytes, most: int) -> None:
    if len(frame) > most:
        cause = f"{wire.topic_of(frame)[:-1][:60]!r} has {len(frame):,} bytes"
        raise Refusal(Reason.TOO_LARGE, f"{cause}; the limit is {wire.MAX_FRAME:,}")
