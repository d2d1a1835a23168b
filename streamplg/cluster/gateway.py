"""A node's sockets, in front of the shards. It keeps nothing that a sender cannot send again."""

import functools
import itertools
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec
import structlog
import zmq
from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamplg import wire
from streamplg.cluster.audience import Audience
from streamplg.cluster.inquiries import Answer, Inquiries
from streamplg.cluster.link import Link
from streamplg.cluster.metrics import ClusterCollector
from streamplg.cluster.relay import Relay
from streamplg.cluster.shards import Shards
from streamplg.errors import LinkError, StreamplgError
from streamplg.node.refusals import Reason, Refusal, Refusals
from streamplg.service.config import Config
from streamplg.service.desk import BURST, BURST_BYTES, Address, address_of
from streamplg.service.front import Front
from streamplg.service.metrics.families import by_label
from streamplg.service.ports import Endpoints
from streamplg.service.refusal_log import RefusalLog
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
        self._process = ProcessCollector(namespace="streamplg", registry=None)
        self._context = zmq.Context[Socket]()
        self._stack.callback(self._context.destroy, 0)
        self._worker = ThreadPoolExecutor(1, "reloads")
        self._reloads: deque[tuple[Address | None, Future[tuple[Config | None, Answer]]]] = deque()

    def attach(self, shards: Shards, *, leading: bool) -> None:
        """The `leading` gateway exports the shards' metrics too, so that they count once."""
        self._shards, self._leading, self._setup = shards, leading, 0
        self._reloading = leading and shards.found
        self._links = [Link(self._context) for _ in range(len(shards))]
        self._audience = Audience(self._ports, self._links)
        self._relay = Relay(self._links, self._ports.reply)
        self._inquiries = Inquiries(self._links, self._relay.router, self._refusals, self._reply)
        self.registry.register(ClusterCollector(self._metrics))

    def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        sys.setswitchinterval(2e-4)
        refusal_log, next_round, ends = RefusalLog(self._refusals), 0.0, None
        handlers: dict[Socket, Callable[[], None]] = {}
        poller, polled, announced = zmq.Poller(), None, False
        while ends is None or (time.monotonic() < ends and not self._relay.is_empty):
            if (now := time.monotonic()) >= next_round:
                next_round = now + _ROUND
                self._follow_shards(now, must_start=not announced)
                self._relay.tend(now)
                self._inquiries.tend(now)
                if announced:
                    self._tend_reloads()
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
        self._worker.shutdown(wait=False, cancel_futures=True)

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

    def _is_behind(self) -> bool:
        waiting = self._relay.waiting_bytes
        return max(waiting) > _BEHIND and any(
            size > _BEHIND and self._is_up(shard) for shard, size in enumerate(waiting)
        )

    def _has_room(self, shard: int) -> bool:
        return self._relay.waiting_bytes[shard] < _FULL

    def _follow_shards(self, now: float, must_start: bool) -> None:
        for shard, (link, address) in enumerate(
            zip(self._links, self._shards.addresses, strict=True)
        ):
            if address and address.epoch > link.epoch:
                if link.sockets:
                    log.warning("shard restarted", shard=shard, epoch=address.epoch)
                link.join(address, self._audience.topics)
            if not self._is_up(shard):
                self._audience.excuse(link)
        if self._shards.stopped:
            raise LinkError("the cluster's shards have been stopped")
        if must_start and self._shards.failures:
            raise next(iter(self._shards.failures.values()))
        self._ready = not self._stopping and all(map(self._is_up, range(len(self._links))))

    def _relay_outputs(self, shard: int) -> None:
        link = self._links[shard]
        was_live = link.live
        self._audience.relay(link)
        if link.live and not was_live:
            self._relay.go_back(shard, time.monotonic())
            self._inquiries.go_back(shard)

    def _hear(self, shard: int) -> None:
        socket, now = self._links[shard].requests, time.monotonic()
        for _ in range(BURST):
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
        frames, size = [], 0
        for frame in itertools.islice(self._ports.waiting_samples(self._refusals), BURST):
            if frame:
                frames.append(frame)
                if (size := size + len(frame)) >= BURST_BYTES:
                    break
        now = time.monotonic()
        for shard, part in self._relay.share_out(frames).items():
            if self._has_room(shard):
                self._relay.send_plain(shard, part, now)
            else:
                for _ in part:
                    self._refusals.add(Refusal(Reason.OVER_LIMIT, f"shard {shard} is down"))

    def _take_requests(self) -> None:
        refusals, now, size = self._refusals, time.monotonic(), 0
        refused = refusals.total
        for envelope, frame, refusal in itertools.islice(
            self._ports.waiting_requests(refusals), BURST
        ):
            address = address_of(envelope, frame)
            if refusal is None:
                try:
                    self._take_request(address, frame, now, refusals.total - refused)
                except (Refusal, *wire.MALFORMED) as error:
                    reason = error.reason if isinstance(error, Refusal) else Reason.MALFORMED
                    refusal = Refusal(reason, str(error))
                    refusals.add(refusal)
            if refusal:
                self._reply(address, {"error": str(refusal)})
            refused = refusals.total
            if (size := size + len(frame)) >= BURST_BYTES:
                break

    def _take_request(self, address: Address, frame: bytes, now: float, forbidden: int) -> None:
        kind, name, body = wire.split(frame)
        if kind == "parcel" and wire.is_name(name):
            parcel = msgspec.msgpack.decode(body, type=wire.Parcel)
            if len(frame) > wire.MAX_PARCEL - 128:  # its parts must fit, with our own numbers
                raise Refusal(Reason.TOO_LARGE, f"a parcel has {len(frame):,} bytes")
            receipt = self._relay.take(name, parcel, address[0], now, self._has_room)
            if forbidden:
                receipt.refused, receipt.cause = receipt.refused + forbidden, self._refusals.latest
        elif kind == "reload":
            if len(self._reloads) > 8:
                raise Refusal(Reason.OVER_LIMIT, "other reloads are waiting already")
            check = bool(body) and msgspec.msgpack.decode(body, type=wire.Reload).check
            self._reloads.append((address, self._worker.submit(self._reload, check)))
        else:
            self._inquiries.ask(address, frame, now)

    def _reply(self, address: Address, answer: Answer) -> None:
        self._ports.reply(address[0], address[1] + wire.encode(answer))

    def _reload(self, check: bool) -> tuple[Config | None, Answer]:
        try:
            config = self._source()
            self._ports.check_change(config.access)
            answer = self._shards.reload(config.setup, only_check=check)
        except (StreamplgError, OSError) as error:
            log.error("change refused", cause=str(error))
            return None, {"error": str(error)}
        return None if check else config, answer

    def _reread_keys(self) -> tuple[Config | None, Answer]:
        try:
            self._ports.check_change((config := self._source()).access)
        except (StreamplgError, OSError) as error:
            log.error("the list of keys stays as it was", cause=str(error))
            return None, {}
        return config, {}

    def _tend_reloads(self) -> None:
        # A reload through any gateway must take a key away from all of them.
        if self._setup < (latest := max(each.setup for each in self._shards.addresses if each)):
            self._setup = latest
            self._reloads.append((None, self._worker.submit(self._reread_keys)))
        if self._reloading:
            self._reloading = False
            self._reloads.append((None, self._worker.submit(self._reload, False)))
        while self._reloads and self._reloads[0][1].done():
            address, future = self._reloads.popleft()
            config, answer = future.result()
            if config:
                self._ports.allow(config.access)
            if address:
                self._reply(address, answer)

    def _metrics(self) -> Iterator[tuple[int | str | None, Metric]]:
        counter, refused = CounterMetricFamily, self._refusals.counts
        up = {shard: self._is_up(shard) for shard in range(len(self._links))}
        yield (
            None,
            by_label(GaugeMetricFamily, "shard_up", "1 if the gateway reaches it.", "shard", up),
        )
        if self._leading:
            yield from self._shards.metrics()
        own = [
            by_label(
                counter,
                "refusals",
                "Messages or samples refused.",
                "reason",
                {r: refused[r] for r in Reason},
            ),
            counter("streamplg_denied_connections", "Connections denied.", self._ports.denied),
            *self._process.collect(),
        ]
        yield from zip(itertools.repeat("gateway"), own)
