"""Metrics of the sockets and the disk."""

import bisect
import itertools
import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from streamplg.service.metrics.families import by_label, denied_connections
from streamplg.service.ports import Ports
from streamplg.storage.store import Store

_LATENCY_BOUNDS = [digit * 10.0**power for power in range(-5, 1) for digit in (1, 2.5, 5)]


class Traffic:
    """What the socket loop counts."""

    def __init__(self) -> None:
        self.reloads = Counter({"applied": 0, "refused": 0})
        self.latency_counts = [0] * (len(_LATENCY_BOUNDS) + 1)
        self.latency_sum = 0.0

    def observe(self, seconds: float) -> None:
        self.latency_counts[bisect.bisect_left(_LATENCY_BOUNDS, seconds)] += 1
        self.latency_sum += seconds


class ServiceCollector(Collector):
    def __init__(self, traffic: Traffic, ports: Ports, store: Store | None) -> None:
        self._traffic, self._ports, self._store = traffic, ports, store

    def collect(self) -> Iterator[Metric]:
        traffic, store, counter, gauge = (
            self._traffic,
            self._store,
            CounterMetricFamily,
            GaugeMetricFamily,
        )
        bounds = [*(f"{bound:g}" for bound in _LATENCY_BOUNDS), "+Inf"]
        yield HistogramMetricFamily(
            "streamplg_latency_seconds",
            "From reading a message to sending its results, for the first of each burst.",
            list(zip(bounds, itertools.accumulate(traffic.latency_counts), strict=True)),
            traffic.latency_sum,
        )
        yield by_label(counter, "reloads", "Reloads of the config.", "result", traffic.reloads)
        yield denied_connections(self._ports.denied)
        if store:
            age = time.monotonic() - store.checkpoint_time
            for family, name, description, value in (
                (gauge, "storage_failing", "1 while state cannot be written.", store.failing),
                (counter, "storage_failures", "Failed writes and damaged files.", store.failures),
                (counter, "checkpoints", "Checkpoints written.", store.checkpoints),
                (gauge, "checkpoint_age_seconds", "Since the last checkpoint.", age),
                (gauge, "journal_bytes", "Journalled since then.", store.journal_bytes),
            ):
                yield family(f"streamplg_{name}", description, float(value))
