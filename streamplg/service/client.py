"""Hearing a node, and asking it for something, for Python programs."""

import math
import secrets
import time
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, Self

import msgspec
import numpy as np
import zmq

from streamplg import wire
from streamplg.errors import DataError, LinkError
from streamplg.service.keys import Keys
from streamplg.service.sockets import HELLO, Socket, no_answer, open_socket

TIMEOUT = 30.0  # seconds; a node's first start compiles its kernels
_INBOX = 2**18  # frames that wait for `receive`
_OUTPUTS = ("forecast", "command", "shadow", "event")

Message = dict[str, Any]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise DataError(f"a sample holds numbers, not a {type(value).__name__}")


encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode


def checked_name(name: str) -> str:
    if not wire.is_name(name):
        raise DataError(f"a stream's name is 1 to {wire.MAX_NAME} printable bytes, not {name!r}")
    return name


class Link:
    """One socket to a node, with a context of its own so that closing can wait for it alone."""

    def __init__(
        self, kind: int, endpoint: str, timeout: float, keys: Keys | None, **options: int | bytes
    ) -> None:
        self._endpoint, self._timeout = endpoint, timeout
        self._context: zmq.Context[Socket] = zmq.Context()
        options |= keys.options if keys else {}
        self._socket = open_socket(self._context, kind, endpoint, bind=False, **options)

    def _reply(self) -> bytes:
        if not self._socket.poll(int(1000 * self._timeout)):
            self._context.destroy(0)
            raise no_answer(self._endpoint)
        return self._socket.recv()

    def close(self) -> None:
        self._context.destroy(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Subscriber(Link):
    """Receives a node's outputs for one stream, or for all. None is missed from now on.

    A message is the wire's map, with its `type` and `stream` added. Answers to bulk messages
    come as single forecasts, or with `batches` as they are, in arrays. With `only`, the node sends
    no other types than those.
    """

    def __init__(
        self,
        stream: str | None = None,
        endpoint: str = wire.DEFAULT_PUBLISH,
        timeout: float = TIMEOUT,
        *,
        only: Collection[str] | None = None,
        batches: bool = False,
        keys: Keys | None = None,
    ) -> None:
        topics = _topics(stream, [only] if isinstance(only, str) else only or _OUTPUTS)
        super().__init__(zmq.SUB, endpoint, timeout, keys, rcvhwm=_INBOX)
        self._stream, self._batches = stream, batches
        self._inbox: deque[Message] = deque()
        hello = HELLO + secrets.token_hex(8).encode() + b"\0"
        for topic in (*topics, hello):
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
        self._inbox.extend(messages_in(frame, self._stream, self._batches))


def _topics(stream: str | None, kinds: Collection[str]) -> list[bytes]:
    if unknown := set(kinds) - set(_OUTPUTS):
        raise DataError(f"only takes {', '.join(_OUTPUTS)}, not {min(unknown)!r}")
    bulk = "forecast" in kinds
    topics = [
        f"{kind}/".encode() if stream is None else wire.topic(kind, checked_name(stream))
        for kind in (*kinds, *["forecasts"] * bulk)
    ]
    return topics + [b"tick-forecasts/"] * bulk  # its topic names a label, not a stream


def messages_in(frame: bytes, only: str | None = None, batches: bool = False) -> list[Message]:
    """Return a node's output as a subscriber gives it. Of a tick's streams, keep `only` one."""
    kind, name, body = wire.split(frame)
    message = {"type": kind, "stream": name, **msgspec.msgpack.decode(body)}
    if "shape" not in message:
        return [message]
    if batches:
        return [_unpacked(message)]
    wanted = only is None or only in (message["streams"] or [name])
    return list(_singles(_unpacked(message), only)) if wanted else []


def _unpacked(batch: Message) -> Message:
    for key in ("seq", "t", "mean", "std", "score", "y", "u"):
        batch[key] = np.frombuffer(batch[key], wire.PACKED)
    for key in ("mean", "std"):
        batch[key] = batch[key].reshape(batch["shape"])
    for key in ("y", "u"):
        batch[key] = batch[key].reshape(len(batch["seq"]), -1)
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
                wire.listed(batch["y"][i]),
                wire.listed(batch["u"][i]) or None,
            )
            yield {"type": "forecast", "stream": name, **msgspec.structs.asdict(forecast)}


def request(
    kind: str,
    stream: str = "",
    fields: Message | None = None,
    endpoint: str = wire.DEFAULT_REQUESTS,
    timeout: float = TIMEOUT,
    *,
    keys: Keys | None = None,
) -> Message:
    """Ask a node for something, and return its answer."""
    with Link(zmq.DEALER, endpoint, timeout, keys) as link:
        link._socket.send(wire.topic(kind, stream) + encode(fields or {}))
        answer: Message = msgspec.msgpack.decode(link._reply().partition(b"\0")[2])
    if "error" in answer:
        raise LinkError(answer["error"])
    return answer
