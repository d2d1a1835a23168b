"""The page that shows a controller's rehearsal."""

import numpy as np
from bokeh.models import Range1d

from streamplg.control import PLQG
from streamplg.control.rehearsal import Rehearsal
from streamplg.records import Array
from streamplg.reports.page import BLUE, GREEN, GREY, INK, ORANGE, RED, Page, plot
from streamplg.reports.rehearsal import HEADER, label, rows, summary

_POINTS = 1500  # of a curve
_COLOURS = (INK, BLUE, GREEN, ORANGE, RED)


def rehearsal_page(controller: PLQG, runs: list[Rehearsal]) -> Page:
    signals, settings = controller.design.observer.signals, controller.settings
    result = Page(
        f"Rehearsal for {', '.join(np.compress(settings.controlled, signals.observations))}"
    )
    result.text(summary(controller))
    if not all(run.stable for run in runs):
        result.warning("On some of these plants the loop does not come to rest. Lower the speed.")
    result.table(HEADER, rows(controller, runs))
    result.text("The plant starts at rest, away from the setpoint. A load comes at half time.")
    every = 1 + len(runs[0].y) // _POINTS
    times = np.arange(0, len(runs[0].y), every) * (signals.dt or 1)

    def add(name: str, curves: list[Array], marks: list[float]) -> None:
        # A plant that runs away must not flatten the others.
        shown = np.concatenate(
            [c for c, run in zip(curves, runs, strict=True) if run.stable] or curves[:1]
        )
        low, high = float(np.nanmin(shown)), float(np.nanmax(shown))
        margin = 0.08 * (high - low) or 1.0
        figure = plot(
            "seconds" if signals.dt else "ticks", y_range=Range1d(low - margin, high + margin)
        )
        figure.hspan(
            y=[mark for mark in marks if np.isfinite(mark)], color=GREY, line_dash="dashed"
        )
        for curve, run, colour in reversed(list(zip(curves, runs, _COLOURS, strict=False))):
            width = 2 if colour == INK else 1
            figure.line(
                times,
                curve[::every],
                color=colour,
                width=width,
                legend_label=label(run, signals.dt),
            )
        figure.legend.ncols = 3
        result.plots((name, figure))

    for i, name in enumerate(signals.observations):
        add(
            f"{name}, without sensor noise", [run.y[:, i] for run in runs], [controller.setpoint[i]]
        )
    for j in np.flatnonzero(settings.commanded):
        limits = [settings.lower[j], settings.upper[j]]
        add(f"{signals.actions[j]}, as commanded", [run.u[:, j] for run in runs], limits)
    return result
