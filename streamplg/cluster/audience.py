"""A gateway's subscribers. The shards are only asked for what somebody wants."""

from collections.abc import Sequence

from streamplg import wire
from streamplg.cluster.link import Link
from streamplg.service.ports import Ports
from streamplg.service.sockets import HELLO, waiting


class Audience:
    def __init__(self, ports: Ports, links: Sequence[Link]) -> None:
        self._ports, self._links = ports, links
        self.topics: set[bytes] = set()
        self._hellos: dict[bytes, set[Link]] = {}  # and the links that each still waits for

    def listen(self) -> None:
        """Pass each change of subscriptions on to the shards."""
        for message in waiting(self._ports.outputs):
            wanted, topic = message[:1] == b"\x01", message[1:]
            if message[:1] not in (b"\x00", b"\x01") or wanted == (topic in self.topics):
                continue
            (self.topics.add if wanted else self.topics.remove)(topic)
            for link in self._links:
                if link.sockets:
                    (link.outputs.subscribe if wanted else link.outputs.unsubscribe)(topic)
            self._hellos.pop(topic, None)
            if wanted and topic.startswith(HELLO):
                self._hellos[topic] = {link for link in self._links if link.live}
        self._greet()

    def relay(self, link: Link) -> None:
        """Publish a shard's outputs."""
        publish = self._ports.publish
        for frame in waiting(link.outputs, 64):
            if not frame.startswith(HELLO):
                publish(frame)
            elif (topic := frame[:-1]) == link.hello:
                link.live = True
            elif topic in self._hellos:
                self._hellos[topic].discard(link)
                self._greet()

    def excuse(self, link: Link) -> None:
        """Let no subscriber wait for a shard that is down."""
        for links in self._hellos.values():
            links.discard(link)
        self._greet()

    def _greet(self) -> None:
        for topic in [topic for topic, links in self._hellos.items() if not links]:
            self._ports.publish(topic + wire.encode({}))
            del self._hellos[topic]
