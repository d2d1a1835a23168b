"""Building a metric from a mapping."""

from collections.abc import Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric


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
