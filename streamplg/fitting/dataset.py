"""Records, checked and joined into one standardised series."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from streamplg.errors import DataError, FitError
from streamplg.fitting.moments import Moments, window_moments
from streamplg.records import Array, Record, Signals, carried_forward

_ROUNDING = 1e-13  # a channel that moves by less than this part of its size is constant
_GLITCH = 3  # a lone value this many times a channel's usual range outside it is a sensor's fault
_LONG_GAP = 20  # ticks with no observation, beyond which the data are cut instead of filled in


@dataclass(frozen=True)
class Dataset:
    """z = (the moving channels of [y; u] - mean) / scale, for all records end to end."""

    z: Array  # NaN where y is missing
    age: NDArray[np.intp]  # ticks since the start of this unbroken stretch
    moving: NDArray[np.bool_]  # which channels of [y; u] are in z
    mean: Array  # of every channel of [y; u]
    scale: Array
    signals: Signals
    direct: bool = False  # whether an action may show in its own tick's observation
    scored: NDArray[np.bool_] | None = None  # the ticks that a criterion counts, if not all

    @property
    def p(self) -> int:
        return int(self.moving[: len(self.signals.observations)].sum())

    @property
    def names(self) -> list[str]:
        """Of the columns of z."""
        return list(compress(self.signals.observations + self.signals.actions, self.moving))

    @property
    def actions(self) -> list[str]:
        return self.names[self.p :]

    @property
    def unknowns_per_state(self) -> int:
        """A state's pole and its entries in H, K and B, less one for its scale."""
        return int(self.z.shape[1]) + self.p

    def without(self, actions: Iterable[bool]) -> "Dataset":
        """Leave out the actions that are marked."""
        columns = list(compress(range(self.p, self.z.shape[1]), actions))
        moving = self.moving.copy()
        moving[np.flatnonzero(moving)[columns]] = False
        return replace(self, z=np.delete(self.z, columns, axis=1), moving=moving)

    def part(self, kept: NDArray[np.bool_]) -> "Dataset":
        """Return some of the ticks. Each run of them is a stretch."""
        ticks = np.arange(len(kept))
        begins = np.diff(kept, prepend=False) | (self.age == 0)
        age = ticks - np.maximum.accumulate(np.where(begins, ticks, 0))
        scored = None if self.scored is None else self.scored[kept]
        return replace(self, z=self.z[kept], age=age[kept], scored=scored)

    def delayed(self, delays: Sequence[int]) -> "Dataset":
        """Return the data with each action later by its delay.

        The ticks that would need actions from before the log are left out. But a step test whose
        step comes early would lose its point, so there the first action is taken to have held.
        """
        if not any(delays):
            return self
        z, ticks = self.z.copy(), np.arange(len(self.z))
        for column, delay in enumerate(delays, self.p):
            z[:, column] = self.z[ticks - np.minimum(self.age, delay), column]
        data = replace(self, z=z)
        return data if self._steps_early else data.part(self.age >= max(delays))

    @cached_property
    def _steps_early(self) -> bool:
        changes, age = np.diff(self.z[:, self.p :], axis=0) ** 2, self.age[1:]
        late = age > self.age.max() // 3
        return bool(np.any(late @ changes <= 0.2 * ((age > 0) @ changes)))

    def moments(self, z: Array, lags: int, ticks: slice = slice(0, None)) -> Moments:
        """Return the moments of z, with its gaps filled, for the windows that end in `ticks`."""
        first = max(ticks.start - lags, 0)
        used = self.age[first : ticks.stop] >= lags
        used[: ticks.start - first] = False
        return window_moments(z[first : ticks.stop], used, lags)


def as_records(records: Record | Sequence[Record]) -> list[Record]:
    found = list(records) if isinstance(records, Sequence) else [records]
    if not found or not all(isinstance(record, Record) for record in found):
        raise DataError("give a Record, such as Record(y, u), or a list of at least one")
    return found


def dataset(records: list[Record], direct: bool = False) -> Dataset:
    signals = common_signals(records)
    p, names = len(signals.observations), signals.observations + signals.actions
    unknown = np.full(len(signals.actions), np.nan)
    # One row a channel, since numpy reduces a narrow array slowly along its long axis.
    columns = np.concatenate(
        [np.vstack([record.y.T, carried_forward(record.u, unknown).T]) for record in records], 1
    ).copy(order="C")
    _drop_glitches(columns, p)
    missing = np.isnan(columns)
    for name, empty in zip(names, missing.all(axis=1), strict=True):
        if empty:
            raise FitError(f"{name} has no values")

    kept, age = _stretches(missing, p, [len(record) for record in records])
    columns = columns if kept.all() else columns.compress(kept, axis=1)
    if np.sum(~np.isnan(columns), axis=1).min() < 2:
        raise FitError("too few ticks have an observation and a known action")
    low, high = np.nanmin(columns, axis=1), np.nanmax(columns, axis=1)
    moving = high - low > _ROUNDING * np.maximum(-low, high)
    if not moving[:p].any():
        raise FitError(f"{', '.join(signals.observations)} never changes: there is nothing to fit")

    mean, span = np.nanmean(columns, axis=1), (high - low)[moving, None]
    z = (columns[moving] - mean[moving, None]) / span  # so that tiny units do not underflow
    spread = np.sqrt(np.nanmean(z**2, axis=1, keepdims=True))
    scale = np.where(mean == 0, 1.0, np.abs(mean))
    scale[moving] = (span * spread).ravel()
    return Dataset(np.ascontiguousarray((z / spread).T), age, moving, mean, scale, signals, direct)


def common_signals(records: list[Record]) -> Signals:
    first = records[0].signals
    for number, record in enumerate(records, 1):
        signals = record.signals
        if (signals.observations, signals.actions) != (first.observations, first.actions):
            raise DataError(
                f"record {number} has the columns {signals.observations} and {signals.actions}, "
                f"but the first has {first.observations} and {first.actions}"
            )
    dts = [record.dt for record in records if record.dt]
    if dts and max(dts) > 1.05 * min(dts):
        raise DataError(f"the records' ticks differ, from {min(dts):g} s to {max(dts):g} s apart")
    dt = float(np.median(dts)) if dts else None
    return Signals(first.observations, first.actions, dt, first.reading)


def _drop_glitches(columns: Array, p: int) -> None:
    """Mark lone wild observations as missing, since one would outweigh the rest of the log."""
    wild = np.zeros(columns.shape, dtype=bool)
    for i, column in enumerate(columns):
        known = np.sort(column[~np.isnan(column)])
        if len(known):
            low, high = known[[len(known) // 100, -1 - len(known) // 100]]
            if i >= p or high > low:
                margin = _GLITCH * (high - low)
                wild[i] = (column < low - margin) | (column > high + margin)
    if wild[:p].any() and not wild[p:].any():  # a rare pulse of an action may have a wild response
        around = np.pad(wild, [(0, 0), (1, 1)])
        columns[wild & ~around[:, :-2] & ~around[:, 2:]] = np.nan


def _stretches(
    missing: NDArray[np.bool_], p: int, lengths: list[int]
) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Return which ticks to keep, and the age of each kept tick in its stretch."""
    ticks = np.arange(missing.shape[1])
    observed = np.flatnonzero(~missing[:p].all(axis=0))
    silence = np.diff(observed, prepend=-1, append=len(ticks))
    # A sensor that always reports seldom has no long gaps, only its usual ones.
    long = silence > _LONG_GAP + np.median(silence)
    long[[0, -1]] = True
    kept = ~np.repeat(long, silence)[:-1]
    kept[observed] = True
    kept &= ~missing[p:].any(axis=0)  # before its first report, an action is unknown
    begins = np.diff(kept, prepend=False) & kept
    starts = np.cumsum(lengths)
    begins[starts[starts < len(ticks)]] = True
    return kept, (ticks - np.maximum.accumulate(np.where(begins, ticks, 0)))[kept]
