"""The two ends of a node's traffic, for Python programs."""

import math
import secrets
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Self

import msgspec
import numpy as np
import zmq
from numpy.typing import ArrayLike

from streamplg import wire
from streamplg.errors import DataError, LinkError
from streamplg.records import Array, as_series
from streamplg.service.sockets import HELLO, Socket, open_socket

TIMEOUT = 30.0  # seconds; a node's first start compiles its kernels
_SERIES_BYTES = 2**18  # a long series goes in parts, so that other streams are served in between
_INBOX = 2**18  # frames that wait for `receive`
_OUTPUTS = ("forecast", "forecasts", "command", "shadow", "event")

Message = dict[str, Any]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise DataError(f"a sample holds numbers, not a {type(value).__name__}")


_encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode


def checked_name(name: str) -> str:
    if not wire.is_name(name):
        raise DataError(f"a stream's name is 1 to {wire.MAX_NAME} printable bytes, not {name!r}")
    return name


class Link:
    """One socket to a node, with a context of its own so that closing can wait for it alone."""

    def __init__(self, kind: int, endpoint: str, timeout: float, **options: int) -> None:
        self._endpoint, self._timeout = endpoint, timeout
        self._context: zmq.Context[Socket] = zmq.Context()
        self._socket = open_socket(self._context, kind, endpoint, bind=False, **options)

    def _reply(self) -> bytes:
        if not self._socket.poll(int(1000 * self._timeout)):
            self._context.destroy(0)
            raise LinkError(f"no node answers at {self._endpoint}; is `streamplg serve` running?")
        return self._socket.recv()

    def close(self) -> None:
        self._context.destroy(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Publisher(Link):
    """Sends samples to a node. It waits for the node rather than drop one, up to `timeout`.

    Samples without a `seq` or a `t` are numbered here, so that the node can count lost ones.
    """

    def __init__(self, endpoint: str = wire.DEFAULT_LISTEN, timeout: float = TIMEOUT) -> None:
        super().__init__(zmq.XPUB, endpoint, timeout, xpub_nodrop=1, sndtimeo=int(1000 * timeout))
        self._reply()  # the node's subscription; what is sent before it would be dropped
        self.boot = secrets.randbits(52)
        self._next_seq: dict[str | bytes, int] = {}

    def sample(
        self, stream: str, y: Any, u: Any = None, *, seq: int | None = None, t: float | None = None
    ) -> None:
        """Send one tick of one stream. None or NaN in `y` is a missing channel."""
        topic = wire.topic("sample", checked_name(stream))
        self._send(topic, wire.Sample(y, u, self._number(stream, seq, t, 1), t, self.boot))

    def action(self, stream: str, u: Any, *, seq: int | None = None) -> None:
        """Send the action that holds from tick `seq`, or from the stream's next sample."""
        self._send(wire.topic("action", checked_name(stream)), wire.Action(u, seq))

    def series(
        self,
        stream: str,
        y: ArrayLike,
        u: ArrayLike | None = None,
        *,
        seq: int | None = None,
        t: ArrayLike | None = None,
    ) -> None:
        """Send consecutive ticks of one stream: y (T, p), u (T, l) and t (T,)."""
        y = as_series(y, "y")
        columns = [y, _columns(u, "u", len(y)), _columns(t, "t", len(y))]
        topic, first = (
            wire.topic("series", checked_name(stream)),
            self._number(stream, seq, t, len(y)),
        )
        size = max(1, _SERIES_BYTES // (8 * sum(array.shape[1] for array in columns) or 1))
        for start in range(0, len(y), size):
            ys, us, ts = (_packed(array[start : start + size]) for array in columns)
            seq, ticks = None if first is None else first + start, min(size, len(y) - start)
            self._send(topic, wire.Series(ticks, ys, us, seq, ts, self.boot))

    def tick(
        self,
        label: str,
        streams: Sequence[str],
        y: ArrayLike,
        u: ArrayLike | None = None,
        *,
        seq: int | None = None,
        t: float | None = None,
    ) -> None:
        """Send one tick of many streams: y (streams, p) and u (streams, l), as the set `label`."""
        topic, names = wire.topic("tick", checked_name(label)), msgspec.Raw(_encode(streams))
        ys, us = _packed(_columns(y, "y", len(streams))), _packed(_columns(u, "u", len(streams)))
        self._send(topic, wire.Tick(names, ys, us, self._number(topic, seq, t, 1), t, self.boot))

    def close(self) -> None:
        """Wait until all that was sent has left for the node."""
        start = time.monotonic()
        self._context.destroy(int(1000 * self._timeout))
        if time.monotonic() - start > 0.99 * self._timeout:
            raise LinkError(f"the last samples did not reach the node at {self._endpoint}")

    def _number(self, key: str | bytes, seq: int | None, t: object, ticks: int) -> int | None:
        if seq is None:
            if t is not None:  # the node tells gaps from the times
                return None
            seq = self._next_seq.get(key, 0)
        self._next_seq[key] = seq + ticks
        return seq

    def _send(self, topic: bytes, message: msgspec.Struct) -> None:
        frame = topic + _encode(message)
        if len(frame) > wire.MAX_FRAME:
            raise DataError(f"a message holds at most {wire.MAX_FRAME} bytes, not {len(frame)}")
        try:
            self._socket.send(frame)
        except zmq.Again:
            self._context.destroy(0)
            raise LinkError(f"the node at {self._endpoint} has stopped taking samples") from None


def _columns(values: ArrayLike | None, name: str, rows: int) -> Array:
    array = np.empty((rows, 0)) if values is None else as_series(values, name)
    if len(array) != rows:
        raise DataError(f"{name} must have {rows} rows, not {len(array)}")
    return array


def _packed(array: Array) -> bytes:
    return array.astype(wire.PACKED, copy=False).tobytes()


class Subscriber(Link):
    """Receives a node's outputs for one stream, or for all. None is missed from now on.

    A message is the wire's map, with its `type` and `stream` added. Answers to bulk messages
    come as single forecasts, or with `batches` as they are, in arrays.
    """

    def __init__(
        self,
        stream: str | None = None,
        endpoint: str = wire.DEFAULT_PUBLISH,
        timeout: float = TIMEOUT,
        *,
        batches: bool = False,
    ) -> None:
        topics = [f"{kind}/".encode() for kind in _OUTPUTS]
        if stream is not None:
            topics = [wire.topic(kind, checked_name(stream)) for kind in _OUTPUTS]
        super().__init__(zmq.SUB, endpoint, timeout, rcvhwm=_INBOX)
        self._stream, self._batches = stream, batches
        self._inbox: deque[Message] = deque()
        hello = HELLO + secrets.token_hex(8).encode() + b"\0"
        for topic in (*topics, b"tick-forecasts/", hello):
            self._socket.subscribe(topic)
        while not (frame := self._reply()).startswith(hello):
            self._open(frame)
        self._socket.unsubscribe(hello)

    def receive(self, timeout: float | None = None) -> Message | None:
        """Return the next message, or None if none comes within `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not self._inbox:
            try:
                self._open(self._socket.recv(zmq.NOBLOCK))
            except zmq.Again:
                wait = None if deadline is None else max(0.0, deadline - time.monotonic())
                if not self._socket.poll(None if wait is None else math.ceil(1000 * wait)):
                    return None
        return self._inbox.popleft()

    def __iter__(self) -> Iterator[Message]:
        return iter(self.receive, None)

    def _open(self, frame: bytes) -> None:
        topic, _, body = frame.partition(b"\0")
        kind, _, name = topic.decode().partition("/")
        message = {"type": kind, "stream": name, **msgspec.msgpack.decode(body)}
        if "shape" not in message:
            self._inbox.append(message)
        elif self._batches:
            self._inbox.append(_unpacked(message))
        else:
            self._inbox.extend(_singles(_unpacked(message), self._stream))


def _unpacked(batch: Message) -> Message:
    for key in ("seq", "t", "mean", "std", "score"):
        batch[key] = np.frombuffer(batch[key], wire.PACKED)
    for key in ("mean", "std"):
        batch[key] = batch[key].reshape(batch["shape"])
    batch["status"] = np.frombuffer(batch["status"], np.uint8)
    return batch


def _singles(batch: Message, only: str | None) -> Iterator[Message]:
    for i, name in enumerate(batch["streams"] or [batch["stream"]] * len(batch["seq"])):
        if only in (None, name):
            t = float(batch["t"][i])
            forecast = wire.Forecast(
                int(batch["seq"][i]),
                None if math.isnan(t) else t,
                batch["boot"],
                batch["mean"][i].tolist(),
                batch["std"][i].tolist(),
                float(batch["score"][i]),
                wire.STATUSES[batch["status"][i]],
            )
            yield {"type": "forecast", "stream": name, **msgspec.structs.asdict(forecast)}


def request(
    kind: str,
    stream: str = "",
    fields: Message | None = None,
    endpoint: str = wire.DEFAULT_REQUESTS,
    timeout: float = TIMEOUT,
) -> Message:
    """Ask a node for something, and return its answer."""
    with Link(zmq.DEALER, endpoint, timeout) as link:
        link._socket.send(wire.topic(kind, stream) + _encode(fields or {}))
        answer: Message = msgspec.msgpack.decode(link._reply().partition(b"\0")[2])
    if "error" in answer:
        raise LinkError(answer["error"])
    return answer
