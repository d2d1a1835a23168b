"""A rule's alarm settings, a new stream's alarm memory, and the words of an alarm's event."""

import math
from typing import Literal

import msgspec
import numpy as np

from streamplg.errors import ConfigError
from streamplg.kernels.alarms import KINDS, errors, flatness, reference, stream, tail
from streamplg.records import Array

DEFAULT_BUDGET = 100_000  # samples for each false alarm
_LEAST_BUDGET, _MOST_BUDGET = 100, 1e12
_DAY = 86_400.0

Kind = Literal["spike", "drift", "stuck", "limit"]
Limit = float | tuple[float, ...] | None


class Alarms(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The budget is for a whole stream: one false alarm in so many samples, or so many a day."""

    false_every: float | None = None
    false_per_day: float | None = None
    low: Limit = None  # for the forecast: one number, or one for each channel
    high: Limit = None
    accept_after: int = 1000  # samples of unbroken alarm, after which a change is the new normal
    kinds: tuple[Kind, ...] = ("spike", "drift", "stuck", "limit")


def _budget(alarms: Alarms, dt: float | None) -> float:
    """Return the samples for each false alarm."""
    every, per_day = alarms.false_every, alarms.false_per_day
    if per_day is not None:
        if every is not None:
            raise ConfigError("alarms takes false_every or false_per_day, not both")
        if dt is None:
            raise ConfigError("alarms.false_per_day needs dt; without one, use false_every")
        if not per_day > 0:
            raise ConfigError(f"alarms.false_per_day must be above 0, not {per_day:g}")
        every = _DAY / dt / per_day
    if every is None:
        return DEFAULT_BUDGET
    if not _LEAST_BUDGET <= every <= _MOST_BUDGET:
        raise ConfigError(
            f"the alarms' budget must be one false alarm in {_LEAST_BUDGET} to {_MOST_BUDGET:g} "
            f"samples, not in {every:g}"
        )
    return every


def _limits(name: str, limit: Limit, p: int, absent: float) -> Array:
    values = np.asarray(absent if limit is None else limit, float)
    if values.ndim and len(values) != p:
        raise ConfigError(f"alarms.{name} has {len(values)} values for {p} channels")
    return np.broadcast_to(values, p)


def settings(
    alarms: Alarms, p: int, l: int, *, dt: float | None, learns: bool, held: bool
) -> Array:
    """Return what the streams of one table share."""
    low, high = _limits("low", alarms.low, p, -math.inf), _limits("high", alarms.high, p, math.inf)
    if not np.all(low < high):
        raise ConfigError("alarms.low must be a number below alarms.high, on every channel")
    if alarms.accept_after < 100:
        raise ConfigError(f"alarms.accept_after must be at least 100, not {alarms.accept_after}")
    kinds: set[str] = set(alarms.kinds)
    if unknown := kinds - set(KINDS):
        raise ConfigError(f"alarms.kinds takes {', '.join(KINDS)}, not {min(unknown)!r}")
    if held:
        kinds.discard("stuck")
    if np.isinf([low, high]).all():
        kinds.discard("limit")
    head = np.empty(stream.SETTINGS_HEAD)
    head[stream.ENABLED] = sum(1 << KINDS.index(kind) for kind in kinds)
    # Drift has the larger share, as its threshold is the surer while a stream is young.
    shares = (3.0, 1.5) if kinds >= {"spike", "drift"} else (1.0, 1.0)
    head[[stream.SPIKE_PERIOD, stream.DRIFT_PERIOD]] = np.multiply(shares, p * _budget(alarms, dt))
    head[stream.ACCEPT_AFTER], head[stream.LEARNS] = alarms.accept_after, learns
    return np.concatenate([head, low, high])


def blank(p: int, l: int, *, learns: bool) -> Array:
    """Return a new stream's memory."""
    channel = np.zeros(stream.CHANNEL_SIZE)
    channel[stream.ERRORS + errors.SIZE] = errors.SIZE_OF_STD
    channel[stream.ERRORS + errors.UNSETTLED] = errors.SETTLING
    channel[stream.FLATNESS + flatness.LAST] = math.nan
    channel[stream.SPIKE_TAIL :] = tail.FIRST_ERROR_TAIL + tail.FIRST_PEAK_TAIL
    references = np.zeros(p * reference.reference_size(l) if learns else 0)
    return np.concatenate([np.zeros(stream.MEMORY_HEAD), np.tile(channel, p), references])


_RAISED = {
    "spike": "{channel} is far from its forecast",
    "drift": "{channel} has drifted from its usual behaviour",
    "stuck": "{channel} has stopped moving",
    "limit": "{channel} is forecast to be beyond its limit",
}
_CLEARED = {
    "spike": "The spike is over.",
    "drift": "The drift is over, or has lasted long enough to be the new normal.",
    "stuck": "No channel is stuck any more.",
    "limit": "The forecast is within its limits again.",
}


def describe(kind: str, active: bool, channel: str, value: float) -> str:
    """Return an event's message for people."""
    if not active:
        return _CLEARED[kind]
    reading = "" if math.isnan(value) else f"; it reads {value:g}"
    return _RAISED[kind].format(channel=channel) + reading + "."
