"""From a log file to a record."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from msgspec.structs import replace

from streamplg.errors import DataError
from streamplg.logs.columns import Column, find
from streamplg.logs.grid import place_on_grid
from streamplg.logs.numbers import read_numbers, usual_sentinels
from streamplg.logs.table import SUMMARY, Table, TextTable, open_table, scratch_database
from streamplg.logs.times import check_time_format, read_times
from streamplg.records import Array, Reading, Record, Signals, carried_forward

CLOCK_NAME = re.compile(r"time|date|^(t|index|tick|sample|step)$", re.IGNORECASE)


def read_log(
    path: str | os.PathLike[str],
    observations: Column | Sequence[Column],
    actions: Column | Sequence[Column] | None = None,
    time: Column | Sequence[Column] | None = None,
    *,
    dt: float | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    encoding: str = "utf-8",
) -> Record:
    """Read a delimited text file or a Parquet file into a record.

    A column is a name, in any letter case, or a position counted from 1. `time` is one column, or
    a date and a time; with it, gaps become ticks at which `y` is NaN and the action holds.
    Without it, each row is one tick.

    Args:
        dt: seconds between ticks, if `time` is absent or its steps are uneven.
        missing: numbers or words that stand for no reading, such as -200. If none is given,
            the usual sentinels of loggers are looked for, with a warning for each.
        decimal: "." or ",", where a value such as 1,234 leaves doubt.
        time_format: a strptime pattern, or the unit of a numeric time: ns, us, ms, s, min, h, d.
        encoding: that of a text file.

    Raises:
        DataError: the file cannot be read, or can be read in more than one way.
    """
    groups = [_listed(columns) for columns in (observations, actions, time)]
    if not groups[0]:
        raise DataError("name at least one column in observations")
    if len(groups[2]) > 2:
        raise DataError("time takes one column, or a date column and a time column")
    sentinels = tuple(map(str, _listed(missing)))
    reading = Reading((), Signals.of(1, 0, dt).dt, sentinels, decimal, time_format, encoding)
    _check(reading)
    wanted = [name for group in groups for name in group if isinstance(name, str)]
    try:
        with scratch_database() as (database, folder):
            table = open_table(database, folder / "log", Path(path).read_bytes(), wanted, reading)
            return _read(table, groups, reading)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    except (DataError, duckdb.Error) as error:
        raise DataError(f"{path}: {str(error).splitlines()[0]}") from None


def _listed(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def _check(reading: Reading) -> None:
    if reading.decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {reading.decimal!r}")
    check_time_format(reading.time_format)
    try:
        b" ".decode(reading.encoding, "replace")
    except LookupError:
        raise DataError(f"no encoding is called {reading.encoding!r}") from None


def _refuse_labels(table: Table) -> None:
    """Totals, units and rows behind `#` pass for readings, but for their unread first cell."""
    pattern = rf"(?i)\s*(#\d.*|{SUMMARY.pattern}|m?s|sec|min|h)\s*"
    label = table.select("coalesce(regexp_full_match(c0, $pattern), false)", pattern=pattern)
    if label.any() and table.select("coalesce(regexp_matches(c0, '^ *[0-9]'), false)").mean() > 0.5:
        raise table.fault(int(label.argmax()), [0], "labels a row that is no reading; remove it")


def _drop_sentinels(column: Array, name: str, action: bool) -> None:
    for sentinel in usual_sentinels(column, action):
        column[column == sentinel] = np.nan
        warnings.warn(
            f"{sentinel:g} in column {name!r} is taken for no reading; "
            "list it in missing, or if it is a reading, list nan in missing",
            stacklevel=4,
        )


def _read(table: Table, groups: list[list[Column]], reading: Reading) -> Record:
    y, u, time = ([find(column, table.names) for column in group] for group in groups)
    signals, clock = [index for index, _ in y + u], [index for index, _ in time]
    for position, (index, name) in enumerate(y + u):
        if index in signals[:position]:
            raise DataError(f"column {name!r} is chosen twice")
    labelled = not clock and 0 not in signals and isinstance(table, TextTable)
    table.load(sorted({*signals, *clock, *[0] * labelled}))
    empty = table.empty
    if empty.all():
        raise DataError("no rows")
    if labelled:
        _refuse_labels(table)
    values = np.column_stack(
        [read_numbers(table, index, reading.decimal, reading.missing) for index in signals]
    )
    for position, ((_, name), column) in enumerate(zip(y + u, values.T, strict=True)):
        if np.isnan(column).all():
            raise DataError(f"column {name!r} has no values")
        if not reading.missing:
            _drop_sentinels(column, name, action=position >= len(y))
    rows, dt, times = np.flatnonzero(~empty), reading.dt, None
    if clock:
        origin, times = read_times(table, clock, reading.time_format, reading.decimal)
        seconds, values, dt = place_on_grid(
            times.seconds[rows],
            values[rows],
            dt,
            lambda row, why: table.fault(rows[row], clock, why),
        )
        times = replace(times, seconds=origin + seconds)
    elif any(map(CLOCK_NAME.search, table.names)):  # a real tick would have its time
        values = values[rows]
    elif empty.any() and len(table.names) > 1 and "" not in reading.missing:
        raise DataError(
            f"{table.place(int(empty.argmax()))} has only empty cells; if it is a tick with no "
            "readings, list '' in missing, or else remove it or set time"
        )
    observations, actions, time_names = (tuple(name for _, name in each) for each in (y, u, time))
    record = Record(
        values[:, : len(y)], carried_forward(values[:, len(y) :], np.full(len(u), np.nan))
    )
    record.signals = Signals(
        observations, actions, dt and float(dt), replace(reading, time=time_names)
    )
    record.times = times
    return record
