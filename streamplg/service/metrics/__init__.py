"""A node's Prometheus metrics.

The node counts in plain numbers, which are only read at a scrape. A scrape holds the interpreter,
so it exports totals for each rule, and single streams only for the worst few.
"""

from streamplg.service.metrics.service import ServiceCollector, Traffic
from streamplg.service.metrics.streams import NodeCollector

__all__ = ["NodeCollector", "ServiceCollector", "Traffic"]
