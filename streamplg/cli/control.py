"""`rehearse` and `steer`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from typer import Argument, Option

import streamplg as sp
from streamplg import wire
from streamplg.cli.control_options import ControlOptions, Numbers, builds_controller
from streamplg.cli.files import ModelPath, check_outputs
from streamplg.cli.terminal import console, printable, table


@builds_controller
def rehearse(
    control: ControlOptions,
    model: ModelPath,
    gain_error: Annotated[float, Option(help="By what share the gain may be off.")] = 0.3,
    delay_error: Annotated[float, Option(help="And the dead time.")] = 0.3,
    ticks: Annotated[int | None, Option(help="How long each run lasts.")] = None,
    report: Annotated[Path | None, Option(help="An HTML page to write, with the plots.")] = None,
) -> None:
    """Simulate a controller on its model, and on plants that differ from it."""
    from streamplg.control import rehearsal
    from streamplg.reports.rehearsal import HEADER, page, rows, summary

    check_outputs([report], [model])
    controller = control.controller(sp.load(model))
    runs = rehearsal.rehearse(controller, gain_error, delay_error, ticks)
    console().print(summary(controller), "", table(HEADER, rows(controller, runs)), sep="\n")
    if report:
        page(controller, runs).save(report)


def steer(
    stream: Annotated[str, Argument(help="A controlled stream.")],
    setpoint: Annotated[
        Numbers, Option(metavar="X", help="Once for each observation; nan for a free one.")
    ] = None,
    mode: Literal["off", "manual", "shadow", "automatic"] | None = None,
    action: Annotated[
        Numbers, Option(metavar="X", help="To hold in manual mode. Once for each action.")
    ] = None,
    to: Annotated[str, Option(metavar="ENDPOINT", help="The node.")] = wire.DEFAULT_REQUESTS,
    timeout: Annotated[float, Option(min=0, help="Seconds to wait for the node.")] = 5,
) -> None:
    """Change a loop's setpoint or mode in a running node, and print the loop's status as JSON."""
    from streamplg.service.client import request

    change = {"setpoint": setpoint or None, "mode": mode, "u": action or None}
    kind = "setpoint" if setpoint else "mode" if mode or action else "status"
    status = request(kind, stream, change, to, timeout)
    if warning := status.pop("warning", None):
        print(printable(f"warning: {warning}"), file=sys.stderr)
    print(msgspec.json.encode(status).decode())
