"""A gateway's sockets to one shard."""

import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING

import zmq

from streamplg.service.sockets import HELLO, Socket, open_socket

if TYPE_CHECKING:
    from streamplg.cluster.shard import Contact


class Link:
    """It is only ever joined to the newest holder of the shard, which fences out the others."""

    def __init__(self, context: "zmq.Context[Socket]") -> None:
        self._context, self.epoch = context, -1
        self.sockets: tuple[Socket, ...] = ()  # for requests, and for outputs
        self.live = False  # once the subscriptions are in force, so that no output is missed
        self.hello = b""

    def join(self, contact: "Contact", subscriptions: Iterable[bytes]) -> None:
        for socket in self.sockets:
            socket.close(0)
        endpoints, options = contact.endpoints, contact.keys.options | {"sndhwm": 0}
        self.sockets = self.requests, self.outputs = (
            open_socket(self._context, zmq.DEALER, endpoints.requests, bind=False, **options),
            open_socket(self._context, zmq.SUB, endpoints.publish, bind=False, **options),
        )
        self.epoch, self.live = contact.epoch, False
        self.hello = HELLO + secrets.token_hex(8).encode() + b"\0"
        for topic in (*subscriptions, self.hello):
            self.outputs.subscribe(topic)

    def offer(self, frame: bytes) -> bool:
        if self.live:
            self.requests.send(frame)
        return self.live
