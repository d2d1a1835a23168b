"""Building a metric from a mapping, and the metrics that a node and a gateway share."""

from collections.abc import Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamplg.node.refusals import Reason, Refusals


def by_label(
    family: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    description: str,
    labels: str,
    values: Mapping[Any, Any],
) -> Metric:
    """`labels` are parted by spaces. With more than one, each key of `values` is a tuple."""
    metric = family(f"streamplg_{name}", description, labels=labels.split())
    for key, value in values.items():
        metric.add_metric(key if isinstance(key, tuple) else [str(key)], float(value))
    return metric


def refusals_by_reason(refusals: Refusals) -> Metric:
    counts = {reason.value: refusals.counts[reason] for reason in Reason}
    return by_label(
        CounterMetricFamily, "refusals", "Messages or samples refused.", "reason", counts
    )


def denied_connections(count: int) -> Metric:
    return CounterMetricFamily("streamplg_denied_connections", "Those of keys not listed.", count)
