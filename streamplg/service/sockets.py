"""ZeroMQ sockets, opened the same way by the node and the client."""

import contextlib
import ipaddress
from collections.abc import Iterator
from typing import TypeAlias

import zmq

from streamplg.errors import LinkError

Socket: TypeAlias = "zmq.Socket[bytes]"

# A subscriber subscribes to hello/TOKEN last, and the node answers on that topic. Subscriptions
# arrive in order, so the answer shows that all of them are in force.
HELLO = b"hello/"


def is_local(endpoint: str) -> bool:
    """Whether only this machine can reach an endpoint. One that cannot be bound at all is."""
    transport, _, address = endpoint.rpartition("://")
    if transport in ("", "ipc", "inproc"):
        return True
    host = address.rpartition(":")[0].strip("[]")
    try:
        return host in ("lo", "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def open_socket(
    context: "zmq.Context[Socket]", kind: int, endpoint: str, *, bind: bool, **options: int | bytes
) -> Socket:
    socket = context.socket(kind)
    # Keepalive finds dead peers. ZeroMQ's own heartbeat can abort a process whose queue is full.
    defaults = {"linger": 0, "tcp_keepalive": 1, "tcp_keepalive_idle": 30, "ipv6": "[" in endpoint}
    for name, value in (defaults | options).items():
        setattr(socket, name, value)
    try:
        (socket.bind if bind else socket.connect)(endpoint)
    except zmq.ZMQError as error:
        socket.close(0)
        hint = "" if "://" in endpoint else "; an endpoint looks like tcp://127.0.0.1:5555"
        verb = "bind" if bind else "connect to"
        raise LinkError(
            f"cannot {verb} {endpoint}: {zmq.strerror(error.errno or 0)}{hint}"
        ) from None
    return socket


def offer(socket: Socket, frame: bytes) -> bool:
    """Send a frame if the socket has room for it now."""
    try:
        socket.send(frame, zmq.NOBLOCK)
    except zmq.Again:
        return False
    return True


def waiting(socket: Socket, most: int = 512) -> Iterator[bytes]:
    """Yield the frames that have come, up to so many."""
    receive, flags = socket.recv, int(zmq.NOBLOCK)
    with contextlib.suppress(zmq.Again):
        for _ in range(most):
            yield receive(flags)


def no_answer(endpoint: str) -> LinkError:
    return LinkError(
        f"no node answers at {endpoint}; is `streamplg serve` running, and if it has keys, "
        "is yours listed?"
    )
