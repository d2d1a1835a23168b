"""Metrics of the streams. They are read on another thread while the node runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamplg.kernels.control.layout import MODE, MODES, Memory, memory_views
from streamplg.kernels.drivers import WARMING
from streamplg.kernels.streams import ALARM_KINDS, ALARMS, COUNTED, SAMPLES
from streamplg.node import Node
from streamplg.node.table import Table
from streamplg.records import Array
from streamplg.service.metrics.families import by_label, refusals_by_reason

WORST_STREAMS = 20  # of each rule
_COUNTED = {
    "samples": "Samples taken that held a value.",
    "missing_ticks": "Ticks without a value: lost, skipped or empty samples.",
    "lost_samples": "Ticks for which no sample came, by seq or t.",
    "invalid_values": "Values out of their valid range, and sentinels.",
}
_counter, _gauge = CounterMetricFamily, GaugeMetricFamily

# For each pattern, its pages: a table, names and rows. A freed row has no name, and is NaN.
_Pages: TypeAlias = dict[str, list[tuple[Table, list[str], Array]]]


class NodeCollector(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        pages: _Pages = {rule.pattern: [] for rule in self._node.directory.rules}
        for table, page in self._node.directory.pages():
            names = list(page.names)
            pages.setdefault(table.rule.pattern, []).append(
                (table, names, page.space[: len(names)])
            )
        yield from self._totals()
        yield from _stream_counts(pages)
        yield from _error_metrics(pages)
        yield from _learning_metrics(pages)
        yield from _loop_metrics(pages)

    def _totals(self) -> Iterator[Metric]:
        node, directory, raised = self._node, self._node.directory, self._node.events.raised
        for family, name, description, value in (
            (_counter, "messages", "Messages received that feed streams.", node.messages),
            (_counter, "commands", "Commands sent.", node.loops.commands),
            (_gauge, "tripped_loops", "Loops held at the safe action.", len(node.loops.faults)),
            (_counter, "restarts", "Times that a stream's filter started anew.", raised["restart"]),
            (_counter, "expired_streams", "Streams forgotten for silence.", node.patrol.expired),
            (_gauge, "state_bytes", "Memory that the streams take.", directory.bytes),
            (_gauge, "state_limit_bytes", "Its limit.", directory.limits.memory_mb * 2**20),
        ):
            yield family(f"streamplg_{name}", description, value)
        yield refusals_by_reason(node.refusals)
        alarms = {kind: raised[kind] for kind in ALARM_KINDS}
        yield by_label(_counter, "alarms", "Alarms raised.", "kind", alarms)
        counters = directory.counters()
        for index, name in enumerate(COUNTED):
            values = {pattern: totals[index] for pattern, totals in counters.items()}
            yield by_label(_counter, name, _COUNTED[name], "rule", values)


def _stream_counts(pages: _Pages) -> Iterator[Metric]:
    streams, warming, alarmed = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    for pattern, group in pages.items():
        masks = np.concatenate([[], *(rows[:, ALARMS] for _, _, rows in group)])
        masks = masks[~np.isnan(masks)].astype(np.uint8)
        streams[pattern] = len(masks)
        warming[pattern] = sum(
            int(np.nansum(rows[:, t.at.state + WARMING])) for t, _, rows in group
        )
        for bit, kind in enumerate(ALARM_KINDS):
            alarmed[pattern, kind] = int(np.count_nonzero(masks & (1 << bit)))
    yield by_label(_gauge, "streams", "Streams known.", "rule", streams)
    yield by_label(
        _gauge, "warming_streams", "Streams still learning to forecast.", "rule", warming
    )
    yield by_label(_gauge, "alarmed_streams", "Streams with an alarm on.", "rule kind", alarmed)


def _worst(
    pattern_pages: list[tuple[Table, list[str], Array]], keys: list[Array]
) -> Iterator[tuple[float, Table, str, Array]]:
    """Yield the streams with the highest keys, of which there is an array for each page."""
    every, starts = np.concatenate([[], *keys]), np.cumsum([0, *map(len, keys)])
    known = np.flatnonzero(~np.isnan(every))
    if len(known) > WORST_STREAMS:
        known = known[np.argpartition(-every[known], WORST_STREAMS)[:WORST_STREAMS]]
    for index in known:
        page = int(np.searchsorted(starts, index, "right")) - 1
        table, names, rows = pattern_pages[page]
        yield float(every[index]), table, names[index - starts[page]], rows[index - starts[page]]


def _error_metrics(pages: _Pages) -> Iterator[Metric]:
    median, ratio, samples = {}, {}, {}
    for pattern, group in pages.items():
        ratios = [table.error_ratios(rows) for table, _, rows in group]
        known = np.concatenate([[], *(values[~np.isnan(values)] for values in ratios)])
        if len(known):
            median[pattern] = np.median(known)
        for value, _, name, row in _worst(group, ratios):
            ratio[name], samples[name] = value, row[SAMPLES]
    meaning = "Recent squared one-step error over that of repeating the last value"
    yield by_label(
        _gauge, "forecast_error_ratio", f"{meaning}: the median stream's.", "rule", median
    )
    yield by_label(
        _gauge, "stream_forecast_error_ratio", f"{meaning}: the worst streams'.", "stream", ratio
    )
    yield by_label(_counter, "stream_samples", "Samples that those have taken.", "stream", samples)


def _learning_metrics(pages: _Pages) -> Iterator[Metric]:
    losses, regrets = defaultdict[object, list[Array]](list), defaultdict[object, list[Array]](list)
    for pattern, group in pages.items():
        for table, _, rows in group:
            if table.engine.learners:
                ratios = table.learner_ratios(rows)
                if len(ratios := ratios[~np.isnan(ratios[:, -1])]):
                    names = (*table.engine.learners, "mixture")
                    for name, column in zip(names, ratios.T, strict=True):
                        losses[pattern, name].append(column)
                    regrets[pattern].append(ratios[:, -1] - ratios[:, :-1].min(axis=1))
    loss, regret = (
        {key: np.median(np.concatenate(parts)) for key, parts in columns.items()}
        for columns in (losses, regrets)
    )
    meaning = (
        "A learner's squared error over that of repeating the last value: the median stream's."
    )
    yield by_label(_gauge, "learner_error_ratio", meaning, "rule learner", loss)
    meaning = "The mixture's error ratio less its best learner's: the median stream's."
    yield by_label(_gauge, "learner_regret_ratio", meaning, "rule", regret)


def _loop_metrics(pages: _Pages) -> Iterator[Metric]:
    modes: dict[tuple[str, str], int] = {}
    setpoints, observations, commands = (dict[tuple[str, str], float]() for _ in range(3))
    for pattern, every in pages.items():
        if not (group := [page for page in every if page[0].rule.controller]):
            continue
        owns = [_own(table, rows) for table, _, rows in group]
        for index, mode in enumerate(MODES):
            modes[pattern, mode] = sum(int(np.sum(own.head[:, MODE] == index)) for own in owns)
        misses = []
        for (table, _, rows), own in zip(group, owns, strict=True):
            last = rows[:, table.at.last : table.at.scored]
            miss = np.nansum(np.abs(last - own.setpoint)[:, _controlled(table)], axis=1)
            misses.append(miss + 0 * rows[:, ALARMS])  # which is NaN in a freed row
        for _, table, name, row in _worst(group, misses):
            own, signals = _own(table, row), table.model.signals
            for i in np.flatnonzero(_controlled(table)):
                setpoints[name, signals.observations[i]] = own.setpoint[i]
                observations[name, signals.observations[i]] = row[table.at.last + i]
            for action, value in zip(signals.actions, own.command, strict=True):
                commands[name, action] = value
    yield by_label(_gauge, "loops", "Loops in each mode.", "rule mode", modes)
    for name, values in (
        ("setpoint", setpoints),
        ("observation", observations),
        ("command", commands),
    ):
        known = {key: value for key, value in values.items() if not math.isnan(value)}
        meaning = f"The {name} of the loops that are furthest from their setpoints."
        yield by_label(_gauge, f"loop_{name}", meaning, "stream channel", known)


def _own(table: Table, rows: Array) -> Memory:
    return Memory(*(part.T for part in memory_views(rows.T, table.p, table.l)))


def _controlled(table: Table) -> NDArray[np.bool]:
    assert table.rule.controller
    return table.rule.controller.settings.controlled
