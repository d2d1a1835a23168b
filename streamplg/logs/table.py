"""A log file as a DuckDB table.

DuckDB sees only a private copy of the file and columns called c0, c1, …, and values reach it as
parameters. So no path is taken for a URL or a pattern, and no name for SQL.
"""

import itertools
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from streamplg.errors import DataError
from streamplg.logs.layout import COMMENT, find_layout, rows
from streamplg.logs.spelling import is_value
from streamplg.records import Reading

_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|average|avg|mean|median|std(ev)?|count|(min|max)(imum)?):?",
    re.IGNORECASE,
)


class Table(ABC):
    """The rows of a log."""

    names: list[str]
    units: list[str]
    decimal_commas = False

    def __init__(self, database: duckdb.DuckDBPyConnection, copy: Path) -> None:
        self.database = database
        self.copy = copy

    @abstractmethod
    def load(self, columns: Sequence[int]) -> None:
        """Put the chosen columns in the SQL table `log`."""

    @cached_property
    def empty(self) -> NDArray[np.bool_]:
        """Which rows have nothing in any column."""
        return self.select("empty")

    def place(self, row: int) -> str:
        """Say where a row is, as the user would look for it."""
        return f"row {row + 1}"

    def select(self, expression: str, **parameters: object) -> NDArray[Any]:
        """Evaluate an expression on every row."""
        query = f"SELECT {expression} AS result FROM log"
        return np.asarray(self.database.execute(query, parameters).fetchnumpy()["result"])

    def kind(self, column: int) -> str:
        """Return a column's SQL type."""
        return str(self.database.execute(f"SELECT c{column} FROM log LIMIT 0").description[0][1])

    def cell(self, row: int, columns: Sequence[int]) -> str:
        """Return what a row holds in some columns, as text."""
        query = f"SELECT {as_text(columns)} FROM log WHERE rowid = ?"
        return str(self.database.execute(query, [int(row)]).fetchall()[0][0])

    def fault(self, row: int, columns: Sequence[int], problem: str) -> DataError:
        """Make the error for one cell."""
        name = " and ".join(repr(self.names[column] or column + 1) for column in columns)
        value = self.cell(row, columns)[:60]
        return DataError(f"{self.place(int(row))}, column {name}: {value!r} {problem}")


def as_text(columns: Sequence[int]) -> str:
    """Return SQL for the text of some columns, joined by a space."""
    return " || ' ' || ".join(f"trim(coalesce(c{column}::VARCHAR, ''))" for column in columns)


class ParquetTable(Table):
    def __init__(self, database: duckdb.DuckDBPyConnection, copy: Path, content: bytes) -> None:
        super().__init__(database, copy)
        copy.write_bytes(content)
        # The schema has the true names; a query would rename one of "t" and "T".
        query = "SELECT name, coalesce(num_children, 0) FROM parquet_schema(?)"
        self.names, nested = [], 0
        for name, children in database.execute(query, [str(copy)]).fetchall()[1:]:
            self.names += [] if nested else [name]
            nested = max(nested - 1, 0) + children
        self.units = [""] * len(self.names)

    def load(self, columns: Sequence[int]) -> None:
        chosen = ", ".join(f"#{column + 1} AS c{column}" for column in columns)
        self.database.execute(
            f"CREATE TABLE log AS SELECT {chosen}, false AS empty "
            "FROM read_parquet(?, hive_partitioning = false)",
            [str(self.copy)],
        )


class TextTable(Table):
    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        copy: Path,
        text: str,
        wanted: Sequence[str],
        decimal: str | None,
    ) -> None:
        super().__init__(database, copy)
        if "\r" in text:  # "\r\r\n" is what Python's csv module leaves on Windows
            text = text.replace("\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        text = text.rstrip("\0\x1a")
        finished = text.endswith("\n")
        text += "" if finished else "\n"
        layout = find_layout(text, wanted, decimal)
        self.separator, self.names, self.units, self.first_line, self.decimal_commas = layout
        # Lines are emptied rather than removed, so that the others keep their numbers.
        body = "\n" + text.split("\n", self.first_line - 1)[-1]
        body = re.sub(rf"\n(?:[ \t]+|{COMMENT}.*)(?=\n)", self._emptied, body)
        if self.separator == " ":
            body = body.replace("\t", " ")
            while "  " in body:
                body = body.replace("  ", " ")
            body = body.replace("\n ", "\n").replace(" \n", "\n")
        self.body = body[1 : self._end_of_data(body, finished) + 1]
        copy.write_bytes(self.body.encode())

    def _emptied(self, line: re.Match[str]) -> str:
        is_row = self.separator == "\t" and line[0][1:] == "\t" * (len(self.names) - 1)
        return line[0] if is_row else "\n"

    def _end_of_data(self, body: str, finished: bool) -> int:
        """Find the last line end before any totals, closing words or half-written row."""
        end = len(body) - 1
        while (start := body.rfind("\n", 0, end)) > 0:
            _, cells = next(rows(body[start + 1 : end + 1], self.separator), (0, [""]))
            short = len(cells) < len(self.names)
            closing = short and not (finished and any(map(is_value, cells)))
            label = next(filter(None, cells), "")
            # A label that an earlier row also has is a value of its column.
            summary = SUMMARY.fullmatch(label) and body.rfind(label, 0, start) < 0
            if any(cells) and not summary and (not closing or body.count('"', start, end) % 2):
                break
            end, finished = start, True
        return end

    def load(self, columns: Sequence[int]) -> None:
        fields = [f"c{column}" for column in range(len(self.names))]
        empty = " AND ".join(f"coalesce(trim({field}), '') = ''" for field in fields)
        lone = self.body.find("\n\n") if len(fields) == 1 else -1
        if lone >= 0:
            line = self.first_line + self.body.count("\n", 0, lone) + 1
            raise DataError(
                f"line {line} is empty, which in a lone column may be a missing value; "
                "write NaN there, or remove it"
            )
        try:
            self.database.execute(
                f"CREATE TABLE log AS SELECT {', '.join(fields[i] for i in columns)}, "
                f"CASE WHEN c0 >= '!' THEN false ELSE {empty} END AS empty "
                "FROM read_csv($path, columns = $fields, sep = $separator, quote = '\"', "
                "escape = '\"', header = false, auto_detect = false, hive_partitioning = false)",
                {
                    "path": str(self.copy),
                    "fields": dict.fromkeys(fields, "VARCHAR"),
                    "separator": self.separator,
                },
            )
        except duckdb.InvalidInputException as error:
            raise self._misfit(str(error)) from None

    def _misfit(self, complaint: str) -> DataError:
        width = len(self.names)
        for line, cells in rows(self.body, self.separator, self.first_line):
            if len(cells) < width or any(cells[width:]):
                shown = self.separator.join(cells)[:60]
                return DataError(
                    f"line {line} has {len(cells)} fields where the table has {width}: {shown!r}"
                )
        where = re.search(r"Line: (\d+)", complaint)
        line = self.first_line + (int(where[1]) - 1 if where else 0)
        return DataError(f"a quote is out of place or never closed, at or after line {line}")

    def place(self, row: int) -> str:
        all_rows = rows(self.body, self.separator, self.first_line)
        found = next(itertools.islice(all_rows, row, None), None)
        return f"line {found.line}" if found else super().place(row)


@contextmanager
def scratch_database() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """Yield a database that fetches nothing, and a temporary folder for its files."""
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={**_OFFLINE, "temp_directory": folder}) as database,
    ):
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield database, Path(folder)


def open_table(
    database: duckdb.DuckDBPyConnection,
    copy: Path,
    content: bytes,
    wanted: Sequence[str],
    reading: Reading,
) -> Table:
    """Open a Parquet or text file, whatever its extension."""
    if content.startswith(b"PAR1") and b"\0" in content:
        if not content.endswith(b"PAR1"):
            raise DataError("a damaged Parquet file: its end is missing")
        return ParquetTable(database, copy, content)
    # A byte that does not decode matters only in a chosen cell, which then says so.
    text = content.decode(reading.encoding, "replace").removeprefix("\ufeff")
    return TextTable(database, copy, text, wanted, reading.decimal)
