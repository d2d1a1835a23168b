"""A rehearsal of a controller, in words and as a page."""

import numpy as np
from bokeh.models import Range1d

from streamplg.control import PLQG
from streamplg.control.rehearsal import Rehearsal
from streamplg.records import Array
from streamplg.reports.page import BLUE, GREEN, GREY, INK, ORANGE, RED, Page, plot

_POINTS = 1500  # of a curve
_COLOURS = (INK, BLUE, GREEN, ORANGE, RED)
HEADER = ("plant", "stable", "overshoot", "settles in")


def _duration(ticks: float, dt: float | None) -> str:
    rounded = float(f"{ticks * (dt or 1):.3g}")
    return f"{rounded:g} s" if dt else f"{rounded:g} ticks"


def _label(run: Rehearsal, dt: float | None) -> str:
    parts = [f"gain {run.gain - 1:+.0%}"] * (run.gain != 1)
    parts += [f"{_duration(abs(run.delay), dt)} {'later' if run.delay > 0 else 'sooner'}"] * bool(
        run.delay
    )
    return ", ".join(parts) or "the model"


def summary(controller: PLQG) -> str:
    margins, dt = controller.margins, controller.design.observer.dt
    low, high = margins.gain
    return (
        f"The loop stays stable from {low:.2g} to {high:.3g} times the model's gain, or with "
        f"{_duration(margins.delay, dt)} more dead time (phase margin {margins.phase:.0f}°). It "
        f"amplifies a disturbance at most {margins.sensitivity:.2f} times, and sensor noise moves "
        f"an action by {margins.noise:.1%} of its span."
    )


def rows(controller: PLQG, runs: list[Rehearsal]) -> list[tuple[str, ...]]:
    dt = controller.design.observer.dt
    return [
        (
            _label(run, dt),
            "yes" if run.stable else "NO",
            f"{run.overshoot:.1%}" if run.overshoot < 10 else "over 1000%",
            "never" if run.settling is None else _duration(run.settling, dt),
        )
        for run in runs
    ]


def page(controller: PLQG, runs: list[Rehearsal]) -> Page:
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
                legend_label=_label(run, signals.dt),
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
