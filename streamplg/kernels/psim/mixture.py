"""Each expert's share of each channel's forecast.

Beside the experts stands one that expects no change, apart from the first expert's response to
planned actions. A mixture thus never learns to belittle the actions, not even under feedback, where
recorded actions make standing still look better than it is.
"""

import math

from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer, fill
from streamplg.kernels.psim.channels import square
from streamplg.kernels.psim.expert import near, roll
from streamplg.kernels.psim.layout import RANGE, WINDOWS, Layout, expert, vector

_RECENT_RATE, _RECENT_WEIGHT = 0.2, 0.5  # these bridge the ticks before a review sees a change
_CLEARLY = 0.95
_NEGLIGIBLE = 1e-4
TINY = 1e-300
SPARE = 5  # the first scratch vector that experts leave alone


@inline
def note_recent(m: Layout, state: Pointer, i: int, change: float) -> None:
    """Score each expert's last one-step forecast of channel i."""
    for index in range(m.experts + 1):
        expected = state[expert(m, index).state + i] if index < m.experts else 0.0
        recent = state + (m.recent + index * m.p + i)
        recent[0] += _RECENT_RATE * (square(change - expected) + TINY - recent[0])


@inline
def knows_enough(m: Layout, state: Pointer, index: int, age: int) -> bool:
    """Whether an expert has learned a little, and had all its lags `age` ticks ago."""
    if index == 0 or index == m.experts:
        return True
    e = expert(m, index)
    return bool(state[m.clock] - age > e.lags and 2 * state[e.counts + WINDOWS] > e.features)


@inline
def _is_fair(m: Layout, state: Pointer, index: int, i: int) -> bool:
    """Whether an expert's loss on channel i can be believed.

    Under feedback, recorded actions give later noise away, and can reward the wrong response of a
    flexible expert. One step ahead is still a fair test, so there it must then beat the first.
    """
    if index == 0 or index == m.experts or not state[m.feedback + i]:
        return True
    e = expert(m, index)
    better = state[e.noise + i] < _CLEARLY * state[expert(m, 0).noise + i]
    return bool(better or e.waves + e.memory == 0)


@routine
def share_out(m: Layout, state: Pointer) -> None:
    """Set the shares, by the inverse fourth power of loss, and the expected change."""
    for i in range(m.p):
        shares, least, total = state + (m.shares + i), math.inf, 0.0
        for index in range(m.experts + 1):
            at, loss = index * m.p + i, math.inf
            if knows_enough(m, state, index, 0) and _is_fair(m, state, index, i):
                loss = state[m.losses + at] + _RECENT_WEIGHT * state[m.recent + at] + TINY
            shares[index * m.p], least = loss, min(least, loss)
        for index in range(m.experts + 1):
            share = (least / shares[index * m.p]) ** 4 * math.exp(
                state[m.favours + index * m.p + i]
            )
            shares[index * m.p] = share if share > _NEGLIGIBLE else 0.0
            total += shares[index * m.p]
        state[m.change + i] = 0.0
        for index in range(m.experts + 1):
            shares[index * m.p] /= total
            if index < m.experts and shares[index * m.p]:
                own, first = state[expert(m, index).state + i], state[expert(m, 0).state + i]
                change = near(state + (m.ranges + RANGE * i), 0.0, first, own)
                state[m.change + i] += shares[index * m.p] * change


@inline
def _any(shares: Pointer, count: int) -> bool:
    found = False
    for i in range(count):
        found |= shares[i] != 0.0
    return found


@routine
def mix(
    m: Layout,
    state: Pointer,
    plan: Pointer,
    stride: int,
    horizon: int,
    out: Pointer,
    guide: Pointer,
) -> None:
    """Add the mixture's forecast of the movement from now to `out`. `guide` is scratch as large."""
    shares, still, spare = state + m.shares, state + (m.shares + m.experts * m.p), vector(m, SPARE)
    fill(spare, m.p, 1.0)
    fill(guide, horizon * m.p, 0.0)
    roll(m, expert(m, 0), state, 0, plan, stride, horizon, spare, guide, guide)
    for i in range(m.p):
        # The response to a plan is the forecast for it, less that for a held action.
        spare[i] = -still[i] if stride else 0.0
        for at in range(i, horizon * m.p, m.p):
            out[at] += (shares[i] - spare[i]) * guide[at]
    if _any(spare, m.p):
        held = state + (m.levels + (m.steps + m.lags) * (m.p + m.l) + m.p)
        roll(m, expert(m, 0), state, 0, held, 0, horizon, spare, out, guide)
    for index in range(1, m.experts):
        if _any(shares + index * m.p, m.p):
            e = expert(m, index)
            roll(m, e, state, 0, plan, stride, horizon, shares + index * m.p, out, guide)
