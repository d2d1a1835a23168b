"""Where the table is in a text file: its separator, header and first row.

DuckDB's own detection passes over rows that do not fit its guess, without a word. So the layout
is settled here, from the first lines, and DuckDB then holds every row to it.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamplg.errors import DataError
from streamplg.logs.columns import matches
from streamplg.logs.spelling import has_decimal_comma, is_value, is_word

SEPARATORS = ",\t;| "
HEAD_ROWS = 300
TYPICAL_ROWS = 20
COMMENT = "# "


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    names: list[str]  # one for each field of a row; empty where the file gives none
    units: list[str]
    first_line: int
    decimal_commas: bool


def rows(text: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    """Yield the rows that are not blank lines, each with the line on which it starts."""
    lines = (match[0] for match in re.finditer(r".*\n", text))
    if separator == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            if cells:
                yield Row(line, [cell.strip() for cell in cells])
            line = first_line + reader.line_num
    except csv.Error:
        return  # a quote that never closes; DuckDB reports it


def find_layout(text: str, wanted: Sequence[str], decimal: str | None) -> Layout:
    """Choose the separator that shows the `wanted` names and leaves most digits in values."""
    # In a tie, as for the lone column "20,5", the first wins.
    separators = sorted(SEPARATORS, key=lambda separator: separator == decimal == ",")
    scored = [found for mark in separators if (found := _try_separator(text, mark, wanted))]
    if not scored and "\0" in text:
        raise DataError(
            "not UTF-8 text or Parquet; save it as CSV, or set encoding, such as utf-16"
        )
    if not scored:
        raise DataError(f"no rows of numbers among the first {HEAD_ROWS}")
    layout = max(scored, key=lambda found: found[0])[1]
    head = rows(text, layout.separator)
    above = list(itertools.takewhile(lambda row: row.line < layout.first_line, head))
    if layout.separator == "," and not any(layout.names):
        _refuse_split_numbers(above, layout)
    for heading, row in itertools.pairwise(above):
        if all(map(is_value, row.cells)) and any(matches(name, heading.cells) for name in wanted):
            raise DataError(
                f"tables start at lines {row.line} and {layout.first_line}; split the log there"
            )
    return layout


def _refuse_split_numbers(above: list[Row], layout: Layout) -> None:
    """Commas that both part fields and mark decimals show as a header that is too short."""
    for line, cells in above[-1:]:
        if 1 < len(cells) < len(layout.names) and all(map(is_word, cells)):
            raise DataError(
                f"line {line} has {len(cells)} names but the rows have {len(layout.names)} fields; "
                "name every column, and quote any numbers with decimal commas"
            )


def _try_separator(
    text: str, separator: str, wanted: Sequence[str]
) -> tuple[tuple[int, int, bool], Layout] | None:
    head = [row for row in itertools.islice(rows(text, separator), HEAD_ROWS) if any(row.cells)]
    valued = (row.cells for row in reversed(head) if any(map(is_value, row.cells)))
    typical = list(itertools.islice(valued, TYPICAL_ROWS))
    if not typical:
        return None
    # Rows of details above a short table can outnumber its own, but hold fewer values.
    weights = Counter[int]()
    for row in typical:
        weights[len(row)] += sum(map(is_value, row)) ** 2
    width = weights.most_common(1)[0][0]
    typical = [cells for cells in typical if len(cells) == width]
    numeric = [
        index
        for index, column in enumerate(zip(*typical, strict=True))
        if sum(map(is_value, column)) > sum(map(is_word, column))
    ]

    def is_data(cells: list[str]) -> bool:
        readings = [cells[index] for index in numeric] if len(cells) == width else []
        return 2 * sum(map(is_value, readings)) > len(numeric) and not any(map(is_word, readings))

    def is_unnamed_data(cells: list[str]) -> bool:
        return not is_word(cells[0]) or (len(cells) == width and 0 not in numeric)

    clean = next((i for i, row in enumerate(head) if is_data(row.cells)), len(head) - 1)
    if _is_numbering(head[0].cells):
        clean = max(clean, 1)
    used = max(index + 1 for cells in typical for index, cell in enumerate(cells) if cell)
    headings = [_as_names(row.cells, separator, used, width) for row in head[:clean]]
    header = _choose_header(headings, numeric, wanted)
    if header is None:
        names = [""] * width
        start = clean
        while start and is_unnamed_data(head[start - 1].cells):
            start -= 1
    else:
        names = headings[header]
        start = next((i for i in range(header + 1, clean) if _has_readings(head[i].cells)), clean)
    if start >= len(head):
        return None
    between = headings[header + 1 : start] if header is not None else []
    units = next(filter(None, between), [""] * width)
    cells = [cell for row in typical for cell in row]
    score = (
        sum(bool(matches(name, names)) for name in wanted),
        sum(sum(map(str.isdigit, cell)) for cell in cells if is_value(cell)),
        header is not None and separator != " ",  # split at spaces, any title looks like a header
    )
    commas = any(map(has_decimal_comma, cells))
    return score, Layout(separator, names, units, head[start].line, commas)


def _has_readings(cells: list[str]) -> bool:
    """Whether a row under the header is data, however faulty, rather than units or a rule."""
    if cells[0].startswith(COMMENT) or not "".join(cells).strip("-="):
        return False
    return any(map(is_value, cells)) or not any(map(is_word, cells))


def _as_names(cells: list[str], separator: str, used: int, width: int) -> list[str]:
    """Return a row as `width` names, or none if they would not line up with the values."""
    names = [re.sub(r"^(#|% |//)\s*", "", cells[0] + " ").strip(), *cells[1:]]
    if separator == " ":  # "# Time (s)  Level (m)" is two names
        names = re.split(r" (?![(\[])", " ".join(names).strip()) if len(names) > used else names
    if len(names) < used or any(names[width:]):
        return []
    return (names + [""] * width)[:width]


def _choose_header(
    headings: list[list[str]], numeric: list[int], wanted: Sequence[str]
) -> int | None:
    """Of the rows above the data, take the one with the wanted names, or else the fullest."""

    def merit(index: int) -> tuple[int, bool, int, int]:
        names = headings[index]
        found = sum(bool(matches(name, names)) for name in wanted)
        # Details such as "Channel,T1" come before the header, and units after it.
        order = index if found else -index
        return found, not any(map(is_value, names)), len(set(filter(is_word, names))), order

    def may_be_header(names: list[str]) -> bool:
        labelled = not is_value(names[0]) and any(is_word(names[index]) for index in numeric)
        return labelled or _is_numbering(names)

    candidates = [index for index, names in enumerate(headings) if names and may_be_header(names)]
    return max(candidates, key=merit, default=None)


def _is_numbering(cells: list[str]) -> bool:
    """Whether a row is ",0,1,…", the header that pandas writes for unnamed columns."""
    return cells == ["", *map(str, range(len(cells) - 1))]
