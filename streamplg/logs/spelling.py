"""How people write numbers, dates and missing values. Python and DuckDB share these patterns."""

import re

_EXPONENT = r"(?:[eE][-+]?\d+)?"
# Thousands may be marked by the other sign, a space or an apostrophe, but only in threes.
POINT_NUMBER = rf"[-+]?(?:[1-9]\d{{0,2}}(?:[,' ]\d{{3}})+|\d*)(?:\.\d*)?{_EXPONENT}"
COMMA_NUMBER = rf"[-+]?(?:[1-9]\d{{0,2}}(?:[.' ]\d{{3}})+|\d*)(?:,\d*)?{_EXPONENT}"
TYPOGRAPHIC, PLAIN = "\u2212\u00a0\u202f\u2019\t", "-  ' "

MISSING = (
    *("", "-", "--", "---", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan"),
    *("null", "none", "nil", "missing", "\\n"),
)
SWITCHES = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\d{{1,4}}(?P<mark>[-/.])\d\d?(?P=mark)\d{{1,4}}"
    rf"|\d\d?[-/ ]{_MONTH}[-/ ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"\d\d?(?P<colon>[:.])\d\d(?P<seconds>(?P=colon)\d\d)?(?:[.,]\d+)?"
STAMP = re.compile(
    rf"(?P<date>{_DATE})?(?P<joint>,? +|[T_])?(?P<clock>{_CLOCK})?"
    r"(?P<half> ?[ap]m)?(?P<zone> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?",
    re.IGNORECASE,
)

_TO_PLAIN = str.maketrans(TYPOGRAPHIC, PLAIN)
_NUMBER = re.compile(rf"(?=[-+]?[.,]?\d)(?:{POINT_NUMBER}|{COMMA_NUMBER})(?<!,)")


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell.translate(_TO_PLAIN)))


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a time."""
    # A plain space more often parts two columns than thousands.
    return (" " not in cell and is_number(cell)) or _is_stamp(cell)


def _is_stamp(cell: str) -> bool:
    stamp = STAMP.fullmatch(cell)
    return bool(stamp and (stamp["date"] or stamp["clock"]))


def is_word(cell: str) -> bool:
    """Whether a cell is text, such as a name or a unit, rather than a reading or a missing one."""
    return not (is_value(cell) or cell.lower() in MISSING or cell.lower() in SWITCHES)


def has_decimal_comma(cell: str) -> bool:
    """Whether a cell can only be a number with a decimal comma."""
    return bool(re.fullmatch(COMMA_NUMBER, cell) and not re.fullmatch(POINT_NUMBER, cell))
