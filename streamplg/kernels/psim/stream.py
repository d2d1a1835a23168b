"""One stream of a PSIM: take a sample, learn from the window that it completes, and forecast."""

import math

from streamplg.kernels.drivers import WARMING, Arithmetic
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer, copy
from streamplg.kernels.psim.channels import error_variance, note_value, observe, widening
from streamplg.kernels.psim.expert import advance, feed_back
from streamplg.kernels.psim.layout import (
    CHANNEL,
    FROZEN,
    HIGHEST,
    LOWEST,
    MEAN,
    RANGE,
    SILENCE,
    Expert,
    Layout,
    expert,
    unpack,
)
from streamplg.kernels.psim.learning import learn
from streamplg.kernels.psim.mixture import mix, note_recent, share_out
from streamplg.kernels.psim.review import review
from streamplg.kernels.psim.vectors import clip

_WARM = 3  # reviews for each of the first expert's features that are not waves
_OUTAGE = 100  # ticks of silence on every channel, after which there is nothing to learn


@inline
def _take_in(m: Layout, state: Pointer, y: Pointer, u: Pointer) -> tuple[float, bool]:
    """Append a sample to the history. Return its score, and whether any channel is alive."""
    width, now = m.p + m.l, m.steps + m.lags
    levels, readings = state + m.levels, state + m.readings
    state[m.clock] += 1.0
    copy(levels + width, levels, now * width)
    copy(readings + m.p, readings, now * m.p)
    score, heard = 0.0, False
    for i in range(m.p):
        score = max(score, observe(m, state, i, y[i]))
        silence, level = state[m.channels + CHANNEL * i + SILENCE], levels + (now * width + i)
        heard |= 0.0 < silence < _OUTAGE
        if silence == 1.0 and state[m.clock] > 1.0:
            note_recent(m, state, i, level[0] - level[-width])
    for j in range(m.l):
        note_value(m, state, m.p + j, u[j])
    for tick in range(now if state[m.clock] > 1.0 else 0, now + 1):
        copy(u, levels + (tick * width + m.p), m.l)
    return score, heard


@inline
def _shift_states(m: Layout, e: Expert, state: Pointer, level: Pointer) -> None:
    """Append what the expert's map is fed at this tick."""
    states, predicted = state + e.states, state + e.state
    fed = states + m.steps * e.fed_size
    copy(states + e.fed_size, states, m.steps * e.fed_size)
    feed_back(m, e, state, predicted, fed)
    for i in range(e.squares * m.p):
        extremes, squares = state + (m.ranges + RANGE * i), fed + (e.fed * m.p + i)
        most = min(extremes[HIGHEST] - extremes[LOWEST], 1e50) ** 2
        error = level[i] - level[i - m.p - m.l] - state[m.change + i]
        squares[0] = clip(predicted[e.k * m.p + i], 0.0, most)
        squares[m.p] = clip(error * error, 0.0, most)


@routine
def update(m: Layout, state: Pointer, y: Pointer, u: Pointer) -> float:
    score, heard = _take_in(m, state, y, u)
    level, first = state + (m.levels + (m.steps + m.lags) * (m.p + m.l)), expert(m, 0)
    for index in range(m.experts):
        _shift_states(m, expert(m, index), state, level)
    if m.mode != FROZEN and heard and state[m.clock] > m.steps + first.first:
        worst = review(m, state)
        for index in range(m.experts):
            learn(m, state, index, worst)
    if m.maps:
        size, tick = first.noise - first.weights, min(int(state[m.clock]), m.maps) - 1
        copy(m.params + (m.schedule + tick * size), state + first.weights, size)
    for index in range(m.experts):
        e = expert(m, index)
        fed = state + (e.states + m.steps * e.fed_size)
        advance(m, e, state, level, fed, e.outputs, state + e.state)
    share_out(m, state)
    untaught = state[m.reviews] < _WARM * (first.features - first.waves)
    state[WARMING] = not m.maps and (untaught or state[m.clock] <= first.lags)
    return score


@routine
def forecast(
    m: Layout,
    state: Pointer,
    plan: Pointer,
    stride: int,
    horizon: int,
    mean: Pointer,
    std: Pointer,
    with_std: bool,
) -> None:
    level = state + (m.levels + (m.steps + m.lags) * (m.p + m.l))
    for h in range(horizon):
        copy(level, mean + h * m.p, m.p)
    mix(m, state, plan, stride, horizon, mean, std)
    for i in range(m.p):
        silence = max(int(state[m.channels + CHANNEL * i + SILENCE]) - 1, 0)
        factor = widening(m, state, i)
        for h in range(horizon):
            std[h * m.p + i] = math.sqrt(error_variance(m, state, i, silence + h)) * factor


@inline
def restart(m: Layout, state: Pointer) -> None:
    """Plain Python too, so that a model can make its first state with nothing compiled."""
    width = m.p + m.l
    for i in range(m.clock, m.losses):
        state[i] = 0.0
    for i in range((m.steps + m.lags + 1) * width):
        state[m.levels + i] = state[m.ranges + RANGE * (i % width) + MEAN]
    state[WARMING] = 1.0


ARITHMETIC = Arithmetic("psim", unpack, update, forecast, restart, may_learn=True)
