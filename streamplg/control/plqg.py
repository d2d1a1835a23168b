"""The controller that users hold."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamplg.control.design import Weights
from streamplg.control.helm import Helm, SteeredFilter
from streamplg.control.margins import Margins
from streamplg.control.settings import Pair, checked_settings
from streamplg.control.synthesis import synthesise
from streamplg.control.tuned import Design
from streamplg.cplg.model import linear
from streamplg.errors import ControlError, ModelError
from streamplg.filtering import Engine, Forecast, Model
from streamplg.records import Array


class UnreachableWarning(UserWarning):
    """By the model, the limits keep the plant from its setpoint. A real load may change that."""


class PLQG:
    """Brings a plant's observations to a setpoint, and holds them there.

    Each setting of the actions is a number or one for each, and likewise for the observations.

    Args:
        model: a cPLG, or a trained PSIM, whose linear expert is taken as it stands now.
        setpoint: None for an observation that is left free.
        limits: (lower, upper) of the actions.
        rate: the most that an action may change in one tick.
        speed: above 1 is faster and less robust than the default tuning, and below 1 is calmer.
        weights: an expert's cost, in place of the tuned one.
        measured: actions, by name or index, that are only measured, such as the wind.
        safe: the action for the mode off, and for when observations fail.
        valid: (lowest, highest) of the observations. One outside trips the watchdog.
        patience: ticks without a controlled observation, after which the watchdog trips.
        mode: "automatic", "shadow", "manual" or "off".
    """

    def __init__(
        self,
        model: Model,
        setpoint: ArrayLike,
        limits: Pair | None = None,
        *,
        rate: ArrayLike | None = None,
        speed: float = 1.0,
        weights: Weights | None = None,
        measured: Sequence[str | int] = (),
        safe: ArrayLike | None = None,
        valid: Pair | None = None,
        patience: int = 10,
        mode: str = "automatic",
    ) -> None:
        self.settings = settings = checked_settings(
            model.signals, setpoint, limits, rate, safe, valid, measured, patience
        )
        if not (isinstance(speed, Real) and 0.01 <= speed <= 100):
            raise ControlError(f"speed must be from 0.01 to 100, not {speed!r}")
        for name, commanded in zip(model.signals.actions, settings.commanded, strict=True):
            if commanded and name in model.unknown_effects:
                raise ControlError(
                    f"the model's log could not show {name}'s effect: {model.unknown_effects[name]}"
                )
        try:
            plant = linear(model)
        except ModelError as error:
            raise ControlError(str(error)) from None
        self.design: Design = synthesise(plant, settings, speed, weights)
        self._attach()
        self._helm.steer(mode=mode)
        self.setpoint = setpoint

    def _attach(self) -> None:
        self._filter = SteeredFilter(self.design, self.settings)
        self._helm = self._filter.helm
        self._step, self._command = self._filter.step, self._helm.command

    def step(self, y: ArrayLike | None, u: ArrayLike | None = None) -> Array:
        """Take a sample, and return the action for the next tick.

        `u` is the action that was really applied. Without it, the last command is taken to be. In
        shadow mode the result is only what the controller would do.
        """
        self._step(y, u)
        return self._command.copy()

    def forecast(self, horizon: int) -> Forecast:
        """Forecast the observations under the actions that the controller plans."""
        return self._filter.forecast(horizon)

    def reset(self) -> None:
        """Begin a new trajectory, with the same setpoint and mode."""
        self._filter.reset()
        self._helm.forget_commands()

    @property
    def setpoint(self) -> Array:
        """The observations to hold, NaN for those left free. Assign to change it."""
        return self._helm.setpoint

    @setpoint.setter
    def setpoint(self, values: ArrayLike) -> None:
        self._helm.steer(setpoint=np.nan if values is None else values)
        if cause := self._helm.unreachable():
            warnings.warn(cause, UnreachableWarning, stacklevel=2)

    @property
    def mode(self) -> str:
        """Assign to change it. Manual mode holds the last action, or the one given to `hold`."""
        return self._helm.mode

    @mode.setter
    def mode(self, mode: str) -> None:
        self._helm.steer(mode=mode)

    def hold(self, action: ArrayLike) -> None:
        """Go to manual mode, and move to this action at the allowed rate."""
        self._helm.steer(action=action)

    @property
    def fault(self) -> str | None:
        """Why the watchdog has put the safe action in place of the command, if it has."""
        return self._helm.fault

    @property
    def margins(self) -> Margins:
        return self.design.margins

    def engine(self, *, delivers: bool = False) -> Engine:
        """Return a new loop with this setpoint and mode, by default as a node runs it."""
        engine = self.design.engine(delivers=delivers)
        Helm(self.design, self.settings, engine.start).steer(self.setpoint, self.mode)
        return engine

    def __getstate__(self) -> tuple[Any, ...]:
        return self.design, self.settings, self._filter.snapshot()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.design, self.settings, snapshot = state
        self._attach()
        self._filter.restore(snapshot)
