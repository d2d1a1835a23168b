"""Where a controller keeps its numbers: after a cPLG's in the state, and before them in params."""

from typing import NamedTuple

import numpy as np

from streamplg.kernels.cplg.layout import Plant
from streamplg.kernels.cplg.layout import unpack as unpack_plant
from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer, integers
from streamplg.records import Array

MODES = ("off", "manual", "shadow", "automatic")
OFF, MANUAL, SHADOW, AUTOMATIC = range(4)
# Why the watchdog has put the safe action in place of the command.
NO_FAULT, SILENT, OUT_OF_RANGE = range(3)

# The head of a loop's state. BLIND counts the ticks since every controlled channel last came.
MODE, PACE, BLIND, FAULT, HEAD = range(5)
# A commanded action's row of `actions`. SAFE is NaN if none was declared.
COLUMN, LOWER, UPPER, RATE, SAFE, ACTION = range(6)
# An observation's row of `channels`.
CONTROLLED, LOWEST, HIGHEST, CHANNEL = range(4)
_SIZES = 5  # whole numbers at the head of params; the gentle pace follows them


class Law(NamedTuple):
    """A control law in the predictive state s of its observer."""

    gain: Array  # (c, n + p + l + 1), for the c commanded actions
    coupling: Array  # (c, c): the cost-to-go's curvature in the command
    actions: Array  # (c, ACTION)
    channels: Array  # (p, CHANNEL)
    patience: int  # ticks without an observation, after which the watchdog trips
    pace: float  # of the reference after a new setpoint
    gentle_pace: float  # and when the loop closes


class Loop(NamedTuple):
    p: int
    l: int
    c: int
    plant: Plant
    own: int  # where the loop's part of a state begins
    patience: int
    delivers: bool  # whether each command is taken as sent; a node knows better
    gentle_pace: float
    gain: Pointer
    coupling: Pointer
    actions: Pointer
    channels: Pointer
    scratch: Pointer


class Memory(NamedTuple):
    """The loop's part of a state, as pointers in a kernel and as arrays outside."""

    head: Pointer
    setpoint: Pointer
    reference: Pointer  # and then the first lag's output; NaN until the loop closes
    manual: Pointer  # the action to hold in that mode
    command: Pointer
    sent: Pointer  # the last command that went out, or NaN to go on from the applied action


def memory_size(p: int, l: int) -> int:
    return HEAD + 3 * p + 3 * l


def memory_views(state: Array, p: int, l: int) -> Memory:
    own = state[len(state) - memory_size(p, l) :]
    return Memory(*np.split(own, np.cumsum([HEAD, p, 2 * p, l, l])))


@inline
def memory(m: Loop, state: Pointer) -> Memory:
    setpoint = state + (m.own + HEAD)
    manual = setpoint + 3 * m.p
    return Memory(state + m.own, setpoint, setpoint + m.p, manual, manual + m.l, manual + 2 * m.l)


def pack(law: Law, plant_params: Array, plant_state: int, l: int, *, delivers: bool) -> Array:
    c, p = len(law.gain), len(law.channels)
    body = np.concatenate([*(part.ravel() for part in law[:4]), np.zeros(2 * p + 2 * l + c)])
    header = [len(body), c, plant_state, law.patience, delivers, law.gentle_pace]
    return np.concatenate([header, body, plant_params])


@inline
def unpack(params: Pointer) -> Loop:
    size, c, own, patience, delivers = integers(params, _SIZES)
    gain = params + (_SIZES + 1)
    plant = unpack_plant(gain + size)
    p, l = plant.p, plant.l
    coupling = gain + c * (plant.n + p + l + 1)
    actions = coupling + c * c
    channels = actions + c * ACTION
    scratch = channels + p * CHANNEL
    gentle = params[_SIZES]
    return Loop(
        p,
        l,
        c,
        plant,
        own,
        patience,
        delivers != 0,
        gentle,
        gain,
        coupling,
        actions,
        channels,
        scratch,
    )
