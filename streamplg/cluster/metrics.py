"""A gateway's metrics, and the shards', each with a `shard` label."""

from collections.abc import Callable, Iterator

from prometheus_client import ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamplg.cluster.shards import Shards
from streamplg.node.refusals import Refusals
from streamplg.service.metrics.families import by_label, denied_connections, refusals_by_reason
from streamplg.service.ports import Ports


class GatewayCollector(Collector):
    """Without `shards`, it leaves out theirs."""

    def __init__(
        self, ports: Ports, refusals: Refusals, ups: Callable[[], list[bool]], shards: Shards | None
    ) -> None:
        self._ports, self._refusals, self._ups, self._shards = ports, refusals, ups, shards
        self._process = ProcessCollector(namespace="streamplg", registry=None)

    def collect(self) -> Iterator[Metric]:
        own = refusals_by_reason(self._refusals), denied_connections(self._ports.denied)
        labelled = [("gateway", metric) for metric in (*own, *self._process.collect())]
        if self._shards:
            labelled += [(str(shard), metric) for shard, metric in self._shards.metrics()]
        merged: dict[str, Metric] = {}
        for shard, metric in labelled:
            samples = [s._replace(labels=s.labels | {"shard": shard}) for s in metric.samples]
            metric.samples = []
            merged.setdefault(metric.name, metric).samples += samples
        yield from merged.values()
        ups = dict(enumerate(self._ups()))
        yield by_label(GaugeMetricFamily, "shard_up", "1 if the gateway reaches it.", "shard", ups)
