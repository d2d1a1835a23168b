"""The streams that run one engine, as the rows of one array."""

import math

import msgspec
import numpy as np

from streamplg import wire
from streamplg.control.helm import Helm
from streamplg.filtering.samples import Inlet
from streamplg.kernels import streams as layout
from streamplg.kernels.drivers import WARMING
from streamplg.node.rules import Rule
from streamplg.records import Array

# Bulk messages are answered in parts of about this size. A subscriber's queue is counted in
# frames, so this is what bounds its memory.
_PART_BYTES = 2**16
_STILL = 1e-290  # a mean squared change that is all rounding


def _encoded_lists(horizon: int, p: int) -> tuple[Array, msgspec.Raw, msgspec.Raw]:
    """Return a (2, horizon, p) view of the numbers inside two encoded lists of lists, and those.

    Writing to the view costs a fraction of building the lists and encoding them for each sample.
    """
    row, item = [0.0] * p, len(wire.encode(0.0))
    size, row_size = len(wire.encode([row] * horizon)), len(wire.encode(row))
    both = memoryview(bytearray(2 * wire.encode([row] * horizon)))
    first = size - (horizon - 1) * row_size - (p - 1) * item - 8
    numbers: Array = np.ndarray((2, horizon, p), ">f8", both, first, (size, row_size, item))
    return numbers, msgspec.Raw(both[:size]), msgspec.Raw(both[size:])


def _ratios(errors: Array, baselines: Array) -> Array:
    """Average over the channels that move, which are on the last axis. NaN if none does."""
    with np.errstate(all="ignore"):
        moves = baselines > _STILL
        return np.asarray(np.sum(errors / baselines, axis=-1, where=moves) / moves.sum(axis=-1))


class Table:
    """Fill the first rows of `slots`, call `take`, and read `slots`, `means` and `stds`."""

    def __init__(self, rule: Rule, p: int, l: int) -> None:
        self.rule, self.p, self.l = rule, p, l
        self.model = rule.model_for(p, l)
        self.engine = (rule.controller or self.model).engine()
        self.at = at = layout.book(p, l, rule.horizon)
        self._blank = np.concatenate([np.full(at.state, np.nan), self.engine.start])
        self._blank[layout.SAMPLES] = self._blank[at.scored : at.std] = 0.0
        self._rows = np.empty((1, len(self._blank)))
        self._helms: dict[int, Helm] = {}
        self._free: list[int] = []
        self.names: list[str] = []  # of the rows in use or freed

        size, width = rule.horizon * p, layout.SLOT_HEAD + p + l
        count = max(1, _PART_BYTES // (8 * (2 * size + width)))
        head = np.concatenate([np.zeros(layout.IO_HEAD), np.full(p + l, np.nan)])
        head[layout.HORIZON], head[layout.SLOTS] = rule.horizon, count
        head[layout.DT] = (rule.model and rule.model.dt) or math.nan
        self._io = np.concatenate([head, np.zeros(count * (width + 2 * size))])
        slots, results = np.split(self._io[len(head) :], [count * width])
        self.slots = slots.reshape(count, width)
        results = results.reshape(2, count, rule.horizon, p)
        self.means, self.stds = results
        # The first slot again, in the forms that are fastest for a single sample.
        self.inlet, self.slot = Inlet(self.slots[0], p, l), self.slots[0].data
        self.forecast = results[:, 0]
        self.encoded, self.encoded_mean, self.encoded_std = _encoded_lists(rule.horizon, p)

        self._take = layout.taker(self.engine.arithmetic)
        self.take(0, None)  # compiles

    @property
    def fixed_bytes(self) -> int:
        return self.engine.params.nbytes + self._io.nbytes + self._blank.nbytes

    @property
    def row_bytes(self) -> int:
        return self._blank.nbytes

    @property
    def rows(self) -> Array:
        return self._rows[: len(self.names)]

    @property
    def streams(self) -> int:
        return len(self.names) - len(self._free)

    @property
    def warming_streams(self) -> int:
        return int(self.rows[:, self.at.state + WARMING].sum())

    @property
    def samples(self) -> int:
        return int(self._io[layout.TAKEN_SAMPLES])

    @property
    def missing_ticks(self) -> int:
        return int(self._io[layout.MISSING])

    def samples_of(self, row: int) -> int:
        return int(self._rows[row, layout.SAMPLES])

    def error_ratios(self) -> Array:
        """Return each row's squared error over the baseline's, averaged over moving channels."""
        rows, at = self.rows, self.at
        return _ratios(rows[:, at.error : at.baseline], rows[:, at.baseline : at.std])

    def learner_ratios(self) -> Array:
        """Return the same over all steps ahead, for each learner and then for their mixture."""
        start, count = self.at.state + self.engine.losses, len(self.engine.learners) + 2
        losses = self.rows[:, start : start + count * self.p].reshape(-1, count, self.p)
        return _ratios(losses[:, :-1], losses[:, -1:])

    def add(self, name: str) -> int:
        """Return the row of a new stream."""
        if self._free:
            row = self._free.pop()
        else:
            row = len(self.names)
            if row == len(self._rows):
                grown = np.empty((2 * row, self._rows.shape[1]))
                grown[:row] = self._rows
                self._rows = grown
                self._helms.clear()  # they would keep the old rows alive
        self._rows[row] = self._blank
        self.names[row : row + 1] = [name]
        return row

    def remove(self, row: int) -> None:
        self._rows[row] = 0.0
        self._free.append(row)

    def take(self, count: int, boot: int | None) -> int:
        """Run the first `count` slots, and return how many have an outcome other than TAKEN."""
        key = math.nan if boot is None else float(boot % 2**53)
        return self._take(self.engine.params, self._rows, self._io, count, key)

    def report(self, row: int, u: Array) -> None:
        """Let an action hold from the stream's next tick."""
        reported = self._rows[row, self.at.reported : self.at.expected]
        np.copyto(reported, u, where=~np.isnan(u))

    def helm(self, row: int) -> Helm:
        """Return the controls of a controlled stream."""
        helm = self._helms.get(row)
        if helm is None or helm.state.base is not self._rows:  # the rows move as the table grows
            assert self.rule.controller
            design, settings = self.rule.controller.design, self.rule.controller.settings
            helm = self._helms[row] = Helm(design, settings, self._rows[row, self.at.state :])
        return helm
