"""Placing timed rows on one grid of ticks."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamplg.errors import DataError
from streamplg.records import Array

Fault: TypeAlias = Callable[[int, str], DataError]  # from a row and its problem
Ticks: TypeAlias = NDArray[np.int64]

# Gaps may add this many ticks in all, or ten for each row if that is more.
GAP_TICKS = 1_000_000
PHASE_ROWS = 15
_CHOICES = "set dt to keep the row nearest each tick, or leave out time for one tick a row"


def place_on_grid(
    times: Array, values: Array, dt: float | None, fault: Fault
) -> tuple[Array, Array, float | None]:
    """Return each tick's time, its values with NaN in the gaps, and the seconds between ticks."""
    if len(times) == 1:
        return times, values, dt
    steps = np.diff(times)
    if np.sum(steps < 0) > np.sum(steps > 0):  # newest first
        last = len(times) - 1
        return place_on_grid(
            times[::-1], values[::-1], dt, lambda row, problem: fault(last - row, problem)
        )
    for row in np.flatnonzero(steps < 0)[:1]:
        raise fault(
            row + 1,
            f"takes the clock back by {-steps[row]:g} s; sort the rows, split the log there, "
            "or leave out time for one tick a row",
        )
    if not (dt or steps.any()):
        raise fault(1, f"is the time of every row; {_CHOICES}")
    period = dt or _typical_step(steps[steps > 0])
    if (times[-1] - times[0]) / period - len(times) > max(GAP_TICKS, 10 * len(times)):
        raise fault(
            int(steps.argmax()) + 1,
            f"comes after a jump of {steps.max():g} s, too much to fill with ticks of "
            f"{period:g} s; split the log there, set a larger dt, or leave out time",
        )
    position = (times - times[0]) / period
    if dt:
        ticks = np.rint(position).astype(np.int64)
        order = np.argsort(-np.abs(position - ticks), kind="stable")
        grid = _scatter(ticks[order], values[order])
        return times[0] + dt * np.arange(len(grid)), grid, dt
    fresh = np.append(True, steps > 0)
    distinct = _follow_clock(position[fresh])
    ticks = distinct[np.cumsum(fresh) - 1]
    for row in np.flatnonzero(np.diff(distinct) < 1)[:1]:
        problem = f"does not fit the usual step of {period:.3g} s; {_CHOICES}"
        raise fault(np.flatnonzero(fresh)[row + 1], problem)
    grid = _scatter(ticks, values)
    if not fresh.all():  # repeated rows may complete each other, but not disagree
        for row in np.flatnonzero((np.abs(grid[ticks] - values) > 0).any(axis=1))[:1]:
            raise fault(row, f"is the time of several rows that differ; {_CHOICES}")
    return (
        np.interp(np.arange(len(grid)), distinct, times[fresh]),
        grid,
        _period(times[fresh], distinct),
    )


def _typical_step(steps: Array) -> float:
    """Return the mean of the steps that look like one tick."""
    short, period = map(float, np.quantile(steps, [0.1, 0.5], method="lower"))
    multiples = steps[steps < 1.5 * period] / short
    if 1.7 < period / short < 4.5 and np.all(np.abs(multiples - np.rint(multiples)) < 0.2):
        period = short  # most ticks are missing
    for _ in range(2):  # gaps and coarse stamps both bias the median
        period = float(steps[np.abs(steps - period) < 0.55 * period].mean())
    return period


def _follow_clock(position: Array) -> Ticks:
    """Round times, in periods, to ticks of a clock that may drift, or restart after a gap."""
    steps = np.diff(position)
    whole = np.rint(steps)
    if np.all((whole > 2) | ((whole > 0) & (np.abs(steps - whole) < 0.25))):
        return np.append(0, np.cumsum(whole)).astype(np.int64)
    # Under heavy jitter one step says little, so each row is judged by its neighbours' phase.
    nearby = np.convolve(np.exp(2j * np.pi * position), np.ones(PHASE_ROWS))
    phase = np.unwrap(np.angle(nearby[PHASE_ROWS // 2 :][: len(position)])) / (2 * np.pi)
    ticks = np.rint(position - phase).astype(np.int64)
    # A row so late that it meets the next goes back to the tick that it left empty.
    ticks[:-1] -= (np.diff(ticks) == 0) & (np.diff(ticks, prepend=ticks[0])[:-1] > 1)
    return np.asarray(ticks - ticks[0])


def _period(times: Array, ticks: Ticks) -> float:
    """Return the roundest number of seconds a tick that the times allow."""
    steps, counts = np.diff(times), np.diff(ticks)
    short = counts <= max(2, counts.min())  # a long gap need not be whole ticks
    period = steps[short].sum() / counts[short].sum()
    # Jitter cancels within a stretch, leaving that of its two ends.
    jitter = np.sqrt(np.mean((steps - counts * period)[short] ** 2))
    doubt = 3 * jitter * np.sqrt(1 + np.sum(~short)) / counts[short].sum()
    rounded = (float(f"{period:.{digits}e}") for digits in range(12))
    return next(dt for dt in rounded if abs(dt - period) <= max(doubt, 1e-9 * period))


def _scatter(ticks: Ticks, values: Array) -> Array:
    """Write each row at its tick. Of several readings for one tick, the last stays."""
    grid = np.full((ticks.max() + 1, values.shape[1]), np.nan)
    for target, column in zip(grid.T, values.T, strict=True):
        known = ~np.isnan(column)
        target[ticks[known]] = column[known]
    return grid
