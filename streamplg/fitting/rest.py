"""Logs that begin with a step: the rest before it, put back in front of each record."""

import numpy as np
from numpy.typing import ArrayLike

from streamplg.errors import FitError
from streamplg.records import Array, Record, as_floats

_LEAD = 100  # ticks of rest, at most


def with_rest(record: Record, rest: ArrayLike) -> Record:
    """Prepend ticks under the action `rest`, at the record's first level and with its noise."""
    action, l = as_floats(rest, "rest"), record.u.shape[1]
    if not l or action.shape not in ((), (1,), (l,)) or not np.isfinite(action).all():
        raise FitError(f"rest must be a number, or one for each of the log's {l} actions")
    ticks, random = min(_LEAD, len(record) // 4), np.random.default_rng(0)
    lead = np.column_stack([_at_rest(column, ticks, random) for column in record.y.T])
    signals = record.signals
    return Record(
        np.vstack([lead, record.y]),
        np.vstack([np.broadcast_to(action, (ticks, l)), record.u]),
        signals.dt,
        observations=signals.observations,
        actions=signals.actions,
    )


def _at_rest(column: Array, ticks: int, random: np.random.Generator) -> Array:
    values = column[~np.isnan(column)][: 4 * _LEAD]
    if len(values) < 4 or not ticks:
        return np.full(ticks, np.nan)
    noise = np.sqrt(np.mean(np.diff(values[1:], 2) ** 2) / 6)
    # The level is the mean of the first values: half of those before a trend shows in the noise.
    count = np.arange(1, len(values) + 1)
    means = np.cumsum(values) / count
    trend = np.cumsum((values - values[0]) * count) - (means - values[0]) * np.cumsum(count)
    shows = np.abs(trend) > 3 * noise * np.sqrt(count * (count**2 - 1) / 12)
    draws = random.standard_normal(ticks)
    flat = int(np.argmax(np.append(shows, True)))
    return np.asarray(means[max(flat // 2 - 1, 0)] + noise * (draws - draws.mean()))
