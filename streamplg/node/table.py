"""The streams that run one engine."""

import functools
import hashlib
import math

import msgspec
import numpy as np
from msgspec.structs import replace

from streamplg import wire
from streamplg.filtering import Model
from streamplg.filtering.samples import Inlet
from streamplg.kernels import clock
from streamplg.kernels import streams as layout
from streamplg.loading import from_json
from streamplg.node import alarms
from streamplg.node.page import Page
from streamplg.node.rules import Rule
from streamplg.node.setup import Recipe
from streamplg.records import Array

# Bulk messages are answered in parts of about this size. A subscriber's queue is counted in
# frames, so this is what bounds its memory.
_PART_BYTES = 2**16
_FIRST_TICKS, _FIRST_SECONDS = 5, 60.0  # in the longer of these, a new stream must give a value
_STILL = 1e-290  # a mean squared change that is all rounding


def boot_key(boot: int | None) -> float:
    return math.nan if boot is None else float(boot % (2**53 - 111))  # a prime, so all bits count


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

    def __init__(self, rule: Rule, p: int, l: int, online: bytes | None = None) -> None:
        self.rule, self.p, self.l = rule, p, l
        self.model = from_json(online) if online else rule.model_for(p, l)
        self.engine = (rule.controller or self.model).engine()
        self.pages: list[Page] = []
        # A change-only sensor's times are no grid, so none is learned from them.
        self.dt = rule.dt or (math.inf if rule.options.held else math.nan)

        watch = alarms.blank(p, l, learns=bool(self.engine.learners))
        self.at = at = layout.book(p, l, rule.horizon, len(watch))
        self.blank = np.concatenate([np.full(at.state, np.nan), self.engine.start])
        self.blank[layout.ALARMS : layout.BOOK_HEAD] = self.blank[at.scored : at.watch] = 0.0
        self.blank[at.watch : at.std] = watch

        size, width = rule.horizon * p, layout.SLOT_HEAD + p + l
        count = max(1, _PART_BYTES // (8 * (2 * size + p + l + 4)))
        head = self._head(count, len(watch))
        self._io = np.concatenate([head, np.zeros(count * (width + 2 * size))])
        slots, results = np.split(self._io[len(head) :], [count * width])
        self.counters = self._io[layout.COUNTERS : layout.IO_HEAD]
        self.slots = slots.reshape(count, width)
        results = results.reshape(2, count, rule.horizon, p)
        self.means, self.stds = results
        # The first slot again, in the forms that are fastest for a single sample.
        self.inlet, self.slot = Inlet(self.slots[0], p, l), self.slots[0].data
        self.forecast = results[:, 0]
        self.encoded, self.encoded_mean, self.encoded_std = _encoded_lists(rule.horizon, p)

        self._take, self._params = layout.taker(self.engine.arithmetic), self.engine.params
        self.take(Page(1), 0, 0, None, 0.0)  # these two compile
        clock.ticks_to(self.blank, 0.0, 0.0, 0.0, 0.0)

    def _head(self, slots: int, watch_size: int) -> Array:
        rule, options, p, l = self.rule, self.rule.options, self.p, self.l
        watching = alarms.settings(
            options.alarms,
            p,
            l,
            dt=rule.dt,
            learns=bool(self.engine.learners),
            held=options.held,
        )
        parts = np.zeros(layout.IO_HEAD), np.full(p + l, np.nan), rule.ranges(p), options.sentinels
        head = np.concatenate([*parts, watching])
        head[layout.HORIZON], head[layout.SLOTS] = rule.horizon, slots
        head[layout.FIRST_SLOT], head[layout.WATCH_SIZE] = len(head), watch_size
        head[layout.SENTINELS], head[layout.HOLDS] = len(options.sentinels), options.held
        head[layout.WAITS], head[layout.DT] = rule.reorder > 0, self.dt
        excused = options.held or self.engine.commands  # a loop has its watchdog
        head[layout.SILENCE] = options.silent or (math.inf if excused else math.nan)
        return head

    @property
    def first_silence(self) -> float:
        """The seconds after which a stream that has never given a value is silent."""
        stated = float(self._io[layout.SILENCE])
        usual = max(_FIRST_TICKS * (self.rule.dt or 0.0), _FIRST_SECONDS)
        return usual if math.isnan(stated) else stated

    @functools.cached_property
    def online(self) -> bytes | None:
        """The file of the model that the rule leaves to us. Another release may design another."""
        return None if self.rule.model else self.model.to_json()

    @property
    def own_recipe(self) -> Recipe:
        """A recipe that holds the table's very model."""
        return self.rule.with_model(self.online) if self.online else self.rule.recipe

    @functools.cached_property
    def lineage(self) -> bytes:
        """Equal for two tables if a filter's state in one can go on in the other."""
        control = self.rule.options.control
        design = control and replace(control, setpoint=0.0, mode="", ttl=None)
        parts = [self.p, self.l, self.model.to_parameters(), design]
        return hashlib.sha256(wire.encode(parts)).digest()

    @property
    def fixed_bytes(self) -> int:
        return self._params.nbytes + self._io.nbytes + self.blank.nbytes

    def error_ratios(self, rows: Array) -> Array:
        """Return each row's squared error over the baseline's, averaged over moving channels."""
        at = self.at
        return _ratios(rows[:, at.error : at.baseline], rows[:, at.baseline : at.watch])

    def learner_ratios(self, rows: Array) -> Array:
        """Return the same over all steps ahead, for each learner and then for their mixture."""
        start, count = self.at.state + self.engine.losses, len(self.engine.learners) + 2
        losses = rows[:, start : start + count * self.p].reshape(-1, count, self.p)
        return _ratios(losses[:, :-1], losses[:, -1:])

    def learned(self, row: Array) -> Model:
        """Return the model with all that a stream has learned."""
        state = row[self.at.state :]
        return self.model.with_learning(state) if self.engine.learners else self.model

    def page_with_room(self) -> Page:
        page = next((page for page in reversed(self.pages) if page.has_room), None)
        if page is None:
            self.pages.append(page := Page(len(self.blank)))
        return page

    def take(
        self, page: Page, first: int, end: int, boot: int | None, now: float, patient: bool = False
    ) -> int:
        """Run the slots from `first` to `end`, and return how many were not plainly taken."""
        if page.unsaved is not None:
            page.save()
        key = math.nan if boot is None else boot_key(boot)
        return self._take(self._params, page.space, self._io, first, end, key, now, patient)
