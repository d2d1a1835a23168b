"""A node's sockets, in front of the shards. It keeps nothing that a sender cannot send again."""

import functools
import time
from collections.abc import Callable

import msgspec
import structlog
import zmq

from streamplg import wire
from streamplg.cluster.audience import Audience
from streamplg.cluster.inquiries import Inquiries
from streamplg.cluster.link import Link
from streamplg.cluster.metrics import GatewayCollector
from streamplg.cluster.relay import Relay
from streamplg.cluster.reloads import Reloads
from streamplg.cluster.shards import Shards
from streamplg.errors import LinkError
from streamplg.node.refusals import Reason, Refusal, Refusals
from streamplg.service.config import Config
from streamplg.service.front import Front
from streamplg.service.ports import Address, Endpoints
from streamplg.service.refusal_log import RefusalLog
from streamplg.service.slow import RELOAD
from streamplg.service.sockets import Socket

_ROUND = 0.05  # seconds between looks at the shards' addresses and at deadlines
# Bytes that a shard has not taken. Beyond the first, senders wait for a shard that is working.
# Beyond the second, plain samples for one that is down are dropped, and parcels are not taken.
_BEHIND, _FULL = 2**23, 2**26
_DRAIN = 5.0  # seconds for the last samples to be journalled, at a stop

log = structlog.get_logger()


class Gateway(Front):
    """Binds at once. `attach` it to the shards, and `run` it."""

    def __init__(
        self,
        source: Callable[[], Config],
        endpoints: Endpoints,
        *,
        insecure: bool = False,
        insecure_metrics: bool = False,
    ) -> None:
        super().__init__(endpoints, source().access, insecure, insecure_metrics)
        self._source, self._refusals = source, Refusals()
        self._context = zmq.Context[Socket]()
        self._stack.callback(self._context.destroy, 0)

    def attach(self, shards: Shards, *, leading: bool) -> None:
        """The `leading` gateway exports the shards' metrics too, so that they count once."""
        self._shards = shards
        self._reloads = Reloads(self._source, self._ports, shards)
        self._stack.callback(self._reloads.close)
        self._reloading = leading and shards.found
        self._links = [Link(self._context) for _ in range(len(shards))]
        self._audience = Audience(self._ports, self._links)
        self._relay = Relay(self._links, self._ports.reply)
        self._inquiries = Inquiries(
            self._links, self._relay.router, self._refusals, self._ports.reply
        )
        self.registry.register(
            GatewayCollector(self._ports, self._refusals, self._ups, shards if leading else None)
        )

    def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        refusal_log, next_round, ends = RefusalLog(self._refusals), 0.0, None
        handlers: dict[Socket, Callable[[], None]] = {}
        poller, polled, announced = zmq.Poller(), None, False
        while ends is None or (time.monotonic() < ends and not self._relay.is_empty):
            if (now := time.monotonic()) >= next_round:
                next_round = now + _ROUND
                self._follow_shards(now, must_start=not announced)
                self._relay.tend(now)
                self._inquiries.tend(now)
                if announced and self._reloading:
                    self._reloading = False
                    self._reloads.begin(RELOAD)
                self._reloads.tend()
                refusal_log.tend(now)
                if self._ready and not announced:
                    announced = True
                    self._ports.samples.poll(0)  # which tells publishers of its subscription
                    on_ready()
                if self._stopping and ends is None:
                    ends = now + _DRAIN
            is_open = announced and ends is None and not self._is_behind()
            if polled != (polled := (is_open, [link.epoch for link in self._links])):
                handlers, poller = self._handlers(is_open), zmq.Poller()
                for socket in handlers:
                    poller.register(socket, zmq.POLLIN)
            for socket, _ in poller.poll(round(1000 * _ROUND)):
                handlers[socket]()
            self._relay.send_receipts()

    def _handlers(self, is_open: bool) -> dict[Socket, Callable[[], None]]:
        ports = self._ports
        handlers: dict[Socket, Callable[[], None]] = {ports.outputs: self._audience.listen}
        for shard, link in enumerate(self._links):
            if link.sockets:
                handlers[link.outputs] = functools.partial(self._relay_outputs, shard)
                handlers[link.requests] = functools.partial(self._hear, shard)
        if is_open:
            handlers |= {ports.samples: self._take_samples, ports.requests: self._take_requests}
        return handlers

    def _is_up(self, shard: int) -> bool:
        return self._links[shard].live and self._shards.answers(shard)

    def _ups(self) -> list[bool]:
        return [self._is_up(shard) for shard in range(len(self._links))]

    def _is_behind(self) -> bool:
        waiting = self._relay.waiting_bytes
        return max(waiting) > _BEHIND and any(
            size > _BEHIND and self._is_up(shard) for shard, size in enumerate(waiting)
        )

    def _has_room(self, shard: int) -> bool:
        return self._relay.waiting_bytes[shard] < _FULL

    def _follow_shards(self, now: float, must_start: bool) -> None:
        for shard, link in enumerate(self._links):
            if (contact := self._shards.contacts[shard]) and contact.epoch > link.epoch:
                if link.sockets:
                    log.warning("shard restarted", shard=shard, epoch=contact.epoch)
                link.join(contact, self._audience.topics)
            if not self._is_up(shard):
                self._audience.excuse(link)
        if self._shards.stopped:
            raise LinkError("the cluster's shards have been stopped")
        if must_start and self._shards.failures:
            raise next(iter(self._shards.failures.values()))
        self._ready = not self._stopping and all(self._ups())

    def _relay_outputs(self, shard: int) -> None:
        link = self._links[shard]
        was_live = link.live
        self._audience.relay(link)
        if link.live and not was_live:
            self._relay.go_back(shard, time.monotonic())
            self._inquiries.go_back(shard)

    def _hear(self, shard: int) -> None:
        socket, now = self._links[shard].requests, time.monotonic()
        for _ in range(512):
            try:
                *ticket, frame = socket.recv_multipart(zmq.NOBLOCK)
            except zmq.Again:
                return
            _, name, body = wire.split(frame)
            if ticket:
                self._inquiries.hear(shard, ticket[0], msgspec.msgpack.decode(body))
            else:
                self._relay.hear(shard, name, msgspec.msgpack.decode(body, type=wire.Receipt), now)

    def _take_samples(self) -> None:
        parts = self._relay.share_out(self._ports.sample_burst(self._refusals))
        for shard, frames in parts.items():
            if self._has_room(shard):
                self._relay.send_plain(shard, frames, time.monotonic())
            else:
                for _ in frames:
                    self._refusals.add(Refusal(Reason.OVER_LIMIT, f"shard {shard} is down"))

    def _take_requests(self) -> None:
        for address, frame, refused in self._ports.request_burst(self._refusals):
            try:
                self._take_request(address, frame, self._refusals.total - refused)
            except (Refusal, *wire.MALFORMED) as error:
                reason = error.reason if isinstance(error, Refusal) else Reason.MALFORMED
                self._refusals.add(Refusal(reason, str(error)))
                self._ports.reply(address, {"error": self._refusals.latest})

    def _take_request(self, address: Address, frame: bytes, forbidden: int) -> None:
        kind, name, body = wire.split(frame)
        if kind == "parcel" and wire.is_name(name):
            if len(frame) > wire.MAX_PARCEL - 128:  # its parts must fit, with our own numbers
                raise Refusal(Reason.TOO_LARGE, f"a parcel has {len(frame):,} bytes")
            parcel = msgspec.msgpack.decode(body, type=wire.Parcel)
            receipt = self._relay.take(name, parcel, address, time.monotonic(), self._has_room)
            if forbidden:
                receipt.refused, receipt.cause = receipt.refused + forbidden, self._refusals.latest
        elif kind == "reload":
            self._reloads.begin(address, body)
        else:
            self._inquiries.ask(address, frame, time.monotonic())
