"""A node's forecasts, commands and events, out to MQTT.

A late command is worse than none, so commands are never retained or queued: only each stream's
newest is sent, at QoS 0, with what is left of its `ttl`. After each batch the bridge asks the
broker for a sign of life, and sends no more until it comes, so none piles up on a slow link.
"""

import math
import secrets
import time
from collections import deque
from threading import Event

import msgspec

from streamplg.bridges.broker import Broker, Connection
from streamplg.bridges.payloads import OWN_MARK
from streamplg.bridges.tally import Tally
from streamplg.errors import ConfigError
from streamplg.service.client import Message, Subscriber

_ROOM = 20_000  # forecasts, and as many events, that wait for the broker
_BATCH = 500  # messages between signs of life
_LEAST_WAIT = 1.0  # seconds that a broker has to answer after a command
_LEVELS = 100  # mosquitto hangs up on a topic of over 200
_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in "%+#"}
_encode = msgspec.json.Encoder().encode


def topic_of(prefix: str, kind: str, stream: str) -> str:
    """Return a topic in which the name holds no wildcard. URL decoding gives the name back."""
    name = stream.translate(_ESCAPES)
    return f"{prefix}/{kind}/{name if name.count('/') < _LEVELS else name.replace('/', '%2F')}"


class Outbound:
    """Publishes a subscriber's messages as JSON, on `prefix/KIND/STREAM`."""

    def __init__(self, broker: Broker, client_id: str | None, prefix: str, qos: int) -> None:
        self._prefix, self._qos = prefix.rstrip("/"), qos
        if not (self._prefix and prefix.isprintable()) or {"+", "#"} & set(prefix):
            raise ConfigError(f"--prefix is the start of a topic, without + or #, not {prefix!r}")
        self.tally = Tally()
        self._commands: dict[tuple[str, str], tuple[Message, float]] = {}  # with their expiries
        self._events: deque[Message] = deque()
        self._forecasts: deque[Message] = deque()
        self._idle_at = -math.inf
        self._answer_by: float | None = None  # while a sign of life is awaited
        self._connection = Connection(broker, client_id or f"streamplg{secrets.token_hex(7)}")
        self._connection.on_ready = self._connection.client.on_unsubscribe = self._answered

    def connect(self) -> None:
        while not self._connection.ready:
            self._connection.serve(0.05)

    def run(self, subscriber: Subscriber, stop: Event) -> None:
        self._idle_at = time.monotonic()  # the subscription is new
        try:
            while not stop.is_set():
                self._turn(subscriber)
            deadline = time.monotonic() + _LEAST_WAIT
            while (self._events or self._forecasts) and time.monotonic() < deadline:
                self._turn(subscriber)
            self.tally["dropped"] += len(self._events) + len(self._forecasts)
        finally:
            self._connection.close()

    def _turn(self, subscriber: Subscriber) -> None:
        connection = self._connection
        idle = self._answer_by is None and not (self._events or self._forecasts)
        self._collect(subscriber, 0.01 if idle or not connection.ready else 0.0)
        if connection.ready and self._answer_by is None:
            self._publish()
        connection.serve(0.002 if connection.ready and self._answer_by is not None else 0.0)
        if connection.ready and time.monotonic() > (self._answer_by or math.inf):
            connection.abort("it did not answer before a command expired")

    def _collect(self, subscriber: Subscriber, wait: float) -> None:
        start = looked_at = time.monotonic()
        while (message := subscriber.receive(wait)) is not None:
            kind, wait, looked_at = message["type"], 0.0, time.monotonic()
            if "ttl" in message:
                # It may have waited in the socket ever since that was last seen empty.
                key = kind, message["stream"]
                self.tally["stale commands withheld"] += key in self._commands
                self._commands[key] = message, self._idle_at + message["ttl"]
            else:
                waiting = self._events if kind == "event" else self._forecasts
                waiting.append(message)
                if len(waiting) > _ROOM:
                    waiting.popleft()
                    self.tally.trouble("dropped", kind=kind, cause="too many wait for the broker")
            if looked_at - start > 0.05:
                return
        self._idle_at = looked_at

    def _publish(self) -> None:
        if not (self._commands or self._events or self._forecasts):
            return
        self._answer_by = math.inf
        for command, expiry in self._commands.values():
            now = time.monotonic()
            if (ttl := expiry - now) <= 0:
                self.tally["stale commands withheld"] += 1
                continue
            lifetime = math.ceil(min(ttl, 2**31))  # for brokers that queue even QoS 0
            self._send(command | {"ttl": ttl, "expires": time.time() + ttl}, 0, lifetime)
            self._answer_by = min(self._answer_by, now + max(ttl, _LEAST_WAIT))
        self._commands.clear()
        for waiting, qos in ((self._events, 1), (self._forecasts, self._qos)):
            for _ in range(min(len(waiting), _BATCH)):
                if not self._send(waiting[0], qos):
                    break
                waiting.popleft()
        # This changes nothing, but the broker answers it, and only after all that came before.
        self._connection.client.unsubscribe(self._prefix)

    def _send(self, message: Message, qos: int, expiry: int | None = None) -> bool:
        topic = topic_of(self._prefix, message["type"], message["stream"])
        payload = OWN_MARK + _encode(message)[1:]
        if accepted := self._connection.publish(topic, payload, qos, expiry):
            self.tally["published"] += 1
        return accepted

    def _answered(self, *_: object) -> None:
        self._answer_by = None
