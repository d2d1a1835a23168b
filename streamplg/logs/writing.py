"""Writing a table with a row for each tick of a record, as CSV or Parquet, a block at a time."""

import csv
import io
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from streamplg.logs.table import scratch_database
from streamplg.records import Array, Record

_FORMULA_STARTS = tuple("=+-@\t\r\n")
_GROUP = 2**20  # numbers in a Parquet file's group of rows


def write_table(
    path: Path | None, record: Record, names: Sequence[str], blocks: Iterable[Array]
) -> None:
    """Write the record's times, and beside them the columns `names` from consecutive blocks.

    The table is Parquet if `path` ends in .parquet, or else CSV; with no path it goes to stdout.
    NaN becomes an empty cell.
    """
    reading = record.signals.reading
    header = [" ".join(reading.time) if reading and reading.time else "tick", *names]
    with (
        scratch_database() as (database, folder),
        path.open("wb") if path else nullcontext(sys.stdout.buffer) as target,
    ):
        tables, draft = _tables(database, record, blocks), folder / "draft"
        if path and path.suffix.lower() == ".parquet":
            parts = []
            for number, table in enumerate(tables):
                parts.append(str(folder / str(number)))
                table.write_parquet(parts[-1])
            quoted = (name.replace('"', '""') for name in header)
            renamed = ", ".join(f'#{i} AS "{name}"' for i, name in enumerate(quoted, 1))
            whole = database.read_parquet(parts).project(renamed)
            whole.write_parquet(str(draft), row_group_size=max(_GROUP // len(header), 2048))
            with draft.open("rb") as source:
                shutil.copyfileobj(source, target)
        else:
            target.write(_header_line(header))
            for table in tables:
                table.write_csv(str(draft), header=False)
                target.write(draft.read_bytes())
        target.flush()


def _tables(
    database: duckdb.DuckDBPyConnection, record: Record, blocks: Iterable[Array]
) -> Iterator[duckdb.DuckDBPyRelation]:
    (times, sql), first = _times(record), 0
    for block in blocks:
        columns = {f"c{i}": column for i, column in enumerate(block.T.copy())}
        database.register("block", {"t": times[first : first + len(block)], **columns})
        yield database.sql(f"SELECT * REPLACE ({sql} AS t) FROM block")
        first += len(block)


def _times(record: Record) -> tuple[NDArray[Any], str]:
    """Return the times as the log wrote them, or else a count of ticks, and SQL that types them."""
    if record.times is None:
        return np.arange(len(record)), "t"
    seconds, style = record.times.seconds, record.times.style
    if isinstance(style, str):
        sql = {"date": "t", "utc": "t::TIMESTAMPTZ", "clock": "t::TIME"}[style]
        if record.times.doubtful_date:
            midnight, date = record.times.doubtful_date
            fraction = ".%f" * bool(np.any(seconds % 1))
            seconds, sql = seconds + midnight, f"strftime(t, '{date} %H:%M:%S{fraction}')"
        return np.rint(seconds * 1e6).astype("datetime64[us]"), sql
    # Fifteen digits leave out the rounding on the way to seconds and back.
    decimals = 14 - int(np.log10(np.abs(seconds).max() / style + 1))
    return np.round(seconds / style, max(decimals, 0)), "t"


def _header_line(header: Sequence[str]) -> bytes:
    """A spreadsheet would run a name that starts like a formula, unless an apostrophe leads it."""
    safe = ["'" * name.lstrip(" ").startswith(_FORMULA_STARTS) + name for name in header]
    # Some spreadsheets part cells at these marks, and the rest of a name could then be a formula.
    splits = any(mark in name for name in safe for mark in ";\t\r")
    line = io.StringIO()
    csv.writer(
        line, lineterminator="\n", quoting=csv.QUOTE_ALL if splits else csv.QUOTE_MINIMAL
    ).writerow(safe)
    return line.getvalue().encode("utf-8", "replace")
