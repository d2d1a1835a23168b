"""From a model and a user's settings to a loop that is ready to run."""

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
from streamplg.control.margins import close, margins
from streamplg.control.plant import Plant
from streamplg.control.settings import Settings, square
from streamplg.control.trials import calmed
from streamplg.control.tuned import Design
from streamplg.control.tuning import candidates
from streamplg.cplg import CPLG
from streamplg.errors import ControlError
from streamplg.kernels.control import layout

_MOST_TRIED = 6
_LONGEST = 100_000  # ticks of a trial's phase


def synthesise(model: CPLG, settings: Settings, speed: float, weights: Weights | None) -> Design:
    spans = (settings.upper - settings.lower)[settings.commanded]
    plant = Plant(model, settings.commanded, settings.controlled, spans)
    tried: list[tuple[float, float, float, Design]] = []
    for fast, keen in islice(candidates(plant), _MOST_TRIED):
        miss, design = _design(plant, settings, fast, keen)
        tried.append((miss, fast, keen, design))
        if miss <= 1:
            break
    _, fast, keen, design = min(tried, key=lambda each: each[0])
    if speed == 1 and weights is None:
        return design
    return _design(plant, settings, min(fast * speed, 3.0), min(keen * speed, 3.0), weights)[1]


def _design(
    plant: Plant, settings: Settings, fast: float, keen: float, weights: Weights | None = None
) -> tuple[float, Design]:
    observer, lag = observer_at(plant, keen), 1 / fast + plant.delay / 4
    if weights is not None:  # an expert's cost is followed to the letter
        return 1.0, _assemble(plant, settings, _weighted(plant, weights), observer, lag)
    design = _assemble(plant, settings, regulator_at(plant, fast), observer, lag)
    return calmed(design, lag, observer.covariance, observer.wander)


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
    plant: Plant, settings: Settings, regulator: Regulator, observer: Observer, lag: float
) -> Design:
    model = plant.with_loads(observer.wander, observer.covariance + plant.at_unknown_rest())
    lds, n = plant.model.lds, len(plant.A)
    on_rest = regulator.gain[:, n:]
    bias = -on_rest @ np.r_[lds.y_offset, lds.u_offset]
    gain = np.column_stack([regulator.gain[:, :n] @ model.form.to_latent, on_rest, bias])
    columns = np.arange(len(settings.commanded))
    actions = np.column_stack(
        [columns, settings.lower, settings.upper, settings.rate, settings.safe]
    )
    channels = np.column_stack([settings.controlled, *settings.valid])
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
    ticks = min(int(25 * lag + 19 * plant.delay + 4 * (plant.ticks + slewing)), _LONGEST)
    return Design(plant, model, law, margins(plant, close(plant, regulator, observer)), ticks)
