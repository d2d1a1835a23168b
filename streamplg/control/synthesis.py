"""From a model and a user's settings to a loop that is ready to run."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from streamplg.control.design import (
    Observer,
    Regulator,
    Weights,
    observer_at,
    regulator,
    regulator_at,
)
from streamplg.control.margins import Margins, close, margins
from streamplg.control.plant import Plant
from streamplg.control.settings import Settings, square
from streamplg.control.simulation import simulate
from streamplg.control.tuning import candidates
from streamplg.cplg import CPLG
from streamplg.errors import ControlError
from streamplg.filtering import Engine
from streamplg.kernels.control import layout
from streamplg.kernels.control.loop import ARITHMETIC

_OVERSHOOT = 0.025  # of a setpoint's step, on a plant that is a little stronger than its model
_STRONGER = 1.06
_LAGS = (
    0.0,
    0.25,
    0.5,
    0.75,
    1.0,
    1.5,
    2.2,
    3.3,
    5.0,
    8.0,
    13.0,
)  # of the reference, in the loop's own
# The trial's setpoints, in what the actions' spans can do: a rest, three steps, and the load's turn.
_LEVELS = (0.0, 0.6, 0.15, 0.0, 0.0)
_LONGEST = 100_000  # ticks of a trial


@dataclass(frozen=True)
class Design:
    """A finished controller: an observer's model, and a law on that observer's state."""

    plant: Plant
    observer: CPLG
    law: layout.Law
    margins: Margins
    ticks: int  # in which the loop settles

    def engine(self, *, delivers: bool) -> Engine:
        """Return the loop in automatic mode, with a setpoint of zero."""
        base = self.observer.engine(robust=True)
        start = np.concatenate([base.start, np.full(layout.memory_size(base.p, base.l), np.nan)])
        own = layout.memory_views(start, base.p, base.l)
        own.head[:] = layout.AUTOMATIC, self.law.pace, 0, layout.NO_FAULT
        own.setpoint[:] = 0.0
        params = layout.pack(self.law, base.params, len(base.start), base.l, delivers=delivers)
        return replace(base, arithmetic=ARITHMETIC, params=params, start=start, commands=True)


def synthesise(model: CPLG, settings: Settings, speed: float, weights: Weights | None) -> Design:
    spans = (settings.upper - settings.lower)[settings.commanded]
    plant = Plant(model, settings.commanded, settings.controlled, spans)
    tried = []
    for fast, keen in islice(candidates(plant), 6):
        design = _assemble(
            plant, settings, regulator_at(plant, fast), observer_at(plant, keen), fast
        )
        fault, design = _calmed(design, settings, fast)
        tried.append((max(fault, 1.0), len(tried), fast, keen, design))
        if fault <= 1:
            break
    *_, fast, keen, design = min(tried)
    if speed == 1 and weights is None:
        return design
    fast, keen = min(fast * speed, 3.0), min(keen * speed, 3.0)
    law = regulator_at(plant, fast) if weights is None else _weighted(plant, weights)
    design = _assemble(plant, settings, law, observer_at(plant, keen), fast)
    return _calmed(design, settings, fast)[1] if weights is None else design


def _weighted(plant: Plant, weights: Weights) -> Regulator:
    errors = square(weights.errors, plant.p, "errors") * np.outer(
        plant.controlled, plant.controlled
    )
    moves = square(weights.moves, len(plant.commanded), "moves")
    moves = moves[np.ix_(plant.commanded, plant.commanded)]
    scaled = errors * np.outer(plant.ranges, plant.ranges)
    if np.linalg.eigvalsh(scaled)[0] < -1e-12 * scaled.max() or not 0 <= weights.lag < np.inf:
        raise ControlError("errors must be positive semidefinite, and lag at least zero")
    if np.linalg.eigvalsh(moves)[0] <= 0:
        raise ControlError("moves must be positive definite")
    return regulator(plant, errors, moves, weights.lag)


def _assemble(
    plant: Plant, settings: Settings, regulator: Regulator, observer: Observer, frequency: float
) -> Design:
    model, lds, n = plant.with_loads(observer.wander), plant.model.lds, len(plant.A)
    on_rest = regulator.gain[:, n:]
    bias = -on_rest @ np.r_[lds.y_offset, lds.u_offset]
    gain = np.column_stack([regulator.gain[:, :n] @ model.form.to_latent, on_rest, bias])
    columns = np.arange(len(settings.commanded))
    actions = np.column_stack(
        [columns, settings.lower, settings.upper, settings.rate, settings.safe]
    )
    channels = np.column_stack([settings.controlled, *settings.valid])
    lag = 1 / frequency + plant.delay / 4
    law = layout.Law(
        gain,
        regulator.coupling,
        actions[settings.commanded],
        channels,
        settings.patience,
        pace=1.0,
        gentle_pace=-np.expm1(-1 / max(2 * lag, plant.ticks / 2)),
    )
    slewing = np.max(plant.spans / settings.rate[settings.commanded])
    ticks = min(int(25 * (1 / frequency + plant.delay) + 4 * (plant.ticks + slewing)), _LONGEST)
    return Design(plant, model, law, margins(plant, close(plant, regulator, observer)), ticks)


def _calmed(design: Design, settings: Settings, frequency: float) -> tuple[float, Design]:
    """Slow the reference until large steps, against the limits, overshoot little.

    Return how far the best trial misses, where 1 is enough. Limits can make a loop ring that is
    robust in small signals, and then no reference is slow enough.
    """
    plant, tried = design.plant, []
    quiet = design.law.actions.copy()
    quiet[:, layout.SAFE] = np.nan
    anywhere = design.law.channels.copy()
    anywhere[:, layout.LOWEST], anywhere[:, layout.HIGHEST] = -np.inf, np.inf
    for lag in _LAGS:
        ticks = lag * (1 / frequency + plant.delay / 4)
        pace = -np.expm1(-1 / ticks) if ticks else 1.0
        law = design.law._replace(pace=pace, gentle_pace=min(pace, design.law.gentle_pace))
        trial = replace(design, law=law._replace(actions=quiet, channels=anywhere))
        tried.append((max(_trial(trial, settings), 1.0), lag, law))
        if tried[-1][0] <= 1:
            break
    # Where slowing hardly helps, it is not worth the wait.
    enough = 1.2 * min(fault for fault, *_ in tried)
    fault, _, law = tried[-1] if tried[-1][0] <= 1 else next(t for t in tried if t[0] <= enough)
    return fault, replace(design, law=law)


def _trial(design: Design, settings: Settings) -> float:
    """Step the setpoint, then the load. Return the worst miss, where 1 is enough."""
    plant, lds, ticks = design.plant, design.plant.model.lds, design.ticks
    commanded, controlled = settings.commanded, settings.controlled
    # The trial runs about the offsets, with the limits placed as if the plant rested off centre.
    actions = design.law.actions.copy()
    lowest = lds.u_offset[commanded] - 0.3 * plant.spans
    actions[:, layout.LOWER] = np.where(np.isfinite(actions[:, layout.LOWER]), lowest, -np.inf)
    actions[:, layout.UPPER] = np.where(
        np.isfinite(actions[:, layout.UPPER]), lowest + plant.spans, np.inf
    )
    engine = replace(design, law=design.law._replace(actions=actions)).engine(delivers=True)
    push = np.linalg.svd(plant.reach[controlled])[2][0]
    push *= np.sign(push.sum() or 1.0) / np.abs(push).max()
    direction = plant.reach @ push
    setpoints = lds.y_offset + np.repeat(np.outer(_LEVELS, plant.ranges * direction), ticks, axis=0)
    loads = np.zeros((len(setpoints), len(commanded)))
    loads[-ticks:, commanded] = -0.2 * plant.spans * push
    y, _ = simulate(engine, plant.model, setpoints, loads, gain=_STRONGER)
    errors = ((y - setpoints) / plant.ranges)[:, controlled].reshape(len(_LEVELS), ticks, -1)
    if not np.isfinite(errors).all():
        return np.inf
    sizes = np.diff(_LEVELS[:-1])[:, None, None] * np.abs(direction[controlled]).max()
    overshoot = np.max(errors[1:-1] * np.sign(direction[controlled]) / sizes)
    left = np.abs(errors[-1, -ticks // 4 :]).max() / np.abs(errors[-1]).max()
    return float(max(overshoot / _OVERSHOOT, left / 0.1))
