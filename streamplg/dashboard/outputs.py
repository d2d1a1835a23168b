"""A subscription to a node's events, and to the other outputs of a changing set of streams."""

import contextlib
import secrets
import time
from collections import Counter

import zmq

from streamplg import wire
from streamplg.dashboard.history import TICKS
from streamplg.service.client import Link, Message, messages_in
from streamplg.service.keys import Keys
from streamplg.service.sockets import HELLO

_OWN_KINDS = ("forecast", "forecasts", "command", "shadow")
_ANY_TICK = b"tick-forecasts/"
_QUEUE = 512  # frames, of up to about 64 kB; more wait in the node


class Outputs(Link):
    """It never waits for the node, and subscribes again by itself when the node comes back.

    A stream that is fed by `tick` messages is answered under their label, which its name does not
    tell. So all labels are heard until a stream has turned up, and from then on only its own.
    """

    def __init__(self, endpoint: str, keys: Keys | None) -> None:
        super().__init__(zmq.SUB, endpoint, 0, keys, rcvhwm=_QUEUE, sndhwm=0)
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

    def take(self, seconds: float) -> list[Message]:
        """Return the messages that wait, or those that can be fetched in this time.

        Of a fast stream only the newest are decoded, so that no backlog builds up in the node.
        """
        frames, end = [], time.monotonic() + seconds
        with contextlib.suppress(zmq.Again):
            while time.monotonic() < end:
                frames.append(self._socket.recv(zmq.NOBLOCK))
        messages: list[Message] = []
        counts: Counter[bytes] = Counter()
        for frame in reversed(frames):
            topic = frame[: frame.index(b"\0") + 1]
            if topic.startswith(HELLO):
                self.greeted |= topic == self._hello
            elif counts[topic] < TICKS:
                opened = self._open(topic, frame)
                counts[topic] += len(opened)
                messages += reversed(opened)
        return messages[::-1]

    def _open(self, topic: bytes, frame: bytes) -> list[Message]:
        if topic.startswith(_ANY_TICK):
            # Most parts of a large tick name none of our streams, and are not worth decoding.
            sought = (name for name, where in self._ticks.items() if where in (topic, _ANY_TICK))
            named = [name for name in sought if wire.encode(name) in frame]
            label, messages = topic, [each for name in named for each in messages_in(frame, name)]
        else:
            label, messages = None, messages_in(frame)
        for name in {message["stream"] for message in messages if message["type"] == "forecast"}:
            if self._ticks.get(name, label) != label:
                self._ticks[name] = label
                self._subscribe()
        return messages

    def _subscribe(self) -> None:
        topics = {wire.topic(kind, name) for kind in _OWN_KINDS for name in self._ticks}
        topics |= {b"event/", self._hello, *filter(None, self._ticks.values())}
        for topic in topics - self._topics:  # first, so that nothing falls between the two
            self._socket.subscribe(topic)
        for topic in self._topics - topics:
            self._socket.unsubscribe(topic)
        self._topics = topics
