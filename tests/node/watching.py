"""Feed a series to a node, and read back when each alarm was on."""

import numpy as np

from streamplg.node import recipe
from tests.node.harness import Harness, packed

_PART = 20_000  # ticks in a message


class Watched:
    """A node with one rule. Each series that it is given is a new stream, unless it is named."""

    def __init__(self, model=None, **options):
        self.harness, self.streams = Harness(recipe("*", model, **options)), 0

    def events(self, y, u=None, name=None, **fields):
        self.streams += 1
        name, outputs = name or f"s{self.streams}", []
        for first in range(0, len(y), _PART):
            part = slice(first, first + _PART)
            action = {} if u is None else {"u": packed(u[part])}
            series = {"ticks": len(y[part]), "y": packed(y[part])} | action | fields
            outputs += self.harness.send(f"series/{name}", **series)
        return [body for topic, body in outputs if topic.startswith("event/")]

    def spans(self, y, u=None):
        """Return each kind's (raised, cleared) ticks. One still on ends with the series."""
        spans = {}
        for event in self.events(y, u):
            own = spans.setdefault(event["kind"], [])
            own.append((event["seq"], len(y)) if event["active"] else (own.pop()[0], event["seq"]))
        return spans

    def alarmed(self, y, u=None):
        """Return whether any alarm is on, at each tick."""
        on = np.zeros(len(y), bool)
        for spans in self.spans(y, u).values():
            for raised, cleared in spans:
                on[raised:cleared] = True
        return on
