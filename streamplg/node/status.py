"""What a node says of itself and of its streams."""

import math
from typing import Any

import numpy as np

from streamplg import wire
from streamplg.kernels.clock import HEARD
from streamplg.kernels.drivers import WARMING
from streamplg.kernels.streams import ALARMS, MISSING
from streamplg.node.events import kinds_in
from streamplg.node.node import Node
from streamplg.node.stream import Stream


def totals(node: Node) -> dict[str, Any]:
    return {
        "streams": len(node.directory.streams),
        "samples": int(sum(counters[0] for counters in node.directory.counters().values())),
        "refusals": {reason.value: count for reason, count in node.refusals.counts.items()},
    }


def summary(node: Node, stream: Stream) -> dict[str, Any]:
    table, rows = stream.table, stream.page.space[stream.row : stream.row + 1]
    row, ratio = rows[0], float(table.error_ratios(rows)[0])
    result = {
        "name": stream.name,
        "rule": table.rule.pattern,
        "samples": stream.samples,
        "next_seq": stream.next_seq,
        "missing": int(row[MISSING]),
        "warming": bool(row[table.at.state + WARMING]),
        "alarms": kinds_in(row[ALARMS]) + ["watchdog"] * (stream in node.loops.faults),
        "error_ratio": ratio if math.isfinite(ratio) else None,
        "idle": node.directory.now - float(row[HEARD]) if stream.samples else None,
    }
    if table.rule.controller:
        helm = stream.helm
        result |= {"setpoint": wire.listed(helm.setpoint), "mode": helm.mode, "fault": helm.fault}
    return result


def details(node: Node, stream: Stream) -> dict[str, Any]:
    table, learners = stream.table, {}
    if table.engine.learners:
        ratios = wire.listed(table.learner_ratios(stream.values[None])[0])
        learners = dict(zip((*table.engine.learners, "mixture"), ratios, strict=True))
    return summary(node, stream) | {
        "model": table.model.summary,
        "own_model": stream.name in node.directory.pinned,
        "observations": table.model.signals.observations,
        "actions": table.model.signals.actions,
        "dt": table.rule.dt,
        "learners": learners,
    }


def trouble(summary: dict[str, Any]) -> tuple[int, float]:
    """The key that a listing is sorted by, the highest first."""
    return len(summary["alarms"]), summary["error_ratio"] or 0.0


def listing(node: Node, wanted: wire.Listing) -> dict[str, Any]:
    names, alarms, ratios, search = [], [np.empty(0)], [np.empty(0)], wanted.search.lower()
    tripped = {stream.name for stream in node.loops.faults}
    for table, page in node.directory.pages():
        found, rows = page.names, page.rows[:, : table.at.watch]
        if search or page.streams < len(found):
            places = [row for row, name in enumerate(found) if name and search in name.lower()]
            found, rows = [found[row] for row in places], rows[places]
        count = np.bitwise_count(rows[:, ALARMS].astype(np.uint8))
        if table.engine.commands:
            count += np.array([name in tripped for name in found], np.uint8)
        names += found
        alarms.append(count)
        ratios.append(np.nan_to_num(table.error_ratios(rows), posinf=0.0))
    counts, ratio = np.concatenate(alarms), np.concatenate(ratios)
    keys, end = -counts - ratio / (1.001 * (1 + ratio)), wanted.offset + wanted.limit
    # All that tie with the last are sorted too, so that each page has the same order.
    first = np.flatnonzero(keys <= (np.partition(keys, end)[end] if end < len(keys) else np.inf))
    shown = first[np.argsort(keys[first], kind="stable")][wanted.offset : end]
    return {
        "total": len(names),
        "troubled": int(np.count_nonzero(counts)),
        "streams": [summary(node, node.directory.streams[names[k]]) for k in shown],
    }
