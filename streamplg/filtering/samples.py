"""Checks on what callers pass to a filter."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamplg.errors import DataError
from streamplg.records import Array, as_floats, as_series, refuse_huge

MAX_HORIZON = 1_000_000
MAX_RESULT = 2**30  # numbers in the forecasts of one call: 8 GiB each of means and stds


class Inlet:
    """The place where a kernel reads the next sample: the last p + l items of `memory`."""

    __slots__ = ("_numbers", "_u", "_u_shape", "_y", "_y_shape")

    def __init__(self, memory: Array, p: int, l: int) -> None:
        sample = memory[len(memory) - p - l :]
        self._y, self._u = sample[:p], sample[p:]
        self._y_shape, self._u_shape = (p,), (l,)
        self._numbers: Any = sample.data  # a memoryview takes a float faster than an array does

    def put(self, y: Any, u: Any) -> None:
        """Copy a sample in. Each usual form has its own line, as this is most of a step's cost."""
        try:
            if isinstance(y, float) and self._y_shape == (1,):
                self._numbers[0] = y
            elif type(y) is np.ndarray and y.shape == self._y_shape:
                self._y[...] = y
            else:
                _put(y, self._y, "y")
            if isinstance(u, float) and self._u_shape == (1,):
                self._numbers[-1] = u
            elif type(u) is np.ndarray and u.shape == self._u_shape:
                self._u[...] = u
            else:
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
    elif type(values) is list and len(values) == len(target):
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


def checked_series(y: ArrayLike, u: ArrayLike | None, p: int, l: int) -> tuple[Array, Array]:
    """Return y (T, p) and u (T, l); without `u`, the second has no rows."""
    observations = as_series(y, "y", p)
    if u is None:
        return observations, np.empty((0, l))
    actions = as_series(u, "u", l)
    if len(actions) != len(observations):
        raise DataError(f"y has {len(observations)} ticks but u has {len(actions)}")
    return observations, actions
