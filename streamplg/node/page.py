"""Some streams of a table, as the rows of one array.

A page is small enough to copy without holding up the node. That is how it grows, and how a
snapshot is taken: each page is copied when the writer reaches it, or before its first change.
"""

import heapq
from typing import TypeAlias

import numpy as np

from streamplg.records import Array

_PAGE_BYTES = 2**21

Copies: TypeAlias = dict["Page", tuple[list[str], bytes]]


class Page:
    def __init__(self, width: int) -> None:
        self.space: Array = np.empty((1, width))
        self.names: list[str] = []  # empty for a row that was freed
        self.unsaved: Copies | None = None  # where a snapshot wants it
        self._free: list[int] = []
        self._capacity = max(1, _PAGE_BYTES // (8 * width))

    @property
    def rows(self) -> Array:
        """To read. Call `save` before writing."""
        return self.space[: len(self.names)]

    @property
    def streams(self) -> int:
        return len(self.names) - len(self._free)

    @property
    def has_room(self) -> bool:
        return self.streams < self._capacity

    def save(self) -> None:
        """Give a snapshot its copy. Any thread may: the first copy is from before any change."""
        if (copies := self.unsaved) is not None:
            copies.setdefault(self, (list(self.names), self.rows.tobytes()))
            self.unsaved = None

    def load(self, names: list[str], rows: Array) -> None:
        self.space, self.names = rows.copy(), names
        self._free = [row for row, name in enumerate(names) if not name]

    def add(self, name: str, values: Array) -> int:
        self.save()
        row = heapq.heappop(self._free) if self._free else len(self.names)
        if row == len(self.space):
            grown = np.empty((min(2 * row, self._capacity), len(values)))
            grown[:row] = self.space
            self.space = grown
        self.space[row] = values
        self.names[row : row + 1] = [name]
        return row

    def remove(self, row: int) -> None:
        self.save()
        self.space[row], self.names[row] = np.nan, ""
        heapq.heappush(self._free, row)
