"""The round of all streams that finds the silent ones, and those to forget."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from streamplg.kernels.clock import HEARD, SILENT_AT
from streamplg.kernels.streams import ALARMS, SAMPLES, SILENT
from streamplg.node.directory import Directory
from streamplg.node.events import Events
from streamplg.node.stream import Stream

_PERIOD = 0.5  # seconds
_MOST = 1000  # streams in one look, so that a whole fleet's outage does not hold up the node
# In a node that is nearly full, a stream with so few samples goes after so many seconds.
_CROWDED, _FEW, _SOON = 0.9, 10, 60.0


class Patrol:
    def __init__(
        self, directory: Directory, events: Events, retire: Callable[[list[Stream]], None]
    ) -> None:
        self._directory, self._events, self._retire = directory, events, retire
        self.due = -math.inf
        self.expired = 0

    def look(self, now: float) -> bool:
        found = list(itertools.islice(self._overdue(now), _MOST))
        self.due = now + (_PERIOD if len(found) < _MOST else 0.01)
        for stream, expired in found:
            if not expired:
                row = stream.values
                row[ALARMS], row[SILENT_AT] = int(row[ALARMS]) | SILENT, math.inf
                message = f"No value has come for {now - row[HEARD]:.0f} s."
                self._events.send(stream, "silent", message)
        if gone := [stream for stream, expired in found if expired]:
            self._retire(gone)
            self.expired += len(gone)
        return self._directory.tidy() or bool(found)

    def _overdue(self, now: float) -> Iterator[tuple[Stream, bool]]:
        directory, limits = self._directory, self._directory.limits
        share = max(
            len(directory.streams) / limits.streams, directory.bytes / limits.memory_mb / 2**20
        )
        for table, page in directory.pages():
            rows = page.rows
            expired = rows[:, HEARD] < now - 3600 * limits.expire_hours
            if share >= _CROWDED:
                expired |= (rows[:, HEARD] < now - _SOON) & (rows[:, SAMPLES] < _FEW)
            if table.engine.commands:  # a loop's safe action must go on
                expired[:] = False
            for row in np.flatnonzero(expired | (rows[:, SILENT_AT] <= now)):
                name = page.names[row]
                goes = bool(expired[row]) and name not in directory.pinned  # with its own model
                if goes or rows[row, SILENT_AT] <= now:
                    yield directory.streams[name], goes
