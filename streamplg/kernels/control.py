"""A controller's tick: a cPLG's, and then the law u = clip(gain s + reference r + bias).

Its params are the law, then the cPLG's. Its state is the cPLG's, then the setpoint r. Each update
leaves the command as the held action, so it counts as applied unless the next sample says more.
"""

from typing import NamedTuple

import numpy as np

from streamplg.kernels.cplg import filter as cplg
from streamplg.kernels.cplg.factor import measure_later
from streamplg.kernels.cplg.layout import Plant, stream
from streamplg.kernels.cplg.layout import unpack as unpack_plant
from streamplg.kernels.cplg.mean import propagate
from streamplg.kernels.drivers import HELD, Arithmetic
from streamplg.kernels.jit import inline
from streamplg.kernels.memory import WIDTH, Pointer, copy, lanes
from streamplg.records import Array


class Loop(NamedTuple):
    p: int
    l: int
    plant: Plant
    setpoint: int  # where it lies in a state
    law: Pointer  # a row for each action: gain, reference, bias, lower limit, upper limit
    action: Pointer  # scratch


def pack(law: Array, plant_params: Array, plant_state: Array) -> Array:
    head = [law.size + len(law), len(plant_state)]
    return np.concatenate([head, law.ravel(), np.zeros(len(law)), plant_params])


@inline
def unpack(params: Pointer) -> Loop:
    end = params + (2 + int(params[0]))
    plant = unpack_plant(end)
    return Loop(plant.p, plant.l, plant, int(params[1]), params + 2, end + -plant.l)


@inline
def _decide(m: Loop, s: Pointer, setpoint: Pointer, u: Pointer) -> None:
    n = m.plant.n
    for k in range(m.l):
        row = m.law + k * (n + m.p + 3)
        value = row[n + m.p]
        for j in range(n):
            value += row[j] * s[j]
        for i in range(m.p):
            value += row[n + i] * setpoint[i]
        u[k] = min(max(value, row[n + m.p + 1]), row[n + m.p + 2])


@inline
def update(m: Loop, state: Pointer, y: Pointer, u: Pointer) -> float:
    score = cplg.update(m.plant, state, y, u)
    _decide(m, stream(m.plant, state).mean, state + m.setpoint, state + HELD)
    return score


@inline
def forecast(
    m: Loop,
    state: Pointer,
    plan: Pointer,
    stride: int,
    horizon: int,
    mean: Pointer,
    std: Pointer,
    with_std: bool,
) -> None:
    """Forecast under the actions that the law would choose, in place of `plan`."""
    plant, f = m.plant, stream(m.plant, state)
    s, z, spare = f.mean, plant.rolled, plant.rolled + plant.height
    for h in range(horizon):
        _decide(m, s, state + m.setpoint, m.action)
        propagate(
            plant, lanes(plant.system, WIDTH), WIDTH, s, m.action, lanes(z, WIDTH), m.p + plant.n
        )
        copy(z, mean + h * m.p, m.p)
        s, z, spare = z + m.p, spare, z
    if with_std:
        copy(f.std, std, m.p)
        measure_later(plant, f, horizon, std)


@inline
def restart(m: Loop, state: Pointer) -> None:
    cplg.restart(m.plant, state)


ARITHMETIC = Arithmetic("control", unpack, update, forecast, restart)
