"""A subscription to a node's events, and to the other outputs of a changing set of streams."""

import secrets
import time
from collections.abc import Iterator

import msgspec
import zmq

from streamplg import wire
from streamplg.service.client import Link, Message, _singles, _unpacked
from streamplg.service.sockets import HELLO

_OWN_KINDS = ("forecast", "forecasts", "command", "shadow")
_ANY_TICK = b"tick-forecasts/"
_QUEUE = 512  # frames, of up to about 64 kB; more wait in the node


class Outputs(Link):
    """It never waits for the node, and subscribes again by itself when the node comes back.

    A stream that is fed by `tick` messages is answered under their label, which its name does not
    tell. So all labels are heard until a stream has turned up, and from then on only its own.
    """

    def __init__(self, endpoint: str) -> None:
        super().__init__(zmq.SUB, endpoint, 0, rcvhwm=_QUEUE, sndhwm=0)
        self.greeted = False  # whether the node has answered the latest `greet`
        self._ticks: dict[str, bytes | None] = {}  # each stream's topic among the tick answers
        self._topics: set[bytes] = set()
        self._hello = b""
        self.greet()

    def follow(self, name: str) -> None:
        """Start to hear a stream, or look for it anew under every label."""
        self._ticks[name] = _ANY_TICK
        self._subscribe()

    def drop(self, name: str) -> None:
        del self._ticks[name]
        self._subscribe()

    def greet(self) -> None:
        self.greeted, self._hello = False, HELLO + secrets.token_hex(8).encode() + b"\0"
        self._subscribe()

    def take(self, seconds: float) -> Iterator[Message]:
        """Yield the messages that wait, for at most this long."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            try:
                frame = self._socket.recv(zmq.NOBLOCK)
            except zmq.Again:
                return
            if frame.startswith(HELLO):
                self.greeted |= frame.startswith(self._hello)
            else:
                yield from self._open(frame)

    def _open(self, frame: bytes) -> Iterator[Message]:
        split = frame.index(b"\0") + 1
        kind, _, name = frame[: split - 1].decode().partition("/")
        names, topic = [name], None
        if kind == "tick-forecasts":
            # Most parts of a large tick name none of our streams, and are not worth decoding.
            topic = frame[:split]
            names = [
                name
                for name, sought in self._ticks.items()
                if sought in (topic, _ANY_TICK) and wire.encode(name) in frame
            ]
            if not names:
                return
        message = {
            "type": kind,
            "stream": name,
            **msgspec.msgpack.decode(memoryview(frame)[split:]),
        }
        singles = [message]
        if "shape" in message:
            batch = _unpacked(message)
            singles = [single for name in names for single in _singles(batch, name)]
        for single in singles:
            if single["type"] == "forecast" and self._ticks.get(single["stream"], topic) != topic:
                self._ticks[single["stream"]] = topic
                self._subscribe()
            yield single

    def _subscribe(self) -> None:
        topics = {wire.topic(kind, name) for kind in _OWN_KINDS for name in self._ticks}
        topics |= {b"event/", self._hello, *filter(None, self._ticks.values())}
        for topic in topics - self._topics:  # first, so that nothing falls between the two
            self._socket.subscribe(topic)
        for topic in self._topics - topics:
            self._socket.unsubscribe(topic)
        self._topics = topics
