"""Steering a running loop: its setpoint and its mode. A controller and a node both do it here."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamplg.control.reach import unreachable
from streamplg.control.settings import Settings, each
from streamplg.control.tuned import Design
from streamplg.errors import ControlError
from streamplg.filtering import Filter
from streamplg.kernels.control import layout
from streamplg.kernels.control.layout import FAULT, MODE, MODES, PACE
from streamplg.kernels.drivers import HELD
from streamplg.records import LARGEST, Array

FAULTS = (None, "no usable observation has come", "an observation is out of its valid range")


class Helm:
    """A view of one loop's state."""

    def __init__(self, design: Design, settings: Settings, state: Array) -> None:
        self._design, self._settings = design, settings
        self._held = state[HELD : HELD + len(settings.commanded)]
        self._own = layout.memory_views(state, len(settings.controlled), len(settings.commanded))
        self.state = state
        self.command: Array = self._own.command
        self.manual: Array = self._own.manual

    @property
    def setpoint(self) -> Array:
        return np.where(self._settings.controlled, self._own.setpoint, np.nan)

    @property
    def mode(self) -> str:
        return MODES[int(self._own.head[MODE])]

    @property
    def fault(self) -> str | None:
        return FAULTS[int(self._own.head[FAULT])]

    def steer(
        self,
        setpoint: Any = None,
        mode: str | None = None,
        action: Any = None,
    ) -> None:
        """Make all of these changes, or none. An `action` implies manual mode, which holds it."""
        settings, own = self._settings, self._own
        mode = "manual" if mode is None and action is not None else mode
        wanted = None if setpoint is None else self._checked_setpoint(setpoint)
        manual = each(np.nan if action is None else action, len(settings.commanded), "action")
        inside = (settings.lower <= manual) & (manual <= settings.upper) & (abs(manual) <= LARGEST)
        if mode is not None and mode not in MODES:
            raise ControlError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
        if mode == "off" and np.isnan(settings.safe[settings.commanded]).any():
            raise ControlError("the mode off holds the safe action, and none is declared")
        if action is not None and (mode != "manual" or not inside[settings.commanded].all()):
            raise ControlError("an action needs the manual mode, and must be within the limits")
        if wanted is not None:
            own.setpoint[:] = wanted
            if self.mode == "automatic" and not self.fault:
                own.head[PACE] = self._design.law.pace
        if mode is not None and (mode != self.mode or action is not None):
            if self.mode == "shadow":  # somebody else has been acting
                self.forget_commands()
            own.head[MODE], own.manual[:] = MODES.index(mode), manual

    def sent(self) -> None:
        """Note that the command went out. It counts as applied unless a sample says otherwise."""
        commanded = self._settings.commanded
        np.copyto(self._held, self.command, where=commanded)
        self._own.sent[:] = self.command

    def forget_commands(self) -> None:
        """Go on from the applied action, and not from the last command."""
        self._own.sent[:] = np.nan

    def trip(self) -> None:
        """Put the safe action in place of the command, until a usable sample comes."""
        self._own.head[FAULT] = self._own.head[FAULT] or layout.SILENT
        self._own.reference[:], self._own.head[PACE] = np.nan, self._design.law.gentle_pace
        self.go_safe()

    def go_safe(self) -> None:
        self.command[:] = np.where(self._settings.commanded, self._settings.safe, self._held)

    def unreachable(self) -> str | None:
        """Say why the model cannot rest at the setpoint within the limits, if it cannot."""
        return unreachable(self._design.plant, self._settings, self.setpoint)

    def _checked_setpoint(self, values: ArrayLike) -> Array:
        controlled, (low, high) = self._settings.controlled, self._settings.valid
        wanted = each(values, len(controlled), "setpoint")
        if not np.array_equal(np.abs(wanted) <= LARGEST, controlled):
            raise ControlError("the setpoint must be finite for each controlled observation alone")
        if np.any((wanted < low) | (wanted > high)):
            raise ControlError("the setpoint must be within the valid range")
        return np.nan_to_num(wanted)


class SteeredFilter(Filter):
    """A new loop, whose commands count as applied, with its helm."""

    def __init__(self, design: Design, settings: Settings) -> None:
        super().__init__(design.engine(delivers=True))
        self.helm = Helm(design, settings, self._state)
