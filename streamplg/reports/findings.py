"""What an evaluation found, in words and tables, for the terminal and the page alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamplg.fitting.evaluation import Evaluation
from streamplg.fitting.responses import ROUGH, Response
from streamplg.reports.wording import duration, number

_CHANCE = 0.01  # white errors are called correlated once in a hundred logs
_SHAPELESS = 0.4  # numbers that miss a response by this part of its peak would mislead
_SLIGHT = 0.1  # a correlation below this explains under 1% of the errors' variance


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1  # the columns after these hold numbers


@dataclass(frozen=True)
class Findings:
    """A model's evaluation on whole logs, and after a fit, that on ticks which were held out."""

    whole: Evaluation
    held_out: Evaluation | None = None
    basis: str = "Forecast errors"  # which ticks and which model the errors are of

    @property
    def judged(self) -> Evaluation:
        return self.held_out or self.whole

    @property
    def warnings(self) -> list[str]:
        return [
            f"The log that this model was fitted on could not show the effect of {action}: "
            f"{reason.rstrip('.')}. Do not rely on the model for a change of {action}."
            for action, reason in self.whole.model.unknown_effects.items()
        ]

    @property
    def verdict(self) -> str:
        if np.isnan(score := self.judged.score):
            return "No observation moves in these ticks, so there is no score."
        worse = ": the model is no better than that" * (score >= 1)
        return f"Squared error is {score:.3g} of that of repeating the last value{worse}."

    def worst(self, most: int) -> list[int]:
        """Return the channels, in their order, that gain least on repeating the last value."""
        error, naive = (np.nansum(x**2, axis=0) for x in (self.judged.rms, self.judged.naive_rms))
        return sorted(np.argsort(-error / np.where(naive > 0, naive, np.inf))[:most].tolist())

    def errors(self, channels: Sequence[int], most_steps: int) -> Table:
        found, horizon = self.judged, len(self.judged.rms)
        spread = np.rint(np.geomspace(1, horizon, most_steps)).astype(int)
        steps = range(horizon) if horizon <= most_steps else np.unique(spread) - 1
        rows = [
            [
                found.observations[i] * bool(h == 0),
                str(h + 1),
                number(found.rms[h, i], 4),
                number(found.naive_rms[h, i], 4),
                _percent(found.coverage[h, i]),
            ]
            for i in channels
            for h in steps
        ]
        header = [
            "observation",
            "steps ahead",
            "RMS error",
            "repeating the last",
            "in 90% interval",
        ]
        some = f" (the worst {len(channels)} of {len(found.observations)} observations)"
        return Table(self.basis + some * (len(channels) < len(found.observations)), header, rows)

    def checks(self, channels: Sequence[int]) -> Table:
        runs = {"free-run fit": self.whole}
        if self.held_out:
            runs |= {"held out": self.held_out}
        title = "Whiteness, and the fit of a free run on the actions alone (100% is perfect)"
        if not self.whole.model.signals.actions:
            runs, title = {}, "Whiteness"
        rows = [
            [
                self.whole.observations[i],
                self._whiteness(i),
                *(self._free_run(each, i) for each in runs.values()),
            ]
            for i in channels
        ]
        return Table(title, ["observation", "one-step errors", *runs], rows, 2)

    def _free_run(self, found: Evaluation, channel: int) -> str:
        """The fit is relative to the movement, so on a step test's flat end it would mislead."""

        def span(each: Evaluation) -> float:
            y = np.concatenate([[], *(trace.record.y[:, channel] for trace in each.traces)])
            return float(np.ptp(known)) if len(known := y[~np.isnan(y)]) else 0.0

        fit = found.free_run[channel]
        return "too flat" if fit < 0.5 and span(found) < span(self.whole) / 5 else _percent(fit)

    def _whiteness(self, channel: int) -> str:
        chance, correlation = self.judged.whiteness[channel], self.judged.correlation[:, channel]
        if np.isnan(chance) or not self.judged.naive_rms[0, channel] > 0:
            return "-"
        lag = int(np.abs(correlation).argmax())
        word = "nearly white" if abs(correlation[lag]) < _SLIGHT else "correlated"
        return "white" if chance > _CHANCE else f"{word}, {correlation[lag]:.2f} at lag {lag + 1}"

    def effects(self, most: int) -> Table:
        responses = self.whole.responses
        strongest = sorted(np.argsort([-each.strength for each in responses])[:most])
        some = f" (the strongest {most} of {len(responses)})" * (len(responses) > most)
        return Table(
            f"Response to a step of one unit{some}",
            ["action", "observation", "dynamics", "dead time", "gain"],
            [_effect(responses[i]) for i in strongest],
            3,
        )


def _effect(response: Response) -> list[str]:
    shape, curve, dt = response.shape, response.curve, response.dt
    tick = dt or 1.0

    def span(time: float) -> str:
        return duration(time / tick, dt)

    words, gain = [], number(shape.gain)
    if shape.kind == "integrates":
        words, gain = ["integrates"], f"{gain} per {'s' if dt else 'tick'}"
    if lags := shape.time_constants:
        words.append(f"time constant{'s' * (len(lags) > 1)} {' and '.join(map(span, lags))}")
    elif shape.kind == "settles":
        words.append("moves within a tick")
    if shape.kind == "returns":
        peak = int(np.abs(curve).argmax())
        words.append(f"peaks at {number(curve[peak])} after {duration(peak, dt)}, then fades")
    if shape.period > 0:
        words.append(f"oscillates, period {span(shape.period)}")
    if shape.damping > 0:
        words.append(f"damping {shape.damping:.2g}")
    words += {"none": ["no effect"], "unstable": ["unstable: it runs away"]}.get(shape.kind, [])
    if shape.misfit > ROUGH:
        words[0] = f"roughly: {words[0]}"
    if shape.kind in ("settles", "oscillates"):
        share = curve / shape.gain
        overshoots = shape.kind == "settles" and share.max() > 1 + ROUGH
        words += ["starts the wrong way"] * bool(share[: share.argmax() + 1].min() < -ROUGH)
        words += [f"overshoots by {share.max() - 1:.0%}"] * bool(overshoots)
    if shape.misfit > _SHAPELESS:
        words = [f"no simple shape; peaks at {number(curve[np.abs(curve).argmax()])}"]
    dead = "-" if np.isnan(shape.dead_time) else duration(round(shape.dead_time / tick, 1), dt)
    return [response.action, response.observation, ", ".join(words), dead, gain]


def _percent(share: float) -> str:
    if share < -10:
        return "runs away"
    return "-" if np.isnan(share) else f"{share:.{int(0.995 <= share < 1)}%}"
