"""`export-c`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import streamplg as sp
from streamplg.cli.control_options import ControlOptions, builds_controller
from streamplg.cli.terminal import printable


@builds_controller
def export_c(
    control: ControlOptions,
    model: Annotated[Path, Argument(metavar="MODEL", help="The model file.")],
    output: Annotated[Path, Option("-o", "--output", help="The folder to write to.")] = Path(),
    name: Annotated[str, Option(help="Begins each file's name and each identifier.")] = "plg",
    precision: Annotated[Literal["float", "double"], Option(help="Of the arithmetic.")] = "float",
) -> None:
    """Write a model's filter as C99, with a self-test. With --setpoint, write its controller."""
    loaded = sp.load(model)
    # Any control option asks for a controller, so that none is dropped for want of a setpoint.
    source = loaded if control == ControlOptions() else control.controller(loaded)
    sources = sp.export_c(source, name, precision)
    for path in sources.save(output):
        print(printable(str(path)))
    if not isinstance(loaded, sp.CPLG):
        print("the C runs this PSIM's linear expert alone, and does not learn", file=sys.stderr)
    if sources.ranges is not None:
        for row in zip(loaded.signals.observations, sources.origin, sources.ranges, strict=True):
            message = "float holds while {} stays within {:.9g} +/- {:.3g}".format(*row)
            print(printable(message), file=sys.stderr)
