"""From the cells of a column to numbers."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from streamplg.logs import spelling
from streamplg.logs.table import Table
from streamplg.records import LARGEST, Array

# Infinity is refused in any case, so it also marks a cell that is no number.
_UNREAD = "'inf'::DOUBLE"
# What loggers write for no reading. An action could well be set to one of the small ones.
_SMALL_SENTINELS = (-99, -99.9, -99.99, -127, -200)
_SENTINELS = (-999, -999.9, -999.99, -9999, -99999, -32767, -32768, 9999, 99999, 32767, 65535)
_LEVELS = 20  # fewer distinct readings could be a switch's states


def read_numbers(
    table: Table, column: int, decimal: str | None, missing: Sequence[str] = ()
) -> Array:
    """Return a column as floats, with NaN for missing values."""
    words = [sentinel.strip().lower() for sentinel in missing]
    if table.kind(column) == "VARCHAR":
        values = _parse(table, column, decimal, [*spelling.MISSING, *words])
    else:
        cell = f"c{column}"
        values = table.select(
            f"if({cell} IS NULL, 'nan'::DOUBLE, coalesce(try_cast({cell} AS DOUBLE), {_UNREAD}))"
        )
    for word in words:
        with suppress(ValueError), np.errstate(over="ignore"):
            sentinel = float(word.replace(",", "."))
            if table.kind(column) == "FLOAT":
                sentinel = float(np.float32(sentinel))
            if np.isfinite(sentinel) or table.kind(column) != "VARCHAR":
                values = np.where(values == sentinel, np.nan, values)
    for row in np.flatnonzero(np.abs(values) > LARGEST)[:1]:
        raise table.fault(
            row, [column], "is not a usable number; if it means no reading, list it in missing"
        )
    return values


def usual_sentinels(values: Array, action: bool) -> list[float]:
    """Return the usual sentinels that recur in a column, with no reading even half as far out."""
    listed = np.isin(values, _SENTINELS if action else _SENTINELS + _SMALL_SENTINELS)
    found, counts = np.unique(values[listed], return_counts=True)
    if not len(found) or len(readings := np.unique(values[~listed & ~np.isnan(values)])) < _LEVELS:
        return []
    return [float(each) for each in found[counts > 1] if np.max(readings / each) < 0.5]


def _parse(table: Table, column: int, decimal: str | None, missing: list[str]) -> Array:
    """Read a column with the decimal mark that fits all of it."""
    if decimal:
        return _with_mark(table, column, decimal, missing)
    if not table.select(f"coalesce(bool_or(contains(c{column}, ',')), false)")[0]:
        point = _with_mark(table, column, ".", missing)
        if not table.decimal_commas:
            return point
        comma = _with_mark(table, column, ",", missing)
    else:
        comma = _with_mark(table, column, ",", missing)
        if table.decimal_commas and not np.isinf(comma).any() and not _may_be_thousands(comma):
            return comma
        point = _with_mark(table, column, ".", missing)
    if np.isinf(point).any() or np.isinf(comma).any():
        return min(point, comma, key=lambda values: np.isinf(values).sum())
    for row in np.flatnonzero(np.abs(point - comma) > 0)[:1]:
        problem = f"may be {point[row]:g} or {comma[row]:g}; set decimal to '.' or ','"
        raise table.fault(row, [column], problem)
    return point


def _may_be_thousands(values: Array) -> bool:
    """Whether the whole numbers dwarf the others, as when "955" stands beside "1,360"."""
    sizes = np.abs(values)
    return bool(sizes[sizes % 1 == 0].max(initial=0) > 10 * sizes[sizes % 1 > 0].max(initial=0) > 0)


def _with_mark(table: Table, column: int, mark: str, missing: list[str]) -> Array:
    cell = f"c{column}"
    other, pattern = (",", spelling.POINT_NUMBER) if mark == "." else (".", spelling.COMMA_NUMBER)
    pointed = cell if mark == "." else f"replace({cell}, ',', '.')"
    tidy = f"lower(trim(translate({cell}, $typographic, $plain)))"
    bare = f"replace(translate({tidy}, '{other}'' ', ''), ',', '.')"
    # Only cells that fail the plain cast pay for the rest. The cast alone would take "1_0".
    return table.select(
        f"""coalesce(
            CASE WHEN NOT (contains({cell}, '{other}') OR contains({cell}, '_') OR $words_cast
                           AND list_contains($missing, lower(trim({cell}))))
                 THEN try_cast({pointed} AS DOUBLE) END,
            CASE WHEN {cell} IS NULL OR list_contains($missing, {tidy}) THEN 'nan'::DOUBLE
                 WHEN regexp_full_match({tidy}, $pattern) THEN try_cast({bare} AS DOUBLE)
                 ELSE list_extract($states, list_position($switches, {tidy})) END,
            {_UNREAD})""",
        typographic=spelling.TYPOGRAPHIC,
        plain=spelling.PLAIN,
        missing=missing,
        words_cast=any("inf" in word for word in missing),
        pattern=pattern,
        switches=list(spelling.SWITCHES),
        states=list(spelling.SWITCHES.values()),
    )
