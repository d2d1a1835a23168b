"""The two ways that a publisher's frames reach a node."""

import atexit
import contextlib
import secrets
import threading
import time

import msgspec
import zmq

from streamplg import wire
from streamplg.errors import LinkError
from streamplg.service.keys import Keys
from streamplg.service.outbox import Outbox
from streamplg.service.sockets import Socket, no_answer, offer, open_socket

_WINDOW = 2**23  # bytes that the node has not taken, beyond which the caller waits
_PARCEL_BYTES = 2**15
# Beyond so many frames in so many seconds, they are gathered into parcels.
_BURST, _BURST_SECONDS = 16, 0.001
_LOOK = 0.02  # seconds between looks for receipts


class Courier:
    """On a node's `requests` socket. It holds each frame until the node has journalled it.

    A thread of its own hears the receipts and sends again, so that the caller need not be there.
    """

    def __init__(self, socket: Socket, session: str, endpoint: str, timeout: float) -> None:
        self._socket, self._endpoint, self._timeout = socket, endpoint, timeout
        self._outbox = Outbox(session, lambda frame: offer(socket, frame))
        self.refused, self.cause = 0, ""
        self._gathered: list[bytes] = []
        self._gathered_bytes, self._burst, self._burst_ends = 0, 0, 0.0
        self._lock, self._wake, self._closed = threading.Lock(), threading.Event(), False
        threading.Thread(target=self._attend, name="courier", daemon=True).start()
        atexit.register(self._at_exit)

    @property
    def journalled(self) -> int:
        return self._outbox.journalled

    def send(self, frame: bytes) -> None:
        if self._outbox.waiting_bytes > _WINDOW:
            self._wait(_WINDOW // 2, self._timeout)
        with self._lock:
            if self._closed:
                raise LinkError("the publisher is closed")
            now = time.monotonic()
            if now > self._burst_ends:
                self._burst, self._burst_ends = 0, now + _BURST_SECONDS
            self._burst += 1
            if self._gathered_bytes + len(frame) > _PARCEL_BYTES:
                self._dispatch(now)
                self._listen(now)
            idle = self._outbox.is_empty
            self._gathered.append(frame)
            self._gathered_bytes += len(frame)
            if self._burst <= _BURST or len(frame) > _PARCEL_BYTES:
                self._dispatch(now)
            if idle or len(self._gathered) == 1:
                self._wake.set()

    def flush(self, timeout: float) -> None:
        with self._lock:
            self._dispatch(now := time.monotonic())
            if not self._outbox.is_empty:
                self._outbox.ask(now)
        self._wait(None, timeout)

    def finish(self, timeout: float) -> None:
        try:
            if not self._closed:
                self.flush(timeout)
        finally:
            self.close()

    def close(self) -> None:
        atexit.unregister(self._at_exit)
        with self._lock:
            self._closed = True
            self._socket.context.destroy(0)
        self._wake.set()

    def _wait(self, room: int | None, timeout: float) -> None:
        """While there is progress, wait until only `room` bytes are untaken, or all are safe."""
        outbox, deadline = self._outbox, time.monotonic() + timeout
        while not outbox.is_empty if room is None else outbox.waiting_bytes > room:
            with self._lock:
                before = outbox.waiting_bytes
                self._socket.poll(5)
                self._listen(now := time.monotonic())
            if outbox.waiting_bytes < before:
                deadline = now + timeout
            elif now > deadline:
                cause = outbox.error or "it has stopped taking samples"
                raise LinkError(
                    f"the node at {self._endpoint} has not stored the last samples: {cause}"
                )

    def _dispatch(self, now: float) -> None:
        if self._gathered:
            self._outbox.put(self._gathered, now)
            self._gathered, self._gathered_bytes = [], 0

    def _listen(self, now: float) -> None:
        with contextlib.suppress(zmq.Again):
            while True:
                body = self._socket.recv(zmq.NOBLOCK).partition(b"\0")[2]
                receipt = msgspec.msgpack.decode(body, type=wire.Receipt)
                self.refused, self.cause = (
                    self.refused + receipt.refused,
                    receipt.cause or self.cause,
                )
                self._outbox.hear(receipt, now)
        self._outbox.pump(now)

    def _attend(self) -> None:
        while True:
            self._wake.wait(None if self._outbox.is_empty and not self._gathered else _LOOK)
            time.sleep(_BURST_SECONDS)
            self._wake.clear()
            with self._lock:
                if self._closed:
                    return
                self._dispatch(now := time.monotonic())
                self._listen(now)

    def _at_exit(self) -> None:
        with contextlib.suppress(LinkError):
            self.flush(1.0)


class Plain:
    """On a node's `listen` socket. It waits for a slow node, but a restart loses samples."""

    refused, cause = 0, ""

    def __init__(self, socket: Socket, endpoint: str) -> None:
        self._socket, self._endpoint = socket, endpoint
        self.journalled = 0  # as far as can be known

    def send(self, frame: bytes) -> None:
        try:
            self._socket.send(frame)
        except zmq.Again:
            self.close()
            raise LinkError(f"the node at {self._endpoint} has stopped taking samples") from None
        self.journalled += 1

    def flush(self, timeout: float) -> None:
        """Nothing tells when frames have left, short of `finish`."""

    def finish(self, timeout: float) -> None:
        start = time.monotonic()
        self._socket.context.destroy(int(1000 * timeout))
        if time.monotonic() - start > 0.99 * timeout:
            raise LinkError(f"the last samples did not reach the node at {self._endpoint}")

    def close(self) -> None:
        self._socket.context.destroy(0)


def connect(endpoint: str, timeout: float, keys: Keys | None) -> Courier | Plain:
    """Try both kinds of socket, since only the right one gets an answer."""
    context, session = zmq.Context[Socket](), secrets.token_hex(12)
    options = keys.options if keys else {}
    try:
        # With `immediate`, parcels wait for an absent node in the outbox, which knows their age.
        dealer = open_socket(context, zmq.DEALER, endpoint, bind=False, immediate=1, **options)
        waits = {"xpub_nodrop": 1, "sndtimeo": int(1000 * timeout)}
        xpub = open_socket(context, zmq.XPUB, endpoint, bind=False, **waits, **options)
        deadline, ready = time.monotonic() + timeout, list[Socket]()
        while not ready:  # a node that dies now takes the question with it
            if (left := deadline - time.monotonic()) <= 0:
                raise no_answer(endpoint)
            asked = offer(dealer, wire.frame("parcel", session, wire.Parcel(0, 0, 0, [])))
            ready = zmq.select([dealer, xpub], [] if asked else [dealer], [], min(left, 0.5))[0]
        if xpub in ready:  # the node's subscription; what is sent before it would be dropped
            dealer.close()
            return Plain(xpub, endpoint)
        xpub.close()
        answer = msgspec.msgpack.decode(dealer.recv().partition(b"\0")[2])
        if "number" not in answer:
            raise LinkError(answer["error"])
        return Courier(dealer, session, endpoint, timeout)
    except BaseException:
        context.destroy(0)
        raise
