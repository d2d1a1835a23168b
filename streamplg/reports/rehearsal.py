"""What a controller's rehearsal found, in words, for the terminal and the page alike."""

from streamplg.control import PLQG
from streamplg.control.rehearsal import Rehearsal
from streamplg.reports.wording import duration

HEADER = ("plant", "stable", "overshoot", "settles in")


def label(run: Rehearsal, dt: float | None) -> str:
    parts = [f"gain {run.gain - 1:+.0%}"] if run.gain != 1 else []
    if run.delay:
        parts.append(f"{duration(abs(run.delay), dt)} {'later' if run.delay > 0 else 'sooner'}")
    return ", ".join(parts) or "the model"


def summary(controller: PLQG) -> str:
    margins, dt = controller.margins, controller.design.observer.dt
    low, high = margins.gain
    return (
        f"The loop stays stable from {low:.2g} to {high:.3g} times the model's gain, or with "
        f"{duration(margins.delay, dt)} more dead time (phase margin {margins.phase:.0f}°). It "
        f"amplifies a disturbance at most {margins.sensitivity:.2f} times, and sensor noise moves "
        f"an action by {margins.noise:.1%} of its span."
    )


def rows(controller: PLQG, runs: list[Rehearsal]) -> list[tuple[str, ...]]:
    dt = controller.design.observer.dt
    return [
        (
            label(run, dt),
            "yes" if run.stable else "NO",
            f"{run.overshoot:.1%}" if run.overshoot < 10 else "over 1000%",
            "never" if run.settling is None else duration(run.settling, dt),
        )
        for run in runs
    ]
