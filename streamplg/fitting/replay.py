"""Running any model over a record, in bounded memory."""

from collections.abc import Iterator

import numpy as np

from streamplg.errors import DataError
from streamplg.filtering import Filter, Model, Run
from streamplg.records import Record

_CHUNK = 2**18  # forecasts held at a time


def check_suits(model: Model, record: Record) -> None:
    p, l = len(model.signals.observations), len(model.signals.actions)
    if (record.y.shape[1], record.u.shape[1]) != (p, l):
        raise DataError(
            f"the model takes {p} observations and {l} actions, but the record has "
            f"{record.y.shape[1]} and {record.u.shape[1]}"
        )
    own, given = (each.observations + each.actions for each in (model.signals, record.signals))
    if own != given and sorted(own) == sorted(given):
        raise DataError(f"the model takes the columns in the order {own}, not {given}")
    if model.dt and record.dt and not np.isclose(model.dt, record.dt, rtol=0.05, atol=0):
        raise DataError(
            f"the model's ticks are {model.dt:g} s apart, but the record's are {record.dt:g} s"
        )


def replay(
    filter: Filter, record: Record, horizon: int, ticks: range | None = None
) -> Iterator[tuple[slice, Run]]:
    """Yield each chunk of the ticks with its part of what one `run` of the record would give.

    The filter is left just after the last of the ticks.
    """
    y, u, ticks = record.y, record.u, range(len(record)) if ticks is None else ticks
    # Each chunk forecasts from `horizon` ticks in vain, so a far horizon is worth more memory.
    each = horizon * y.shape[1]
    size = max(_CHUNK // each, min(8 * horizon, 8 * _CHUNK // each), horizon)
    for first in ticks[::size]:
        before, end = filter.snapshot(), min(first + size, ticks.stop)
        # A chunk's last forecasts need later actions, so the run goes on past the chunk's end.
        beyond = end + horizon if u.shape[1] else end
        run, kept = filter.run(y[first:beyond], u[first:beyond], horizon), end - first
        if len(run.score) > kept:
            filter.restore(before)
            filter.run(y[first:end], u[first:end])
        yield slice(first, end), Run(run.mean[:kept], run.std[:kept], run.score[:kept])
