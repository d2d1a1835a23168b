"""MQTT messages into a node.

The broker keeps a message until it is acknowledged, and that happens only once the node has
journalled it. So at QoS 1 any one of broker, bridge and node can restart with nothing lost.
"""

import itertools
from collections import OrderedDict, deque
from collections.abc import Sequence
from threading import Event
from typing import Any

import structlog

from streamplg.bridges.broker import Broker, Connection
from streamplg.bridges.feeder import Feeder
from streamplg.bridges.packets import REPEAT, RETAIN
from streamplg.bridges.payloads import OWN_MARK, Reader
from streamplg.errors import ConfigError, DataError, LinkError

# Messages that the broker may send ahead of our acknowledgements. It is under half of the packet
# identifiers, so that one seen again within this many messages is the same message.
_IN_FLIGHT = 30_000
_SESSION = {"SessionExpiryInterval": 7 * 86_400, "ReceiveMaximum": _IN_FLIGHT}
# Unconfirmed readings at which the node is hurried, since some brokers send only ten ahead.
HURRY = 10
_PARTING = 3.0  # seconds that the node has to confirm the last readings
_log = structlog.get_logger()


class Inbound:
    """Feeds a node from `topics`. A message's stream is `stream`, or else its topic."""

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        topics: Sequence[str],
        reader: Reader,
        stream: str | None,
        feeder: Feeder,
    ) -> None:
        check_topics(topics)
        self._topics, self._reader, self._stream, self._feeder = topics, reader, stream, feeder
        self._owed: deque[tuple[int, int]] = deque()  # a packet's id, and readings added by then
        self._seen: OrderedDict[int, int] = OrderedDict()  # a packet's id, and its content's hash
        self._connection = connection = Connection(broker, client_id, _SESSION)
        connection.on_ready = self._subscribe
        connection.client.on_subscribe = self._subscribed
        connection.on_message = self._receive

    def run(self, stop: Event) -> None:
        connection, feeder = self._connection, self._feeder
        try:
            while not stop.is_set():
                connection.serve(feeder.patience)
                feeder.deliver()
                self._acknowledge()
            feeder.finish(_PARTING)
            self._acknowledge()
        finally:
            connection.close()

    def _subscribe(self, resumed: bool) -> None:
        self._owed.clear()  # the broker sends them again
        if not resumed:
            if self._seen:
                _log.warning("the broker has lost this bridge's session, and what it held for it")
            self._seen.clear()
        self._connection.subscribe(self._topics)

    def _subscribed(self, _: Any, __: Any, ___: int, reasons: list[Any], ____: Any) -> None:
        for topic, reason in zip(self._topics, reasons, strict=False):
            if reason.is_failure:
                raise LinkError(f"the broker refuses the topic {topic!r}: {str(reason).lower()}")
            if reason.value == 0:
                _log.warning("the broker grants only QoS 0, so messages can be lost", topic=topic)
        _log.info("subscribed", topics=list(self._topics))

    def _receive(self, flags: int, topic: str, packet: int, payload: bytes) -> None:
        feeder = self._feeder
        if flags & RETAIN:  # a stored value of unknown age; a live one never has this flag
            feeder.tally["retained"] += 1
        elif packet and self._is_repeat(packet, bool(flags & REPEAT), hash((topic, payload))):
            feeder.tally["repeated"] += 1
        elif not payload or payload.startswith(OWN_MARK):  # an empty one clears a retained value
            feeder.tally["ignored"] += 1
        elif not packet and feeder.full:
            feeder.tally.trouble("dropped", topic=topic, cause="too many wait for the node")
        else:
            try:
                feeder.add(self._reader.read(payload, self._stream or topic))
            except DataError as error:
                text = payload[:80].decode(errors="replace")
                feeder.tally.trouble("bad", topic=topic[:255], cause=str(error), text=text)
        if packet:  # QoS 0 has no identifier
            self._owed.append((packet, feeder.added))

    def _is_repeat(self, packet: int, flagged: bool, content: int) -> bool:
        """The flag alone does not tell: it is also on a message whose first copy never came."""
        seen = self._seen
        repeat = seen.pop(packet, None) == content and flagged
        seen[packet] = content
        if len(seen) > _IN_FLIGHT:
            seen.popitem(last=False)
        return repeat

    def _acknowledge(self) -> None:
        owed, journalled, connection = self._owed, self._feeder.journalled, self._connection
        while connection.ready and owed and owed[0][1] <= journalled:
            connection.acknowledge(owed.popleft()[0])


def check_topics(topics: Sequence[str]) -> None:
    for topic in topics:
        *levels, last = topic.split("/")
        plain = [level for level in (*levels, last.replace("#", "+")) if level != "+"]
        if not (topic and topic.isprintable()) or {"+", "#"} & set("".join(plain)):
            raise ConfigError(
                f"{topic!r} is no topic: + stands for a whole level, and # for the last"
            )
    for one, other in itertools.combinations(topics, 2):
        if _overlap(one, other):
            raise ConfigError(f"{one!r} and {other!r} overlap, so some messages would come twice")


def _overlap(one: str, other: str) -> bool:
    for a, b in itertools.zip_longest(one.split("/"), other.split("/")):
        if "#" in (a, b):
            return True
        if None in (a, b) or (a != b and "+" not in (a, b)):
            return False
    return True
