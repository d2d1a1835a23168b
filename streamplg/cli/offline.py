"""`forecast` and `smooth`: from a log to a table, with no sockets."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import streamplg as sp
from streamplg.cli.files import LogPath, ModelPath, TablePath, check_outputs
from streamplg.cli.log_options import LogOptions, reads_logs
from streamplg.errors import DataError, ModelError

if TYPE_CHECKING:
    from streamplg.records import Array

_MOST_COLUMNS = 16_384  # as in a spreadsheet
_BLOCK = 2**19  # numbers written at a time


@reads_logs
def forecast(
    log: LogOptions,
    path: LogPath,
    model: ModelPath,
    output: TablePath = None,
    horizon: Annotated[int, Option(min=1, help="Steps ahead to forecast.")] = 10,
) -> None:
    """Write each tick of a log with its anomaly score and the forecasts made from it."""
    import numpy as np

    from streamplg.fitting.replay import replay
    from streamplg.logs import write_table

    loaded, record = _inputs(log, path, model, output)
    signals = record.signals
    if (count := 2 * horizon * record.y.shape[1]) > _MOST_COLUMNS:
        raise DataError(
            f"the forecasts would take {count:,} columns, and the limit is {_MOST_COLUMNS:,}; "
            "shorten --horizon"
        )
    names = [*signals.observations, *signals.actions, "score"] + [
        f"{name}_{part}_{h + 1}"
        for name in signals.observations
        for part in ("mean", "std")
        for h in range(horizon)
    ]

    def blocks() -> "Iterator[Array]":
        for ticks, run in replay(loaded.offline_filter(), record, horizon):
            y = record.y[ticks]
            score = np.where(np.isnan(y).all(axis=1), np.nan, run.score)
            forecasts = np.hstack([run.mean, run.std]).swapaxes(1, 2).reshape(len(y), -1)
            yield np.column_stack([y, record.u[ticks], score, forecasts])

    write_table(output, record, names, blocks())


@reads_logs
def smooth(
    log: LogOptions,
    path: LogPath,
    model: ModelPath,
    output: TablePath = None,
) -> None:
    """Write a log with its gaps filled, and beside it each observation with its noise removed."""
    import numpy as np

    from streamplg.logs import write_table

    loaded, record = _inputs(log, path, model, output)
    if not isinstance(loaded, sp.CPLG):
        raise ModelError(f"smoothing needs a cPLG, and {model} holds a {loaded.kind.upper()}")
    signals, missing = record.signals, np.isnan(record.y)
    estimate = loaded.smooth(record, states=False)
    names = [*signals.observations, *signals.actions]
    names += [
        f"{name}_{part}" for part in ("smooth", "std", "filled") for name in signals.observations
    ]
    filled = loaded.fill(record).y
    columns = filled, record.u, estimate.observation, estimate.observation_std, missing
    size = _BLOCK // len(names) + 1
    starts = range(0, len(record), size)
    write_table(
        output, record, names, (np.hstack([x[i : i + size] for x in columns]) for i in starts)
    )


def _inputs(
    log: LogOptions, path: Path, model: Path, output: Path | None
) -> "tuple[sp.Model, sp.Record]":
    from streamplg.fitting.replay import check_suits

    check_outputs([output], [path, model])
    loaded = sp.load(model)
    record = log.read(path, loaded.signals)
    check_suits(loaded, record)
    return loaded, record
