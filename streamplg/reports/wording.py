"""Numbers as the reports write them."""

import math

_HOURS_FROM = 10_000  # seconds


def number(value: float, digits: int = 3) -> str:
    return "-" if math.isnan(value) else f"{float(f'{value:.{digits}g}'):g}"


def duration(ticks: float, dt: float | None) -> str:
    if not dt:
        return f"{number(ticks)} tick{'s' * (number(ticks) != '1')}"
    seconds = ticks * dt
    return f"{number(seconds)} s" if seconds < _HOURS_FROM else f"{number(seconds / 3600)} h"
