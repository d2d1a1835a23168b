"""How each observation answers a step of each action, in an engineer's terms.

A response is the difference between two forecasts, so any filter has one. It is then described by
the simplest of these that follows it, with t counted from the end of the dead time:

    one lag       K (1 − e^(−t/τ))
    two poles     K (1 − (a e^(bt) − b e^(at)) / (a − b)),   a, b = ω (−ζ ± √(ζ² − 1))

A response that ramps is described by its slope in the same way.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np
from scipy.optimize import least_squares

from streamplg.filtering import Filter
from streamplg.records import Array, Record, Signals, carried_forward

_SHORTEST, _LONGEST = 1024, 2**17  # ticks for which a step is followed
_SETTLED = 0.002  # of the peak: the movement that is left in a settled response's second half
_CLOSE = 0.02  # of the gain: the most by which one lag may miss, if it is to be enough
ROUGH = 0.1  # of the peak: numbers that miss a response by more are only a guide
_INSTANT = 0.2  # ticks; a shorter lag cannot be seen
_SWINGING = 0.8  # with more damping, the overshoot is under 2%
_POINTS = 200

Kind = Literal["settles", "oscillates", "integrates", "returns", "unstable", "none"]


class Shape(msgspec.Struct, frozen=True):
    """A step response in a few numbers. Times are in seconds, or in ticks if `dt` is unknown."""

    kind: Kind
    gain: float = np.nan  # observation per action; if it integrates, that per unit of time
    dead_time: float = np.nan
    time_constants: tuple[float, ...] = ()  # the longest first
    period: float = np.nan
    damping: float = np.nan
    misfit: float = 0.0  # the most by which these numbers miss the response, over its peak


@dataclass(frozen=True, eq=False)
class Response:
    """One observation's change after one action rises by one unit at time 0."""

    action: str
    observation: str
    curve: Array  # at each tick from the step on, until it has shown its shape
    dt: float | None
    strength: float  # its peak for an action's usual change, over the observation's spread

    @cached_property
    def shape(self) -> Shape:
        return _shape(self.curve, self.dt or 1.0)


def step_responses(filter: Filter, signals: Signals, records: list[Record]) -> list[Response]:
    """Step each action by its usual change, towards its mean, from where the records end.

    The step is followed for at most twice the longest record: what is slower is not in the data.
    """
    if not signals.actions:
        return []
    u = carried_forward(np.vstack([record.u for record in records]), np.zeros(len(signals.actions)))
    held, spreads = u[-1], _spreads(np.vstack([record.y for record in records]))
    steps = _spreads(u) * np.where(held > u.mean(axis=0), -1, 1)
    longest, length = min(max(2 * max(map(len, records)), _SHORTEST), _LONGEST), _SHORTEST
    curves: dict[tuple[int, int], Array] = {}
    waiting = list(range(len(held)))
    while waiting:
        base = filter.forecast(length, held[None]).mean
        for j in waiting:
            moved = filter.forecast(length, (held + steps * np.eye(len(held))[j])[None]).mean
            with np.errstate(invalid="ignore", over="ignore"):
                change = moved - base
                change[np.abs(change) < 1e-12 * np.abs(base)] = 0  # the forecasts' rounding
                for i, curve in enumerate(change.T / steps[j]):
                    if (j, i) not in curves and (length == longest or _has_ended(curve)):
                        curves[j, i] = curve
        waiting = [j for j in waiting if any((j, i) not in curves for i in range(len(spreads)))]
        length = min(4 * length, longest)
    responses = []
    for (j, i), curve in sorted(curves.items()):
        curve = _trimmed(curve)
        strength = np.abs(curve).max() * abs(steps[j]) / spreads[i]
        names = signals.actions[j], signals.observations[i]
        responses.append(Response(*names, curve, signals.dt or records[0].dt, float(strength)))
    return responses


def _spreads(series: Array) -> Array:
    """Return each column's standard deviation, or a size for it if it never moves."""
    known = [column[~np.isnan(column)] for column in series.T]
    return np.array([x.std() if len(x) and np.ptp(x) else np.abs(x).max(initial=1) for x in known])


def _is_settled(curve: Array) -> bool:
    return bool(np.ptp(curve[len(curve) // 2 :]) <= _SETTLED * np.abs(curve).max())


def _growth(curve: Array) -> float:
    """Return the peak over that of the first half: 1 if it settles, 2 if it ramps."""
    early, peak = np.abs(curve[: len(curve) // 2]).max(), np.abs(curve).max()
    return float(peak / early) if early else np.inf


def _has_ended(curve: Array) -> bool:
    return not np.abs(curve).max() < 1e50 or _is_settled(curve)


def _trimmed(curve: Array) -> Array:
    """Cut off what has settled twice over, or has grown past all meaning."""
    if len(wild := np.flatnonzero(~(np.abs(curve) < 1e50))):
        return curve[: max(wild[0], 2)].copy()
    if _is_settled(curve):
        moving = np.flatnonzero(np.abs(curve - curve[-1]) > _SETTLED / 2 * np.abs(curve).max())
        return curve[: 2 * moving.max(initial=0) + 10].copy()
    return curve.copy()


def _slope_kept(curve: Array) -> float:
    """Return the rise in the last quarter over that in the quarter before."""
    quarter = len(curve) // 4
    earlier, later = np.diff(curve[[-1 - 2 * quarter, -1 - quarter, -1]])
    return float(later / earlier) if earlier else np.inf


def _shape(curve: Array, dt: float) -> Shape:
    if not curve.any():
        return Shape("none", 0.0)
    if _is_settled(curve):
        if abs(curve[-1]) < 0.05 * np.abs(curve).max():
            return Shape("returns", float(curve[-1]), period=_period(curve) * dt)
        return msgspec.structs.replace(_lags(curve, dt), gain=float(curve[-1]))
    kept, slope = _slope_kept(curve), np.diff(curve, prepend=0)
    if 0.85 < kept < 1.15 and np.ptp(np.sign(slope[len(slope) // 2 :])) == 0:
        # A fitted integrator leaks a little, too slowly for its log to show. That is taken out.
        slope = slope / kept ** (np.arange(len(slope)) / (len(slope) // 4))
        shape = _lags(_trimmed(slope), dt)
        if shape.misfit > ROUGH:
            return Shape("integrates", float(slope[len(slope) // 2 :].mean() / dt))
        # The slope between two ticks is that of half a tick earlier.
        dead_time = max(shape.dead_time - dt / 2 * bool(shape.time_constants), 0.0)
        return msgspec.structs.replace(
            shape, kind="integrates", gain=shape.gain / dt, dead_time=dead_time
        )
    return Shape("unstable") if _growth(curve) > 2.05 else _lags(curve, dt)


def _period(curve: Array) -> float:
    """Return the ticks between swings about the final value, or NaN if there are not two."""
    swing = curve - curve[len(curve) // 2 :].mean()
    clear = np.flatnonzero(np.abs(swing) > 0.015 * np.abs(curve).max())
    crossings = clear[1:][np.diff(np.sign(swing[clear])) != 0]
    return 2 * float(np.diff(crossings).mean()) if len(crossings) > 1 else np.nan


def _unit_step(t: Array, parameters: Array) -> Array:
    """`parameters` are the dead time, log(1/ω) or log τ, and for two poles log ζ."""
    scale, *rest = np.exp(np.clip(parameters[1:], -20, 20))
    t = np.maximum(t - abs(parameters[0]), 0) / scale
    if not rest:
        return np.asarray(-np.expm1(-t))
    b = -rest[0] - np.sqrt(rest[0] ** 2 - 1 + 1e-9j)
    a = 1 / b
    return np.asarray(1 - ((a * np.exp(b * t) - b * np.exp(a * t)) / (a - b)).real)


def _lags(curve: Array, dt: float) -> Shape:
    """Describe a response by one lag or two poles, after a dead time."""
    peak, period = np.abs(curve).max(), _period(curve)
    final = curve[len(curve) // 2 :].mean() / peak
    reached = np.maximum.accumulate(curve / peak * np.sign(final)) / max(abs(final), 1e-9)
    start, early, late = np.searchsorted(reached, [0.05, 0.283, 0.632])
    end = min(len(curve) - 1, late + 10 * period) if period > 0 else len(curve) - 1
    spaced = np.r_[np.linspace(0, end, _POINTS), np.linspace(0, min(4 * late + 4, end), _POINTS)]
    t = np.unique(spaced.astype(int))
    target = curve[t] / peak

    def gain_of(unit: Array) -> float:
        return float(unit @ target / (unit @ unit + 1e-300))

    def misses(parameters: Array) -> Array:
        unit = _unit_step(t, parameters)
        return np.asarray(gain_of(unit) * unit - target)

    def fitted(*guess: float) -> tuple[float, Array]:
        found = least_squares(misses, guess, method="lm", x_scale="jac", ftol=1e-6, max_nfev=60)
        return float(np.abs(found.fun).max()), found.x

    lag = max(1.5 * (late - early), 0.3)
    misfit, best = fitted(max(late - 0.5 - lag, 0.3), np.log(lag))
    if misfit > _CLOSE / 4:
        scale, damping = (period / (2 * np.pi), 0.2) if period > 0 else (lag / 2, 1.1)
        second = fitted(max(start - 0.35 * scale, 0.3), np.log(scale), np.log(damping))
        if second[0] < misfit * (0.8 if misfit > _CLOSE else 0.1):
            misfit, best = second
    gain, dead_time = gain_of(_unit_step(t, best)) * float(peak), abs(float(best[0]))
    scale, *rest = np.exp(np.clip(best[1:], -20, 20)).tolist()
    if rest and rest[0] < _SWINGING:
        period = 2 * np.pi * scale / np.sqrt(1 - rest[0] ** 2)
        return Shape("oscillates", gain, dead_time * dt, (), float(period * dt), rest[0], misfit)
    lags = [scale]
    if rest:  # poles that barely swing pass for two equal lags
        apart = max(rest[0] ** 2 - 1, 0) ** 0.5
        lags = [scale * (rest[0] + apart), scale * (rest[0] - apart)]
    visible = tuple(lag * dt for lag in lags if lag > _INSTANT)
    if not visible:  # it jumps between two ticks, and the usual one-tick delay is not dead time
        dead_time = max(float(late) - 1, 0.0)
    return Shape("settles", gain, dead_time * dt, visible, misfit=misfit)
