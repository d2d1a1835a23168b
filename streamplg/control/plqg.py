"""The controller that users hold."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamplg.control.design import design
from streamplg.cplg import CPLG
from streamplg.errors import ControlError
from streamplg.filtering import Engine, Filter, Forecast, Model
from streamplg.kernels import control
from streamplg.kernels.drivers import HELD
from streamplg.records import LARGEST, Array, as_floats


class _Loop(Filter):
    """A filter whose state holds a command and a setpoint."""

    @property
    def command(self) -> Array:
        return self._state[HELD : HELD + self._engine.l]

    @property
    def setpoint(self) -> Array:
        return self._state[-self._engine.p :]


class PLQG:
    """Brings a plant's observations to a setpoint, within limits on the actions.

    `setpoint` is a number or one for each observation, with None for one that is left free.
    `limits` is (lower, upper), each a number or one for each action.
    """

    def __init__(
        self, model: Model, setpoint: ArrayLike, limits: tuple[ArrayLike, ArrayLike] | None = None
    ) -> None:
        if not isinstance(model, CPLG):
            raise ControlError("a controller needs a cPLG, such as `fit` returns")
        p, l = len(model.signals.observations), len(model.signals.actions)
        if l == 0:
            raise ControlError("the model has no actions to command")
        self._controlled = ~np.isnan(_each(setpoint, p, "setpoint"))
        if not self._controlled.any():
            raise ControlError("at least one observation needs a setpoint")
        observer, law = design(model, self._controlled)
        plant = observer.engine(robust=True)
        self._engine = replace(
            plant,
            arithmetic=control.ARITHMETIC,
            params=control.pack(
                np.column_stack([law, *_limits(limits, l)]), plant.params, plant.start
            ),
            start=np.concatenate([plant.start, np.zeros(p)]),
            commands=True,
        )
        self._loop = _Loop(self._engine)
        self.setpoint = setpoint

    @property
    def setpoint(self) -> Array:
        """The observations to hold, NaN for those left free. Assign to change it."""
        return np.where(self._controlled, self._loop.setpoint, np.nan)

    @setpoint.setter
    def setpoint(self, values: ArrayLike) -> None:
        wanted = _each(values, len(self._controlled), "setpoint")
        if not np.array_equal(np.abs(wanted) <= LARGEST, self._controlled):
            raise ControlError("the setpoint must be finite for each controlled observation alone")
        self._loop.setpoint[:] = self._engine.start[-len(wanted) :] = np.nan_to_num(wanted)

    def step(self, y: ArrayLike | None, u: ArrayLike | None = None) -> Array:
        """Take a sample, and return the action for the next tick.

        `u` is the action that was really applied. Without it, the last command is taken to be.
        """
        self._loop.step(y, u)
        return self._loop.command.copy()

    def forecast(self, horizon: int) -> Forecast:
        """Forecast the observations under the actions that the controller plans."""
        return self._loop.forecast(horizon)

    def reset(self) -> None:
        """Begin a new trajectory."""
        self._loop.reset()

    def engine(self) -> Engine:
        """Return the loop ready for a node to run, with the present setpoint."""
        return replace(self._engine, start=self._engine.start.copy())


def _each(values: ArrayLike, count: int, name: str) -> Array:
    array = as_floats(values, name)
    if array.ndim > 1 or array.size not in (1, count):
        raise ControlError(f"{name} must be one number or {count}, not of shape {array.shape}")
    return np.broadcast_to(array, count)


def _limits(limits: tuple[ArrayLike, ArrayLike] | None, l: int) -> tuple[Array, Array]:
    try:
        lower, upper = (-np.inf, np.inf) if limits is None else limits
    except (TypeError, ValueError):
        raise ControlError(f"limits must be a pair (lower, upper), not {limits!r}") from None
    lower, upper = _each(lower, l, "the lower limit"), _each(upper, l, "the upper limit")
    if not np.all(lower < upper):
        raise ControlError("each lower limit must be a number below its upper limit")
    return lower, upper
