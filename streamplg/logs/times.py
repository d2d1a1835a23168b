"""From the time column, or a date and a time column, to seconds."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamplg.errors import DataError
from streamplg.logs.numbers import read_numbers
from streamplg.logs.spelling import STAMP, is_number
from streamplg.logs.table import Table, as_text
from streamplg.records import Array, Times

DAY = 86_400.0
UNITS = {
    name: seconds
    for names, seconds in {
        "ns nanos nanosecond nanoseconds": 1e-9,
        "us µs μs usec micros microsecond microseconds": 1e-6,
        "ms msec millis millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1.0,
        "min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
        "d day days": DAY,
    }.items()
    for name in names.split()
}
NO_DATE = -2_208_988_800  # 1900-01-01, which strptime gives to a bare clock
SERIAL_DAYS = (36_526, 54_789)  # the years 2000 to 2049 in a spreadsheet
COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?"
# A reading of the dates that makes the longest step this many times longer is not a rival.
FAR_FETCHED = 100


def read_times(
    table: Table, columns: Sequence[int], time_format: str | None, decimal: str | None
) -> tuple[float, Times]:
    """Return an origin, and each row's time from it, with NaN for an empty row.

    Seconds since 1970 are too coarse in a float to give the steps exactly.
    """
    filled = ~table.empty
    start = int(filled.argmax())
    first = table.cell(start, columns)
    unit, doubtful = None, None
    if time_format and "%" in time_format:
        values = _parse(table, columns, [time_format])
    elif len(columns) == 1 and re.match("TIME|DATE|INTERVAL", table.kind(columns[0])):
        day = "DATE '1900-01-01' + " if table.kind(columns[0]) == "TIME" else ""
        values = _microseconds(table, f"{day}c{columns[0]}")
    elif len(columns) == 1 and is_number(first):
        values = read_numbers(table, columns[0], decimal)
        unit = _unit(table, columns[0], start, values[filled], time_format)
    else:
        values, doubtful = _read_stamps(table, columns, start, filled)
    for row in np.flatnonzero(np.isnan(values) & filled)[:1]:
        problem = "is not a time; correct it, or set time_format, such as '%d/%m/%Y %H:%M:%S'"
        raise table.fault(row, columns, problem)
    if unit:
        return 0.0, Times(values * unit, unit)
    origin, seconds = values[start] / 1e6, (values - values[start]) / 1e6
    if table.kind(columns[0]) == "INTERVAL":
        return origin, Times(seconds)
    if abs(origin - NO_DATE) < 2 * DAY:
        return origin - NO_DATE, Times(seconds, "clock")
    if doubtful:
        return origin % DAY, Times(seconds, "clock", (origin - origin % DAY, doubtful))
    zoned = re.search(r":\d\d([.,]\d+)? ?(Z|UTC|GMT|[-+]\d\d)", first, re.IGNORECASE)
    return origin, Times(seconds, "utc" if zoned else "date")


def check_time_format(time_format: str | None) -> None:
    if time_format and "%" not in time_format and time_format not in UNITS:
        raise DataError(
            "time_format must be a pattern such as '%d/%m/%Y %H:%M:%S', "
            f"or one of ns, us, ms, s, min, h and d, not {time_format!r}"
        )


def _unit(table: Table, column: int, start: int, values: Array, given: str | None) -> float:
    """Return the seconds in one unit of a numeric time column."""
    name = table.names[column]
    label = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", f"{name} {table.units[column]}").lower()
    words = re.findall(r"[^\W\d_]+", re.sub(r"of[\W_]*day", "", label))
    if unit := given or next((word for word in reversed(words) if word in UNITS), None):
        return UNITS[unit]
    whole = bool(np.all(values % 1 == 0)) and "date" not in words
    if re.fullmatch(COMPACT_DATE, table.cell(start, [column])):
        problem = "may be seconds or a date; set time_format to 's' or a pattern like '%Y%m%d%H%M'"
    elif _is_packed_clock(values):
        problem = "may be seconds or a clock; set time_format to 's' or '%H%M%S'"
    elif np.nanmax(np.abs(values)) > 1e11:
        problem = (
            "starts times too large for seconds; set time_format to its unit: 'ms', 'us' or 'ns'"
        )
    elif len(values) > 1 and (step := abs(np.median(np.diff(values)))) >= 1e5 and step % 3600:
        problem = "starts steps too long for seconds; set time_format to 's', 'ms', 'us' or 'ns'"
    elif SERIAL_DAYS[0] <= values.min() <= values.max() <= SERIAL_DAYS[1] and not whole:
        problem = "may be seconds or a spreadsheet's date; set time_format to 's' or 'd'"
    else:
        return 1.0
    raise table.fault(start, [column], problem)


def _is_packed_clock(values: Array) -> bool:
    """Whether times such as 105959, 110000 step more evenly as hours, minutes and seconds."""
    if len(values) < 3 or not 0 <= values.min() <= values.max() < 240_000:
        return False
    hours, minutes, seconds = values // 10_000, values // 100 % 100, values % 100
    as_clock = np.diff(3600 * hours + 60 * minutes + seconds)
    uneven = [np.count_nonzero(np.diff(steps)) for steps in (as_clock, np.diff(values))]
    return bool(max(minutes.max(), seconds.max()) < 60 and uneven[0] < uneven[1] / 2)


def _read_stamps(
    table: Table, columns: Sequence[int], start: int, filled: NDArray[np.bool_]
) -> tuple[Array, str | None]:
    """Try each way to read the first stamp on all of them. Rivals must agree on the steps.

    If they still disagree on the day, the pattern of the date is returned too.
    """
    stamp = STAMP.fullmatch(table.cell(start, columns))
    if not stamp or not (stamp["date"] or stamp["clock"]):
        return np.full(len(filled), np.nan), None
    if not (stamp["date"] or stamp["seconds"] or stamp["half"]):
        problem = "may be hours or minutes; set time_format to '%H:%M', '%M:%S' or '%M:%S.%f'"
        raise table.fault(start, columns, problem)
    if re.fullmatch(r"\d\d?\.\d\d\.\d\d", stamp[0]):
        problem = "may be a date or a clock; set time_format to '%d.%m.%y' or '%H.%M.%S'"
        raise table.fault(start, columns, problem)
    readings: dict[str, Array] = {}
    dates = {}
    for date in _date_patterns(stamp["date"]):
        patterns = _patterns(date, stamp)
        query = "SELECT try_strptime(?, ?) IS NOT NULL"
        if table.database.execute(query, [stamp[0], patterns]).fetchall()[0][0]:
            readings[patterns[0]], dates[patterns[0]] = _parse(table, columns, patterns), date
    steps = {pattern: np.diff(micros[filled]) for pattern, micros in readings.items()}
    longest = {pattern: np.abs(step).max(initial=0) for pattern, step in steps.items()}
    complete = sorted(
        (pattern for pattern in longest if longest[pattern] >= 0), key=lambda p: longest[p]
    )
    if not complete:
        unread = np.full(len(filled), np.nan)
        return min(
            readings.values(), key=lambda micros: np.isnan(micros).sum(), default=unread
        ), None
    best = complete[0]
    rivals = [rival for rival in complete[1:] if longest[rival] <= FAR_FETCHED * longest[best]]
    for rival in rivals:
        if np.any(steps[rival] != steps[best]):
            problem = f"can be read in two ways; set time_format to {best!r} or {rival!r}"
            raise table.fault(start, columns, problem)
    doubtful = any(readings[rival][start] != readings[best][start] for rival in rivals)
    return readings[best], dates[best] if doubtful else None


def _date_patterns(date: str | None) -> list[str]:
    if not date:
        return [""]
    first, mark, middle, second_mark, last = re.split(r"(\W+)", date)
    year = "Y" if len(last) == 4 else "y"
    if not (first.isdigit() and middle.isdigit()):
        orders = [f"d{m}{year}" if first.isdigit() else f"{m}d{year}" for m in "bB"]
    elif len(first) == 4:
        orders = ["Ymd"]
    else:
        orders = [f"dm{year}"] + [f"md{year}"] * (mark != ".") + ["ymd"] * (year == "y")
    return [f"%{a}{mark}%{b}{second_mark}%{c}" for a, b, c in map(tuple, orders)]


def _patterns(date: str, stamp: re.Match[str]) -> list[str]:
    """Return the patterns that later rows may need, with that of `stamp` first.

    Many programs leave out a zero fraction, zero seconds, or the time at midnight.
    """
    colon, clock = stamp["colon"] or ":", stamp["clock"] or ""
    minutes = f"{'%I' if stamp['half'] else '%H'}{colon}%M"
    seconds = f"{minutes}{colon}%S"
    clocks = [minutes, seconds, seconds + (",%n" if "," in clock else ".%n")]
    clocks.insert(0, clocks.pop(min(max(len(re.findall(r"\d+", clock)) - 2, 0), 2)))
    half = re.sub(r"\w+", "%p", stamp["half"] or "")
    zone = re.sub(r"[-+].*", "%z", stamp["zone"] or "")
    joint = stamp["joint"] or (" " if date else "")
    patterns = [f"{date}{joint}{clock}{half}{zone}" for clock in clocks]
    if date and not zone:
        patterns.insert(len(patterns) if clock else 0, date)
    return patterns


def _parse(table: Table, columns: Sequence[int], patterns: list[str]) -> Array:
    return _microseconds(
        table, f"try_strptime({as_text(columns)}, $patterns)::TIMESTAMP", patterns=patterns
    )


def _microseconds(table: Table, stamp: str, **parameters: object) -> Array:
    micros = table.select(f"coalesce(epoch_us({stamp})::DOUBLE, 'nan')", **parameters)
    known, day = np.isfinite(micros), 1e6 * DAY
    first = micros[known.argmax()]
    if abs(first / 1e6 - NO_DATE) < 2 * DAY:  # a bare clock starts again at midnight
        micros[known] += day * np.cumsum(np.diff(micros[known], prepend=first) < -day / 2)
    return micros
