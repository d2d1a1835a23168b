"""How well a model forecasts measured data, judged through its filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtrc

from streamplg.errors import DataError, FitError
from streamplg.filtering import Filter, Model
from streamplg.filtering.samples import checked_horizon
from streamplg.fitting.dataset import as_records
from streamplg.fitting.replay import check_suits, replay
from streamplg.fitting.responses import Response, step_responses
from streamplg.records import Array, Record, carried_forward

Z90 = 1.6448536269514722  # a normal variable is within this many std nine times in ten
_WARM_UP = 20
_LAGS = 20
_SETTLING = 200  # ticks that a filter gets before a free run, if they are a tenth of the record
_FREE_TICKS, _FREE_VALUES = 20_000, 100_000  # the most that free runs cover, in all


class Trace(NamedTuple):
    """A stretch of a record over which the model ran free. Arrays are (ticks, p)."""

    record: Record
    first: int  # where the stretch starts, in the ticks of all the records end to end
    free: Array  # from the actions alone
    mean: Array  # forecast a whole horizon earlier; NaN at first
    std: Array


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Forecast errors. Arrays are (horizon, p): row h is h + 1 steps ahead, NaN if none counted."""

    model: Model
    rms: Array  # of the model's error, in the channel's units
    naive_rms: Array  # of repeating the last value, on the same forecasts
    coverage: Array  # the share of observations inside the 90% interval
    count: Array  # of forecasts that could be checked
    correlation: Array  # (lags, p): of each one-step error with that 1, 2, … ticks before
    whiteness: Array  # (p,): the chance that independent errors would be as correlated
    traces: list[Trace] = field(repr=False)
    _step: Callable[[], list[Response]] = field(repr=False)

    @property
    def observations(self) -> tuple[str, ...]:
        return self.model.signals.observations

    @property
    def score(self) -> float:
        """Squared error over that of repeating the last value, averaged over moving channels."""
        error, naive = (np.nansum(self.count * x**2, axis=0) for x in (self.rms, self.naive_rms))
        return float(np.mean(error[naive > 0] / naive[naive > 0])) if naive.any() else np.nan

    @cached_property
    def free_run(self) -> Array:
        """(p,): 1 − |error| / |y − its mean|, with no sight of y. It is 1 if perfect."""
        fits = np.full(len(self.observations), np.nan)
        for i in range(len(fits) if self.traces else 0):
            pairs = np.hstack([(each.record.y[:, i], each.free[:, i]) for each in self.traces])
            y, free = pairs[:, ~np.isnan(pairs[0])]
            if len(y) and np.ptp(y):
                with np.errstate(over="ignore"):  # an unstable plant runs away
                    error = np.nan_to_num(np.mean((y - free) ** 2), nan=np.inf)
                    fits[i] = 1 - np.sqrt(error) / y.std()
        return fits

    @cached_property
    def responses(self) -> list[Response]:
        """Each observation's answer to each action, but for the model's `unknown_effects`."""
        return [each for each in self._step() if each.action not in self.model.unknown_effects]


def evaluate(
    model: Model, records: Record | Sequence[Record], horizon: int = 10, *, warm_up: int = _WARM_UP
) -> Evaluation:
    """Filter each record, and compare forecasts under the recorded actions with what followed.

    The first `warm_up` ticks of each record are filtered but not scored. A trained PSIM is frozen,
    and an untrained one learns throughout.
    """
    return _evaluated(model, [(record, warm_up) for record in as_records(records)], horizon)


def short_warm_up(ticks: int) -> int:
    """Return a warm-up that leaves most of even a short record to score."""
    return min(_WARM_UP, ticks // 3)


def evaluate_fit(
    records: Record | Sequence[Record],
    train: Callable[[list[Record]], Model],
    horizon: int = 10,
) -> Evaluation:
    """Fit on the first three quarters of the ticks, and evaluate on the rest."""
    records = as_records(records)
    left = sum(map(len, records)) * 3 // 4
    seen, unseen = [], []
    for record in records:
        if left > 0:
            seen.append(record[:left])
        if left < len(record):
            unseen.append((record, max(left, short_warm_up(len(record)))))
        left -= len(record)
    try:
        model = train(seen or records)
    except FitError as error:
        raise FitError(f"with the last quarter of the data held out, {error}") from None
    return _evaluated(model, unseen, horizon)


def _evaluated(model: Model, starts: Sequence[tuple[Record, int]], horizon: int) -> Evaluation:
    """Like `evaluate`, with the first scored tick given for each record."""
    p = len(model.signals.observations)
    tally, filter = _Tally(checked_horizon(horizon, p), p), model.offline_filter()
    traces, before, room = [], 0, min(_FREE_TICKS, _FREE_VALUES // p)
    for record, start in starts:
        check_suits(model, record)
        filter.reset()
        # A free run covers the end of a record, where a learner has learned most.
        end = len(record)
        first = min(max(start, min(_SETTLING, end // 10), end - room, 1), end)
        trace = tally.add(filter, record, start, first)
        traces += [trace._replace(first=before + first)] if trace else []
        before, room = before + end, room - (end - first)
    count = tally.sums[3]
    if not count.any():
        raise DataError(
            "no forecast can be checked: no record has two observations after its warm-up of "
            f"{min(start for _, start in starts)} ticks"
        )
    error, naive, coverage = tally.sums[:3] / np.where(count > 0, count, np.nan)
    return Evaluation(
        model,
        np.sqrt(error),
        np.sqrt(naive),
        coverage,
        count,
        *tally.whiteness(),
        traces,
        partial(step_responses, filter, model.signals, [record for record, _ in starts]),
    )


class _Tally:
    """Sums over the forecasts of any number of records."""

    def __init__(self, horizon: int, p: int) -> None:
        self.horizon = horizon
        self.sums = np.zeros((4, horizon, p))  # error², naive error², inside the interval, count
        self.products = np.zeros((2, 1 + _LAGS, p))  # of one-step errors, and of their squares

    def add(self, filter: Filter, record: Record, start: int, first: int) -> Trace | None:
        """Score the ticks from `start`, and return a free run over those from `first`."""
        horizon, (end, p) = self.horizon, record.y.shape
        self._last, self._recent = np.full((1, p), np.nan), np.zeros((_LAGS, p))
        for ticks, run in replay(filter, record, horizon, range(first)):
            self._score(record, start, ticks, run.mean, run.std)
        if first == end:
            return None
        plan = record.u[first:] if record.u.shape[1] else None
        free, ahead = filter.forecast(end - first, plan).mean, [np.full((2, horizon, p), np.nan)]
        for ticks, run in replay(filter, record, horizon, range(first, end)):
            self._score(record, start, ticks, run.mean, run.std)
            ahead.append(np.stack([run.mean[:, -1], run.std[:, -1]]))
        return Trace(record[first:], first, free, *np.hstack(ahead)[:, : end - first])

    def _score(self, record: Record, start: int, ticks: slice, mean: Array, std: Array) -> None:
        self._last = last = carried_forward(record.y[ticks], self._last[-1])
        if ticks.stop <= start:
            return
        rows, horizon = slice(max(start - ticks.start, 0), None), self.horizon
        later = record.y[ticks.start + 1 : ticks.stop + horizon]
        later = np.pad(
            later, [(0, len(mean) + horizon - 1 - len(later)), (0, 0)], constant_values=np.nan
        )
        future, std = sliding_window_view(later, horizon, axis=0).swapaxes(1, 2)[rows], std[rows]
        naive, error = future - last[rows, None], future - mean[rows]
        known = ~np.isnan(naive)
        if not known.all():
            naive, error = np.where(known, naive, 0.0), np.where(known, error, 0.0)
        inside = known & (np.abs(error) <= Z90 * std)
        self.sums[:2] += [np.einsum("thp,thp->hp", each, each) for each in (error, naive)]
        self.sums[2:] += [each.sum(axis=0, dtype=np.int32) for each in (inside, known)]
        error, std = error[:, 0], std[:, 0]
        usable = (std > 0) & (np.abs(error) < 1e50 * std)
        self._correlate(np.divide(error, std, np.zeros_like(error), where=usable))

    def _correlate(self, errors: Array) -> None:
        series = np.vstack([self._recent, errors])
        self._recent = series[-_LAGS:]
        for sums, values in zip(self.products, (series.T.copy(), series.T**2), strict=True):
            windows = sliding_window_view(values, len(errors), axis=1)
            sums += np.einsum("pkt,pt->kp", windows[:, ::-1], values[:, _LAGS:])

    def whiteness(self) -> tuple[Array, Array]:
        """Return the errors' autocorrelation, and the p-value of a portmanteau test.

        Each lag is weighed by its own products, so gaps and a changing variance do not count
        against a model (Lobato, Nankervis and Savin's form of the Box–Pierce test).
        """
        sums, squares = self.products
        paired = squares[1:] > 0
        statistic = np.sum(sums[1:] ** 2 / np.where(paired, squares[1:], np.inf), axis=0)
        chance = np.where(paired.any(axis=0), chdtrc(paired.sum(axis=0), statistic), np.nan)
        return sums[1:] / np.where(sums[0] > 0, sums[0], np.nan), chance
