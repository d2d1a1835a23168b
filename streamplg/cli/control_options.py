"""The options that describe a controller, stated once for every command that builds one."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import streamplg as sp
from streamplg.cli.option_groups import shown_warnings, takes
from streamplg.errors import ControlError

Numbers = list[float] | None


def _each(help: str) -> Any:
    return Option(metavar="X", help=f"{help} Once for all, or once for each.")


@dataclass
class ControlOptions:
    setpoint: Annotated[Numbers, _each("An observation's setpoint; nan leaves it free.")] = None
    lower: Annotated[Numbers, _each("An action's lower limit.")] = None
    upper: Annotated[Numbers, _each("An action's upper limit.")] = None
    rate: Annotated[Numbers, _each("The most that an action may change in a tick.")] = None
    speed: Annotated[float, Option(help="Above 1 is faster, and below 1 is calmer.")] = 1.0
    measured: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An action that is only measured. Repeatable."),
    ] = None
    safe: Annotated[Numbers, _each("The action for when observations fail.")] = None
    lowest: Annotated[Numbers, _each("An observation's lowest valid value.")] = None
    highest: Annotated[Numbers, _each("An observation's highest valid value.")] = None
    patience: Annotated[int, Option(help="Ticks without observations that are tolerated.")] = 10

    def controller(self, model: "sp.Model") -> "sp.PLQG":
        if not self.setpoint:
            raise ControlError("give a setpoint with --setpoint X")
        endless = float("inf")
        with shown_warnings():
            return sp.PLQG(
                model,
                self.setpoint,
                (self.lower or -endless, self.upper or endless),
                rate=self.rate or None,
                speed=self.speed,
                measured=self.measured or (),
                safe=self.safe or None,
                valid=(self.lowest or -endless, self.highest or endless),
                patience=self.patience,
            )


builds_controller = takes(ControlOptions, "control")
