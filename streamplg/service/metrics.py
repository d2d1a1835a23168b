"""A node's Prometheus metrics.

The node counts in plain numbers, which are only read at a scrape. A scrape holds the interpreter,
so it exports totals for each rule, and single streams only for the worst few.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from streamplg.node import Node
from streamplg.node.rules import Reason
from streamplg.node.table import Table
from streamplg.records import Array

WORST_STREAMS = 20  # of each rule
_LATENCY_BOUNDS = [digit * 10.0**power for power in range(-5, 1) for digit in (1, 2.5, 5)]


class Traffic:
    """What the socket loop counts."""

    def __init__(self) -> None:
        self.messages = 0
        self.latency_counts = [0] * (len(_LATENCY_BOUNDS) + 1)
        self.latency_sum = 0.0

    def observe(self, seconds: float) -> None:
        self.latency_counts[bisect.bisect_left(_LATENCY_BOUNDS, seconds)] += 1
        self.latency_sum += seconds


class NodeCollector(Collector):
    def __init__(self, node: Node, traffic: Traffic) -> None:
        self._node, self._traffic = node, traffic

    def collect(self) -> Iterator[Metric]:
        yield from self._totals()
        tables: dict[str, list[Table]] = defaultdict(list)
        for table in list(self._node.directory.tables.values()):
            tables[table.rule.pattern].append(table)
        yield from _rule_metrics(tables)
        yield from _error_metrics(tables)
        yield from _learning_metrics(tables)

    def _totals(self) -> Iterator[Metric]:
        traffic, intake, loops = self._traffic, self._node.intake, self._node.loops
        yield CounterMetricFamily("streamplg_messages", "Messages received.", traffic.messages)
        yield CounterMetricFamily("streamplg_commands", "Commands sent.", loops.commands)
        yield GaugeMetricFamily(
            "streamplg_tripped_loops",
            "Loops that the watchdog holds at the safe action.",
            len(loops.faults),
        )
        yield CounterMetricFamily(
            "streamplg_restarts", "Times that a stream's filter started anew.", intake.restarts
        )
        refusals = CounterMetricFamily(
            "streamplg_refusals", "Messages, or samples of a bulk one, refused.", labels=["reason"]
        )
        for reason in Reason:
            refusals.add_metric([reason.value], intake.refusals[reason])
        yield refusals
        bounds = [*(f"{bound:g}" for bound in _LATENCY_BOUNDS), "+Inf"]
        yield HistogramMetricFamily(
            "streamplg_latency_seconds",
            "From reading a message to sending its results, for the first of each burst.",
            list(zip(bounds, itertools.accumulate(traffic.latency_counts), strict=True)),
            traffic.latency_sum,
        )


def _rule_metrics(tables: dict[str, list[Table]]) -> Iterator[Metric]:
    counter, gauge = CounterMetricFamily, GaugeMetricFamily
    for family, name, description in (
        (counter, "samples", "Samples taken that held a value."),
        (counter, "missing_ticks", "Ticks without a value: lost, skipped or empty samples."),
        (gauge, "streams", "Streams known."),
        (gauge, "warming_streams", "Streams whose model is still learning its first forecasts."),
    ):
        metric = family(f"streamplg_{name}", description, labels=["rule"])
        for pattern, group in tables.items():
            metric.add_metric([pattern], sum(getattr(table, name) for table in group))
        yield metric


def _error_metrics(tables: dict[str, list[Table]]) -> Iterator[Metric]:
    meaning = "Recent squared one-step error over that of repeating the last value"
    median = GaugeMetricFamily(
        "streamplg_forecast_error_ratio", f"{meaning}: the median stream's.", labels=["rule"]
    )
    ratio = GaugeMetricFamily(
        "streamplg_stream_forecast_error_ratio",
        f"{meaning}: the worst streams'.",
        labels=["stream"],
    )
    samples = CounterMetricFamily(
        "streamplg_stream_samples", "Samples that those streams have taken.", labels=["stream"]
    )
    for pattern, group in tables.items():
        ratios = [table.error_ratios() for table in group]
        known = np.concatenate([values[~np.isnan(values)] for values in ratios])
        if len(known):
            median.add_metric([pattern], float(np.median(known)))
        worst = [
            (float(values[row]), table.names[row], table.samples_of(row))
            for table, values in zip(group, ratios, strict=True)
            for row in np.argsort(-values)[:WORST_STREAMS]
            if not np.isnan(values[row])
        ]
        for value, name, count in sorted(worst, reverse=True)[:WORST_STREAMS]:
            ratio.add_metric([name], value)
            samples.add_metric([name], count)
    yield from (median, ratio, samples)


def _learning_metrics(tables: dict[str, list[Table]]) -> Iterator[Metric]:
    loss = GaugeMetricFamily(
        "streamplg_learner_error_ratio",
        "A learner's squared error over that of repeating the last value: the median stream's.",
        labels=["rule", "learner"],
    )
    regret = GaugeMetricFamily(
        "streamplg_learner_regret_ratio",
        "The mixture's error ratio less its best learner's: the median stream's.",
        labels=["rule"],
    )
    for pattern, group in tables.items():
        columns: dict[str | None, list[Array]] = defaultdict(list)
        for table in group:
            if table.engine.learners:
                ratios = table.learner_ratios()
                ratios = ratios[~np.isnan(ratios[:, -1])]
                for name, column in zip((*table.engine.learners, "mixture"), ratios.T, strict=True):
                    columns[name].append(column)
                columns[None].append(ratios[:, -1] - ratios[:, :-1].min(axis=1))
        for learner, parts in columns.items():
            if len(values := np.concatenate(parts)):
                metric, labels = (loss, [pattern, learner]) if learner else (regret, [pattern])
                metric.add_metric(labels, float(np.median(values)))
    yield from (loss, regret)
