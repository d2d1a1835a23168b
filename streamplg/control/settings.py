"""What a user tells a controller, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from streamplg.control.plant import Mask
from streamplg.errors import ControlError, DataError
from streamplg.records import LARGEST, Array, Signals, as_floats

Pair: TypeAlias = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True)
class Settings:
    """Each array has an entry for every action or observation of the model."""

    commanded: Mask
    controlled: Mask
    lower: Array
    upper: Array
    rate: Array
    safe: Array  # NaN if none is declared
    valid: tuple[Array, Array]
    patience: int


def each(values: ArrayLike, count: int, name: str) -> Array:
    try:
        array = as_floats(values, name)
    except DataError as error:
        raise ControlError(str(error)) from None
    if array.ndim > 1 or array.size not in (1, count):
        raise ControlError(f"{name} must be one number or {count}, not of shape {array.shape}")
    return np.broadcast_to(array, count).copy()


def square(values: ArrayLike, count: int, name: str) -> Array:
    """Return a weight matrix, which may be given as its diagonal."""
    matrix = as_floats(values, name)
    matrix = matrix if matrix.ndim == 2 else np.diag(each(values, count, name))
    if matrix.shape != (count, count) or not np.all(np.abs(matrix) <= LARGEST):
        raise ControlError(f"{name} must be a finite {count} × {count} matrix")
    return (matrix + matrix.T) / 2


def _pair(values: Pair | None, count: int, name: str) -> tuple[Array, Array]:
    try:
        lower, upper = (-np.inf, np.inf) if values is None else values
    except (TypeError, ValueError):
        raise ControlError(f"{name} must be a pair (lower, upper), not {values!r}") from None
    low, high = each(lower, count, f"the lower {name}"), each(upper, count, f"the upper {name}")
    if not np.all(low < high):
        raise ControlError(f"in {name}, each lower value must be a number below its upper one")
    return low, high


def checked_settings(
    signals: Signals,
    setpoint: ArrayLike,
    limits: Pair | None,
    rate: ArrayLike | None,
    safe: ArrayLike | None,
    valid: Pair | None,
    measured: Sequence[str | int],
    patience: int,
) -> Settings:
    p, l = len(signals.observations), len(signals.actions)
    commanded = np.ones(l, dtype=bool)
    for name in [measured] if isinstance(measured, str) else measured:
        if name not in (*signals.actions, *range(l)):
            raise ControlError(f"measured names {name!r}, but the actions are {signals.actions}")
        commanded[signals.actions.index(name) if isinstance(name, str) else name] = False
    if not commanded.any():
        raise ControlError("the model has no actions to command")
    controlled = ~np.isnan(each(setpoint, p, "setpoint"))
    if not controlled.any():
        raise ControlError("at least one observation needs a setpoint")
    lower, upper = _pair(limits, l, "limits")
    rates = each(np.inf if rate is None else rate, l, "rate")
    if not np.all(rates[commanded] > 0):
        raise ControlError("rate must be above zero")
    safes = each(np.nan if safe is None else safe, l, "safe")
    inside = (lower <= safes) & (safes <= upper) & np.isfinite(safes)
    if safe is not None and not inside[commanded].all():
        raise ControlError("the safe action must be finite, and within the limits")
    if not (isinstance(patience, int | np.integer) and 0 <= patience < 2**31):
        raise ControlError(f"patience must be a whole number of ticks, not {patience!r}")
    ranges = _pair(valid, p, "valid")
    return Settings(commanded, controlled, lower, upper, rates, safes, ranges, int(patience))
