"""The contract between a kind of model and the compiled loops that drive it.

A model compiles to two flat float64 arrays. `params` is shared by its streams, and may hold
scratch space. `state` is all that one stream remembers, so a copy of it is a checkpoint. Every
state begins with the same header:

    state[WARMING]              1 while forecasts should not be relied on yet
    state[STEADY]               1 if the last update left every forecast's std as it was
    state[HELD : HELD + l]      the last action, kept by the drivers

A kind's `Arithmetic` is four functions, made with `inline` or `routine`:

    unpack(params) -> m         a named tuple of sizes and pointers, with at least `p` and `l`
    update(m, state, y, u)      take a sample, NaN where y is missing; return its anomaly score
    forecast(m, state, plan, stride, horizon, mean, std, with_std)
                                write (horizon, p) values; u[t+1+h] is at plan + h * stride
    restart(m, state)           begin a new trajectory, keeping what was learned

The anomaly score is the worst channel's one-step error in standard deviations, or 0 if none came.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from streamplg.kernels.jit import inline, kernel
from streamplg.kernels.memory import Pointer, copy, pointer
from streamplg.records import LARGEST, Array

WARMING, STEADY, HELD = range(3)
REFUSED = -1.0  # in place of a score


class Arithmetic(NamedTuple):
    name: str
    unpack: Callable[[Pointer], Any]
    update: Callable[[Any, Pointer, Pointer, Pointer], float]
    forecast: Callable[[Any, Pointer, Pointer, int, int, Pointer, Pointer, bool], None]
    restart: Callable[[Any, Pointer], None]
    may_learn: bool = False


class Drivers(NamedTuple):
    step: Callable[[Array, Array], float]
    forecast: Callable[[Array, Array, Array], None]
    forecast_plan: Callable[[Array, Array, Array, Array, Array], bool]
    run: Callable[[Array, Array, Array, Array, Array, Array, Array, Array], bool]
    restart: Callable[[Array, Array], None]


@inline
def any_huge(values: Pointer, count: int) -> bool:
    huge = False
    for i in range(count):
        huge |= abs(values[i]) > LARGEST
    return huge


@inline
def hold(u: Pointer, held: Pointer, l: int) -> None:
    """Take the reported entries of an action; the others stay as they were."""
    for k in range(l):
        if not math.isnan(u[k]):
            held[k] = u[k]


@inline
def complete(u: Array, held: Pointer, plan: Array) -> None:
    """Fill `plan` from `u`, holding the previous action where `u` is NaN or has ended."""
    l = plan.shape[1]
    for k in range(l):
        last = held[k]
        for t in range(len(plan)):
            if t < len(u) and not math.isnan(pointer(u)[t * l + k]):
                last = pointer(u)[t * l + k]
            pointer(plan)[t * l + k] = last


@kernel
def fill_plan(plan: Array, held: Array) -> None:
    """Replace each NaN in `plan` by the action before it."""
    complete(plan, pointer(held), plan)


@functools.cache
def drivers(arithmetic: Arithmetic) -> Drivers:
    """Return the kernels behind a filter of this kind. Each compiles at its first call."""
    name, unpack, update, predict, begin, _ = arithmetic

    def step(params: Array, memory: Array) -> float:
        # The sample waits at the end of `memory`, since each argument adds to a call's cost.
        m, state = unpack(pointer(params)), pointer(memory)
        y = state + (len(memory) - m.p - m.l)
        if any_huge(y, m.p + m.l):
            return REFUSED
        hold(y + m.p, state + HELD, m.l)
        return update(m, state, y, state + HELD)

    def forecast(params: Array, memory: Array, out: Array) -> None:
        m, state, horizon = unpack(pointer(params)), pointer(memory), out.shape[1]
        predict(m, state, state + HELD, 0, horizon, pointer(out), pointer(out[1]), True)

    def forecast_plan(params: Array, memory: Array, u: Array, plan: Array, out: Array) -> bool:
        m, state, horizon = unpack(pointer(params)), pointer(memory), out.shape[1]
        if any_huge(pointer(u), u.size):
            return False
        complete(u, state + HELD, plan)
        predict(m, state, pointer(plan), m.l, horizon, pointer(out), pointer(out[1]), True)
        return True

    def run(
        params: Array,
        memory: Array,
        y: Array,
        u: Array,
        plan: Array,
        means: Array,
        stds: Array,
        scores: Array,
    ) -> bool:
        m, state = unpack(pointer(params)), pointer(memory)
        if any_huge(pointer(y), y.size) or any_huge(pointer(u), u.size):
            return False
        complete(u, state + HELD, plan)
        horizon = means.shape[1]
        size = horizon * m.p
        for t in range(len(y)):
            action = pointer(plan) + t * m.l
            pointer(scores)[t] = update(m, state, pointer(y) + t * m.p, action)
            mean, std = pointer(means) + t * size, pointer(stds) + t * size
            steady = t > 0 and state[STEADY] != 0
            predict(m, state, action + m.l, m.l, horizon, mean, std, not steady)
            if steady:
                copy(std + -size, std, size)
        copy(pointer(plan[len(plan) - 1]), state + HELD, m.l)
        return True

    def restart(params: Array, memory: Array) -> None:
        begin(unpack(pointer(params)), pointer(memory))

    return Drivers(
        kernel(step, name),
        kernel(forecast, name),
        kernel(forecast_plan, name),
        kernel(run, name),
        kernel(restart, name),
    )
