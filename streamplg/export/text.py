"""Numbers and users' names as C source."""

import json
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def literal(values: ArrayLike, ctype: str) -> str:
    """Return a number, or the initialiser of a vector or a matrix, with every digit that counts."""
    array = np.asarray(values, dtype=float)
    if array.ndim == 2:
        return "{\n" + "".join(f"    {literal(row, ctype)},\n" for row in array) + "}"
    if array.ndim == 1:
        return "{" + ", ".join(literal(entry, ctype) for entry in array) + "}"
    with np.errstate(over="ignore"):
        number = (np.float32 if ctype == "float" else np.float64)(array.item())
    if not np.isfinite(number):
        return "NAN" if np.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    return "0" if number == 0 else str(number) + "f" * (ctype == "float")


def quoted(name: str) -> str:
    """Return a name as a JSON string in ASCII, with no end of a comment and no trigraph."""
    return re.sub(r"[*?\x7f]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(name))


def identifiers(names: Sequence[str]) -> list[str]:
    """Return the end of an identifier for each name. If two would be alike, all are numbered."""
    words = ["_".join(re.findall("[A-Z0-9]+", name.upper()))[:30] for name in names]
    if all(words) and len(set(words)) == len(words):
        return words
    return [f"{index}_{word}".rstrip("_") for index, word in enumerate(words)]
