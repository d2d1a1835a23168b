"""A controller's tick, with its modes and its watchdog; its forecast; and a rehearsal."""

import math

from streamplg.kernels.control.law import decide, limited
from streamplg.kernels.control.layout import (
    ACTION,
    AUTOMATIC,
    BLIND,
    CHANNEL,
    COLUMN,
    CONTROLLED,
    FAULT,
    HIGHEST,
    LOWEST,
    MANUAL,
    MODE,
    NO_FAULT,
    OUT_OF_RANGE,
    PACE,
    SAFE,
    SHADOW,
    SILENT,
    Loop,
    Memory,
    memory,
    unpack,
)
from streamplg.kernels.cplg import filter as cplg
from streamplg.kernels.cplg.layout import stream
from streamplg.kernels.cplg.layout import unpack as unpack_plant
from streamplg.kernels.cplg.mean import propagate
from streamplg.kernels.cplg.spread import measure_later
from streamplg.kernels.drivers import HELD, Arithmetic
from streamplg.kernels.jit import inline, kernel, routine
from streamplg.kernels.memory import WIDTH, Pointer, copy, fill, lanes, pointer
from streamplg.records import Array


@inline
def _watch(m: Loop, own: Memory, y: Pointer, valid: Pointer) -> None:
    """Copy the values that are in range, and set the fault."""
    wild = missing = False
    for i in range(m.p):
        channel = m.channels + i * CHANNEL
        outside = y[i] < channel[LOWEST] or y[i] > channel[HIGHEST]
        valid[i] = math.nan if outside else y[i]
        wild |= outside
        missing |= channel[CONTROLLED] != 0 and math.isnan(valid[i])
    own.head[BLIND] = own.head[BLIND] + 1.0 if missing else 0.0
    fault = OUT_OF_RANGE if wild else SILENT if own.head[BLIND] > m.patience else NO_FAULT
    if math.isnan(m.actions[SAFE]):
        fault = NO_FAULT
    # A fault ends only with a sample that the loop can use.
    if fault != NO_FAULT or not missing:
        own.head[FAULT] = fault


@inline
def _start_here(m: Loop, own: Memory, s: Pointer, u: Pointer) -> None:
    """Put the reference where the plant is, so that closing the loop gives no bump."""
    plant = m.plant
    propagate(plant, lanes(plant.system, WIDTH), WIDTH, s, u, lanes(plant.z, WIDTH), m.p)
    copy(plant.z, own.reference, m.p)
    copy(plant.z, own.reference + m.p, m.p)


@inline
def _approach(m: Loop, own: Memory, reference: Pointer) -> None:
    for i in range(m.p):
        reference[m.p + i] += own.head[PACE] * (own.setpoint[i] - reference[m.p + i])
        reference[i] += own.head[PACE] * (reference[m.p + i] - reference[i])


@routine
def update(m: Loop, state: Pointer, y: Pointer, u: Pointer) -> float:
    own, valid, last = memory(m, state), m.scratch, m.scratch + m.p
    _watch(m, own, y, valid)
    score = cplg.update(m.plant, state, valid, u)
    s, mode, faulty = stream(m.plant, state).mean, own.head[MODE], own.head[FAULT] != NO_FAULT
    # The filter hears the applied action, but a move starts from the last command. An actuator
    # that rounds would otherwise swallow every small move.
    copy(u, last, m.l)
    for k in range(m.c):
        column = int(m.actions[k * ACTION + COLUMN])
        before = own.command[column] if mode == SHADOW else own.sent[column]
        last[column] = last[column] if math.isnan(before) else before
    copy(last, own.command, m.l)
    if mode == AUTOMATIC and not faulty:
        if math.isnan(own.reference[0]):
            _start_here(m, own, s, u)
        _approach(m, own, own.reference)
    else:
        own.reference[0], own.head[PACE] = math.nan, m.gentle_pace
    if mode >= SHADOW and not faulty:
        decide(m, s, own.reference if mode == AUTOMATIC else own.setpoint, last, own.command)
    else:
        for k in range(m.c):
            action = m.actions + k * ACTION
            column = int(action[COLUMN])
            if mode == MANUAL and not faulty:
                if math.isnan(own.manual[column]):
                    own.manual[column] = last[column]
                own.command[column] = limited(action, last[column], own.manual[column])
            else:
                own.command[column] = action[SAFE]
    if m.delivers and mode != SHADOW:
        copy(own.command, own.sent, m.l)
        copy(own.command, state + HELD, m.l)
    return score


@routine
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
    """Forecast under the actions that the controller will take, in place of `plan`."""
    plant, f, own = m.plant, stream(m.plant, state), memory(m, state)
    reference, last, action = m.scratch, m.scratch + 2 * m.p, m.scratch + (2 * m.p + m.l)
    closed = own.head[MODE] == AUTOMATIC and not math.isnan(own.reference[0])
    idle = own.head[MODE] == SHADOW or math.isnan(own.command[0])
    copy(own.reference, reference, 2 * m.p)
    copy(state + HELD if idle else own.command, action, m.l)
    s, z, spare = f.mean, plant.rolled, plant.rolled + plant.height
    for h in range(horizon):
        propagate(
            plant, lanes(plant.system, WIDTH), WIDTH, s, action, lanes(z, WIDTH), m.p + plant.n
        )
        copy(z, mean + h * m.p, m.p)
        s, z, spare = z + m.p, spare, z
        copy(action, last, m.l)
        if closed:
            _approach(m, own, reference)
            decide(m, s, reference, last, action)
        elif own.head[MODE] == MANUAL and own.head[FAULT] == NO_FAULT and not idle:
            for k in range(m.c):
                row = m.actions + k * ACTION
                column = int(row[COLUMN])
                if not math.isnan(own.manual[column]):
                    action[column] = limited(row, last[column], own.manual[column])
    if with_std:
        copy(f.std, std, m.p)
        measure_later(plant, f, horizon, std)


@inline
def restart(m: Loop, state: Pointer) -> None:
    """Forget the trajectory. The mode, the setpoint and the manual action stay."""
    own = memory(m, state)
    cplg.restart(m.plant, state)
    own.head[BLIND] = 0.0
    own.reference[0] = math.nan
    fill(own.command, m.l, math.nan)


ARITHMETIC = Arithmetic("control", unpack, update, forecast, restart)


@kernel
def rehearse(
    params: Array,
    state: Array,
    plant_params: Array,
    s: Array,
    setpoints: Array,
    loads: Array,
    y: Array,
    u: Array,
    settled: bool,
) -> None:
    """Close the loop on a plant that starts in the state `s`.

    `y` brings the sensor's noise and takes the noise-free observations. `u` brings the first
    action, and the actions that are only measured; `loads` are added to what reaches the plant.
    """
    m, plant = unpack(pointer(params)), unpack_plant(pointer(plant_params))
    own, measured = memory(m, pointer(state)), plant.errors
    for t in range(len(y)):
        for k in range(m.l):
            pointer(loads[t])[k] += u[t, k]
        felt = pointer(loads[t])
        rows = m.p + plant.n
        propagate(
            plant, lanes(plant.system, WIDTH), WIDTH, pointer(s), felt, lanes(plant.z, WIDTH), rows
        )
        copy(plant.z + m.p, pointer(s), plant.n)
        for i in range(m.p):
            measured[i], y[t, i] = plant.z[i] + y[t, i], plant.z[i]
        copy(pointer(setpoints[t]), own.setpoint, m.p)
        update(m, pointer(state), measured, pointer(u[t]))
        if settled:
            stream(m.plant, pointer(state)).calm[0] = m.plant.n + 1
        for k in range(m.c if t + 1 < len(y) else 0):
            column = int(m.actions[k * ACTION + COLUMN])
            u[t + 1, column] = own.command[column]
