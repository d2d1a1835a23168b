"""How well a model forecasts measured data."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np

from streamplg.errors import DataError, FitError
from streamplg.filtering import Filter, Model
from streamplg.filtering.samples import checked_horizon
from streamplg.fitting.dataset import as_records, carried_forward
from streamplg.records import Array, Record

_Z90 = 1.6448536269514722  # a normal variable is within this many std nine times in ten
_CHUNK = 2**17  # forecasts held at a time
WARM_UP = 20


class Evaluation(msgspec.Struct, frozen=True, eq=False):
    """Forecast errors. Arrays are (horizon, p): row h is h + 1 steps ahead, NaN if none counted."""

    observations: tuple[str, ...]
    rms: Array  # of the model's error, in the channel's units
    naive_rms: Array  # of repeating the last value, on the same forecasts
    coverage: Array  # the share of observations inside the 90% interval
    count: Array  # of forecasts that could be checked

    @property
    def score(self) -> float:
        """Squared error over that of repeating the last value, averaged over moving channels."""
        error, naive = (np.nansum(self.count * x**2, axis=0) for x in (self.rms, self.naive_rms))
        return float(np.mean(error[naive > 0] / naive[naive > 0])) if naive.any() else np.nan


def evaluate(
    model: Model, records: Record | Sequence[Record], horizon: int = 10, *, warm_up: int = WARM_UP
) -> Evaluation:
    """Filter each record, and compare forecasts under the recorded actions with what followed.

    The first `warm_up` ticks of each record are filtered but not scored.
    """
    return evaluate_from(model, [(record, warm_up) for record in as_records(records)], horizon)


def evaluate_fit(
    records: Record | Sequence[Record],
    train: Callable[[list[Record]], Model],
    horizon: int = 10,
) -> Evaluation:
    """Fit on the first three quarters of the ticks, and evaluate on the rest.

    Nothing about that model, not even its order, is taken from the ticks that judge it.
    """
    records = as_records(records)
    left = sum(map(len, records)) * 3 // 4
    seen, unseen = [], []
    for record in records:
        if left > 0:
            seen.append(record[:left])
        if left < len(record):
            unseen.append((record, max(left, min(WARM_UP, len(record) // 3))))
        left -= len(record)
    try:
        model = train(seen or records)
    except FitError as error:
        raise FitError(f"with the last quarter of the data held out, {error}") from None
    return evaluate_from(model, unseen, horizon)


def evaluate_from(model: Model, starts: Sequence[tuple[Record, int]], horizon: int) -> Evaluation:
    """Like `evaluate`, with the first scored tick given for each record."""
    p, l = len(model.signals.observations), len(model.signals.actions)
    sums = np.zeros((4, checked_horizon(horizon, p), p))
    filter = model.filter()
    for record, start in starts:
        if (record.y.shape[1], record.u.shape[1]) != (p, l):
            raise DataError(
                f"the model takes {p} observations and {l} actions, but the record has "
                f"{record.y.shape[1]} and {record.u.shape[1]}"
            )
        if model.dt and record.dt and not np.isclose(model.dt, record.dt, rtol=0.05, atol=0):
            raise DataError(
                f"the model's ticks are {model.dt:g} s apart, but the record's are {record.dt:g} s"
            )
        last = np.full((1, p), np.nan)
        for first, mean, std in _forecasts(filter, record, horizon):
            last = carried_forward(record.y[first : first + len(mean)], last[-1])
            for h in range(min(horizon, len(record) - first - 1)):
                future = record.y[first + 1 + h : first + 1 + h + len(mean)]
                rows = slice(max(start - first, 0), len(future))
                naive, error = future[rows] - last[rows], future[rows] - mean[rows, h]
                known = ~np.isnan(naive)
                terms = error**2, naive**2, np.abs(error) <= _Z90 * std[rows, h], known
                sums[:, h] += [np.sum(term, axis=0, where=known) for term in terms]
        filter.reset()
    count = sums[3]
    if not count.any():
        raise DataError(
            "no forecast can be checked: no record has two observations after its warm-up of "
            f"{min(start for _, start in starts)} ticks"
        )
    error, naive, coverage = sums[:3] / np.where(count > 0, count, np.nan)
    return Evaluation(model.signals.observations, np.sqrt(error), np.sqrt(naive), coverage, count)


def _forecasts(filter: Filter, record: Record, horizon: int) -> Iterator[tuple[int, Array, Array]]:
    """Yield the first tick, means and stds of each chunk, as one `run` would give them."""
    y, u = record.y, record.u
    size = max(_CHUNK // (horizon * y.shape[1]), 4 * horizon)
    for first in range(0, len(y), size):
        before, end = filter.snapshot(), first + size
        # A chunk's last forecasts need later actions, so the run goes on past the chunk's end.
        run = filter.run(y[first : end + horizon], u[first : end + horizon], horizon)
        yield first, run.mean[:size], run.std[:size]
        if end < len(y):
            filter.restore(before)
            filter.run(y[first:end], u[first:end])
