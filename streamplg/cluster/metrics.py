"""A gateway's metrics, and the shards' with a `shard` label."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import Metric
from prometheus_client.registry import Collector


class ClusterCollector(Collector):
    """`source` gives each metric with its shard, or with None if it has that label already."""

    def __init__(self, source: Callable[[], Iterable[tuple[int | str | None, Metric]]]) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for shard, metric in self._source():
            labels = {} if shard is None else {"shard": str(shard)}
            samples = [each._replace(labels=each.labels | labels) for each in metric.samples]
            metric.samples = []
            merged.setdefault(metric.name, metric).samples += samples
        yield from merged.values()
