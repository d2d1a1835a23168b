"""`rehearse`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import streamplg as sp
from streamplg.cli.control_options import ControlOptions, builds_controller
from streamplg.cli.files import ModelPath, check_outputs
from streamplg.cli.terminal import console, table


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
    from streamplg.reports.rehearsal import HEADER, rows, summary

    check_outputs([report], [model])
    controller = control.controller(sp.load(model))
    runs = rehearsal.rehearse(controller, gain_error, delay_error, ticks)
    console().print(summary(controller), "", table(HEADER, rows(controller, runs)), sep="\n")
    if report:
        from streamplg.reports.rehearsal_page import rehearsal_page

        rehearsal_page(controller, runs).save(report)
