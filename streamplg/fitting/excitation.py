"""Test signals: actions to apply to a plant, so that its log can support a model.

Each kind makes a shape that spans -1 to 1, with one column an action and `tau` in ticks.
"""

import itertools
import math
from collections.abc import Callable
from numbers import Real
from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamplg.errors import DataError
from streamplg.records import LARGEST, Array, as_floats

Kind = Literal["prbs", "steps", "multisine"]

MAX_VALUES = 10_000_000
# In time constants: the opening rest, and the least and the usual time after it for each action.
_REST, _LEAST, _USUAL = 3, 10, 40
_FASTEST = 2.0  # ticks; a time constant below this gets the same signal


def excitation(
    limits: tuple[ArrayLike, ArrayLike],
    time_constant: float,
    *,
    dt: float = 1.0,
    duration: float | None = None,
    kind: Kind = "prbs",
    rate: ArrayLike | None = None,
    rest: ArrayLike | None = None,
    seed: int | Generator | None = 0,
) -> Array:
    """Return actions (ticks, l) for a plant with roughly this time constant. Times are in seconds.

    `limits` is (lower, upper), `rate` the largest change in a second, and `rest` the level at which
    the test begins, by default midway. Each is a number, or one for each action.
    """
    if kind not in _SHAPES:
        raise DataError(f"kind must be one of {', '.join(_SHAPES)}, not {kind!r}")
    lower, upper, rate, rest = _checked_levels(limits, rate, rest)
    dt, l = _seconds(dt, "dt"), len(lower)
    tau = max(_seconds(time_constant, "time_constant") / dt, _FASTEST)
    lead = _REST * tau
    # The signal slows down to suit a rate limit, or it would never get far from the middle.
    tau = max(tau, 2 * np.max((upper - lower) / rate) / dt)
    ticks = lead + _USUAL * l * tau if duration is None else _seconds(duration, "duration") / dt
    if ticks * l > MAX_VALUES:
        raise DataError(f"the test would hold {ticks * l:,.0f} values; the limit is {MAX_VALUES:,}")
    if ticks < lead + _LEAST * l * tau:
        raise DataError(
            f"duration must be at least {(lead + _LEAST * l * tau) * dt:g} s, "
            "for this time constant, rate and number of actions"
        )
    shape = _SHAPES[kind](np.random.default_rng(seed), round(ticks) - round(lead), l, tau)
    moving = (lower * (1 - shape) + upper * (1 + shape)).clip(2 * lower, 2 * upper) / 2
    u = np.vstack([np.tile(rest, (round(lead), 1)), moving])
    for k in np.flatnonzero(rate * dt < upper - lower):
        u[:, k] = _slewed(u[:, k].tolist(), float(rate[k] * dt))
    return u


def _seconds(value: float, name: str) -> float:
    if not (isinstance(value, Real) and 0 < value < LARGEST):
        raise DataError(f"{name} must be a positive number of seconds, not {value!r}")
    return float(value)


def _checked_levels(
    limits: tuple[ArrayLike, ArrayLike], rate: ArrayLike | None, rest: ArrayLike | None
) -> tuple[Array, Array, Array, Array]:
    """Return the lower and upper limit, the rate and the rest of each action."""
    try:
        low, high = limits
    except (TypeError, ValueError):
        raise DataError(f"limits must be a pair (lower, upper), not {limits!r}") from None
    given = {
        "lower": low,
        "upper": high,
        "rate": math.inf if rate is None else rate,
        "rest": 0.0 if rest is None else rest,
    }
    arrays = [np.atleast_1d(as_floats(values, name)) for name, values in given.items()]
    l = max(max(map(len, arrays)), 1)
    for name, array in zip(given, arrays, strict=True):
        if array.shape not in ((1,), (l,)):
            raise DataError(f"{name} must be one number, or one for each of the {l} actions")
    lower, upper, rates, levels = np.broadcast_arrays(*arrays)
    if not np.all((lower > -LARGEST) & (lower < upper) & (upper < LARGEST)):
        raise DataError("limits must be finite, and each lower one below its upper one")
    if not np.all(rates > 0):
        raise DataError("rate must be positive")
    levels = (lower + upper) / 2 if rest is None else levels
    if not np.all((lower <= levels) & (levels <= upper)):
        raise DataError("rest must lie within the limits")
    return lower, upper, rates, levels


def _slewed(targets: list[float], step: float) -> list[float]:
    return list(itertools.accumulate(targets, lambda now, to: min(max(to, now - step), now + step)))


def _prbs(rng: Generator, ticks: int, l: int, tau: float) -> Array:
    """One period of a maximum-length sequence, whose shifted copies are uncorrelated."""
    from scipy.signal import max_len_seq  # slow to import

    width = int(math.log2(ticks / max(tau / 3, 1) + 1))  # a bit lasts 1/3 to 2/3 of tau
    bits = 2.0 * max_len_seq(width)[0] - 1
    shifts = rng.integers(len(bits)) + np.arange(l) * len(bits) // l
    return np.asarray(bits[(np.arange(ticks)[:, None] * len(bits) // ticks + shifts) % len(bits)])


def _steps(rng: Generator, ticks: int, l: int, tau: float) -> Array:
    """Evenly spaced levels in random order, each held for about 0.5 to 2.5 time constants."""
    count = round(ticks / (1.5 * tau))

    def draw() -> Array:
        ends = np.cumsum(rng.uniform(0.5, 2.5, count))
        holds = np.diff(np.rint(ends * ticks / ends[-1]), prepend=0).astype(int)
        return np.repeat(rng.permutation(np.linspace(-1, 1, count)), holds)

    columns = [draw()]

    def likeness(column: Array) -> float:
        centred = column - column.mean()
        return float(max(abs(centred @ earlier) for earlier in columns))

    while len(columns) < l:
        columns.append(_best(draw, likeness, ticks * l))
    return np.column_stack(columns)


def _multisine(rng: Generator, ticks: int, l: int, tau: float) -> Array:
    """Whole periods of sines up to 4 / tau rad a tick. No two actions share a frequency."""
    harmonics = range(1, int(ticks * 4 / (2 * np.pi * tau)) + 1)

    def wave(own: range) -> Array:
        def draw() -> Array:
            spectrum = np.zeros(ticks // 2 + 1, complex)
            spectrum[own] = np.exp(2j * np.pi * rng.random(len(own)))
            return np.fft.irfft(spectrum, ticks)

        # The phases with the lowest peaks put the most power between the limits.
        best = _best(draw, np.ptp, ticks * l)
        return np.asarray(2 * (best - best.min()) / np.ptp(best) - 1)

    return np.column_stack([wave(harmonics[k::l]) for k in range(l)])


def _best(draw: Callable[[], Array], cost: Callable[[Array], float], values: int) -> Array:
    """Return the best of many draws; of fewer in a long test, where they differ little."""
    return min((draw() for _ in range(min(200, MAX_VALUES // values))), key=cost)


_SHAPES = {"prbs": _prbs, "steps": _steps, "multisine": _multisine}
