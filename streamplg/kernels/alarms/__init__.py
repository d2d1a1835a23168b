"""Alarms on one stream. All that they remember is one flat block of the stream's row.

`errors` standardises forecast errors and runs Page-Hinkley on them, `tail` turns a budget into a
threshold, `reference` is the frozen model of a stream that learns, and `flatness` finds flat lines.
"""

from streamplg.kernels.alarms.stream import KINDS, restart, watcher

__all__ = ["KINDS", "restart", "watcher"]
