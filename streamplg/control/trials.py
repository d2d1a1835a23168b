"""Large steps against the limits, which a frequency response cannot foresee."""

from dataclasses import replace

import numpy as np

from streamplg.control.simulation import simulate
from streamplg.control.tuned import Design
from streamplg.kernels.control import layout
from streamplg.records import Array

_OVERSHOOT = 0.025  # of a setpoint's step, on a plant that is a little stronger than its model
_STRONGER = 1.06
_LEFT = 0.1  # of a load's worst error, that may remain at the end
_LAGS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.2, 3.3, 5.0, 8.0, 13.0)  # in the loop's own
# The setpoints, in what the actions' spans can do: a rest, three steps, and the load's turn.
_LEVELS = (0.0, 0.6, 0.15, 0.0, 0.0)


def calmed(design: Design, lag: float, settled: Array, wander: Array) -> tuple[float, Design]:
    """Slow the reference, in multiples of `lag` ticks, until steps overshoot little.

    Also return how far the best trial misses, where 1 is enough. Limits can make a loop ring that
    is robust in small signals, and then no reference is slow enough.
    """
    plant, actions, channels = design.plant, design.law.actions.copy(), design.law.channels.copy()
    # The trial has no watchdog, and its limits lie as if the plant rested off centre.
    lowest = plant.model.lds.u_offset[plant.commanded] - 0.3 * plant.spans
    limits = actions[:, layout.LOWER : layout.RATE]
    np.copyto(limits, np.column_stack([lowest, lowest + plant.spans]), where=np.isfinite(limits))
    actions[:, layout.SAFE], channels[:, layout.LOWEST :] = np.nan, (-np.inf, np.inf)
    trial = replace(design, observer=plant.with_loads(wander, settled))
    misses = {}
    for multiple in _LAGS:
        pace = -np.expm1(-1 / (multiple * lag)) if multiple else 1.0
        law = design.law._replace(pace=pace, actions=actions, channels=channels)
        misses[pace] = _miss(replace(trial, law=law))
        if misses[pace] <= 1:
            break
    else:  # where slowing hardly helps, it is not worth the wait
        pace = max(pace for pace, miss in misses.items() if miss <= 1.2 * min(misses.values()))
    law = design.law._replace(pace=pace, gentle_pace=min(pace, design.law.gentle_pace))
    return max(misses[pace], 1.0), replace(design, law=law)


def _miss(design: Design) -> float:
    """Step the setpoint, then the load. Return the worst miss, where 1 is enough."""
    plant, ticks, controlled = design.plant, design.ticks, design.plant.controlled
    direction = plant.reach @ plant.push
    steps = np.repeat(np.outer(_LEVELS, plant.ranges * direction), ticks, axis=0)
    setpoints, loads = (
        plant.model.lds.y_offset + steps,
        np.zeros((len(steps), len(plant.commanded))),
    )
    loads[-ticks:, plant.commanded] = -0.2 * plant.spans * plant.push
    loop = design.engine(delivers=True, robust=False)
    y, _ = simulate(loop, plant.model, setpoints, loads, gain=_STRONGER, settled=True)
    errors = ((y - setpoints) / plant.ranges)[:, controlled].reshape(len(_LEVELS), ticks, -1)
    if not np.abs(errors).max() < 1e6:
        return np.inf
    sizes = np.diff(_LEVELS[:-1])[:, None, None] * np.abs(direction[controlled]).max()
    overshoot = np.max(errors[1:-1] * np.sign(direction[controlled]) / sizes)
    left = np.abs(errors[-1, -ticks // 4 :]).max() / np.abs(errors[-1]).max()
    return float(max(overshoot / _OVERSHOOT, left / _LEFT))
