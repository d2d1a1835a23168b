"""One stream: a row of a page, and what waits for it."""

import math
from typing import NamedTuple

import numpy as np

from streamplg import wire
from streamplg.control.helm import Helm
from streamplg.kernels import clock
from streamplg.kernels.streams import SAMPLES
from streamplg.node.page import Page
from streamplg.node.table import Table, boot_key
from streamplg.records import Array


class Early(NamedTuple):
    """A frame that came before its turn."""

    seq: int | None
    t: float | None
    boot: int | None
    until: float
    frame: bytes


class Stream:
    __slots__ = ("_helm", "early", "name", "page", "pending", "row", "table", "topic")

    def __init__(self, name: str, table: Table, page: Page, row: int) -> None:
        self.name, self.table, self.page, self.row = name, table, page, row
        self.topic = wire.topic("forecast", name)
        self.pending: list[tuple[float, Array]] = []  # actions and their ticks, in order
        self.early: list[Early] = []  # in order
        self._helm: Helm | None = None

    @property
    def values(self) -> Array:
        """The stream's row, to read or write."""
        self.page.save()
        return self.page.space[self.row, :]

    @property
    def state(self) -> Array:
        return self.values[self.table.at.state :]

    @property
    def last_seq(self) -> float:
        """The tick of the last sample, or NaN before the first."""
        return float(self.page.space[self.row, clock.LAST_SEQ])

    @property
    def next_seq(self) -> int:
        last = self.last_seq
        return 0 if math.isnan(last) else int(last) + 1

    @property
    def samples(self) -> int:
        return int(self.page.space[self.row, SAMPLES])

    @property
    def helm(self) -> Helm:
        """The controls of a controlled stream."""
        self.page.save()
        if self._helm is None or self._helm.state.base is not self.page.space:  # which has grown
            controller = self.table.rule.controller
            assert controller
            self._helm = Helm(controller.design, controller.settings, self.state)
        return self._helm

    def settle(self, table: Table, page: Page, row: int) -> None:
        self.table, self.page, self.row, self._helm = table, page, row, None

    def ticks_to(self, seq: float | None, t: float | None, boot: int | None) -> float:
        """Return how far on such a sample lies; see `clock.elapsed`."""
        seq, t = (math.nan if value is None else float(value) for value in (seq, t))
        return clock.ticks_to(self.page.space[self.row], seq, t, boot_key(boot), self.table.dt)

    def report(self, u: Array) -> None:
        """Let an action hold from the stream's next tick."""
        reported = self.values[self.table.at.reported : self.table.at.expected]
        np.copyto(reported, u, where=~np.isnan(u))
