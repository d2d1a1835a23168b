"""Finding the column that a user means."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TypeAlias

from streamplg.errors import DataError

Column: TypeAlias = str | int


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _without_unit(name: str) -> str:
    return re.sub(r" ?(\(.*\)|\[.*\])$", "", _folded(name))


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """Return the columns called `wanted`, in the strictest sense that finds any."""
    senses: list[tuple[Callable[[str], str], str]] = [
        (str, wanted),
        (_folded, _folded(wanted)),
        (_without_unit, _folded(wanted)),
    ]
    for spell, target in senses:
        if found := [index for index, name in enumerate(names) if name and spell(name) == target]:
            return found
    return []


def find(wanted: Column, names: Sequence[str]) -> tuple[int, str]:
    """Return a column's index, and a name that finds it again in another log of the same kind."""
    found = matches(wanted, names) if isinstance(wanted, str) else []
    if len(found) == 1:
        return found[0], str(wanted)
    if found:
        positions = " and ".join(str(index + 1) for index in found)
        raise DataError(f"columns {positions} are all called {wanted!r}; give a position instead")
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        index = int(wanted) - 1
        return index, names[index] if matches(names[index], names) == [index] else str(wanted)
    positions = f"a position from 1 to {len(names)}"
    if not any(names):
        raise DataError(f"no column {wanted!r}: no header names every column, so give {positions}")
    listed = ", ".join(repr(name[:40]) for name in names[:30]) + (", …" if names[30:] else "")
    hint = "; the file is not UTF-8, so set encoding, such as cp1252" if "\ufffd" in listed else ""
    raise DataError(f"no column {wanted!r}; give {positions} or one of {listed}{hint}")
