"""Checks on what callers pass to a filter."""

import operator
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from streamplg.errors import DataError
from streamplg.records import Array, as_floats, as_series, refuse_huge

MAX_HORIZON = 1_000_000
MAX_RESULT = 2**30  # numbers in the forecasts of one call: 8 GiB each of means and stds
_NUMBERS = (float, int, np.floating, np.integer)


class Inlet:
    """The place where a kernel reads the next sample: the last p + l items of `memory`."""

    __slots__ = ("_u", "_u_view", "_y", "_y_view")

    def __init__(self, memory: Array, p: int, l: int) -> None:
        sample = memory[len(memory) - p - l :]
        self._y, self._u = sample[:p], sample[p:]
        # A memoryview is written faster than an array, and refuses any other shape or type.
        self._y_view: Any = self._y.data
        self._u_view: Any = self._u.data

    def put(self, y: Any, u: Any) -> None:
        """Copy a sample in. Each usual form has its own line, as this is most of a step's cost."""
        try:
            if type(y) is ndarray:
                self._y_view[:] = y
            elif isinstance(y, _NUMBERS) and len(self._y_view) == 1:
                self._y_view[0] = y
            else:
                _put(y, self._y, "y")
            if type(u) is ndarray:
                self._u_view[:] = u
            elif isinstance(u, _NUMBERS) and len(self._u_view) == 1:
                self._u_view[0] = u
            else:
                _put(u, self._u, "u")
        except (TypeError, ValueError, OverflowError):
            self._convert(y, u)

    def _convert(self, y: Any, u: Any) -> None:
        try:
            _put(y, self._y, "y")
            _put(u, self._u, "u")
        except DataError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise DataError(f"a sample must hold numbers: {error}") from None

    def refuse(self) -> None:
        """Raise for the value that made a kernel refuse the sample."""
        refuse_huge(self._y, "y")
        refuse_huge(self._u, "u")


def _put(values: Any, target: Array, name: str) -> None:
    if values is None:
        target.fill(np.nan)
    elif (type(values) is list and len(values) == len(target)) or (
        type(values) is ndarray and values.shape == target.shape
    ):
        target[...] = values
    else:
        array = as_floats(values, name)
        if array.size != len(target):
            raise DataError(f"{name} has {array.size} values, but the model takes {len(target)}")
        target[...] = array.ravel()


def checked_horizon(horizon: int, numbers_per_step: int = 1) -> int:
    try:
        steps = operator.index(horizon)
    except TypeError:
        steps = 0
    if not 1 <= steps <= MAX_HORIZON:
        raise DataError(f"horizon must be a whole number from 1 to {MAX_HORIZON}, not {horizon!r}")
    if steps * numbers_per_step > MAX_RESULT:
        raise DataError(
            f"these forecasts would hold {steps * numbers_per_step:,} numbers, and the limit is "
            f"{MAX_RESULT:,}; run the series in parts, or shorten the horizon"
        )
    return steps


def checked_plan(u: Any, horizon: int, l: int) -> Array:
    """Return the rows of a plan that lie within the horizon. Later ones cost nothing."""
    if (type(u) is list or (type(u) is ndarray and u.ndim)) and len(u) > horizon:
        u = u[:horizon]
    plan = as_series(u, "u", l)
    return plan if len(plan) <= horizon else plan[:horizon]


def checked_series(y: ArrayLike, u: ArrayLike | None, p: int, l: int) -> tuple[Array, Array]:
    """Return y (T, p) and u (T, l); without `u`, the second has no rows."""
    observations = as_series(y, "y", p)
    if u is None:
        return observations, np.empty((0, l))
    actions = as_series(u, "u", l)
    if len(actions) != len(observations):
        raise DataError(f"y has {len(observations)} ticks but u has {len(actions)}")
    return observations, actions
