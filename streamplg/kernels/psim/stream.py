"""One stream of a PSIM: take a sample, learn from the window that it completes, and forecast."""

import math

from streamplg.kernels.drivers import WARMING, Arithmetic
from streamplg.kernels.guard import GATE
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, copy, fill, lanes
from streamplg.kernels.psim.channels import (
    bounded,
    error_variance,
    note_error,
    observe,
    trust,
    widen,
)
from streamplg.kernels.psim.layout import (
    CHANNEL,
    EXTREMES,
    HIGHEST,
    LOWEST,
    SILENCE,
    WINDOWS,
    Layout,
    unpack,
)
from streamplg.kernels.psim.leader import absorb, refit
from streamplg.kernels.psim.vectors import affine, clip

_WARM = 3  # windows for each feature
_OUTAGE = 100  # ticks of silence on every channel, after which there is nothing to learn
# In ranges of a channel. No sound forecast gets this far, and an unsound one cannot overflow.
_REACH = 1e3


@inline
def _features(m: Layout, levels: Pointer, fed: Pointer, ticks: int, x: Pointer) -> None:
    """Write x from the levels that begin `lags` ticks before it, with `ticks` changes in all."""
    width, size = m.p + m.l, m.fed * m.p
    copy(levels + m.lags * width, x, width)
    copy(fed, x + width, size)
    for j in range(0, ticks * width, WIDTH):
        change = lanes(levels + (width + j), WIDTH)[0] - lanes(levels + j, WIDTH)[0]
        lanes(x + (width + size + j), WIDTH)[0] = change


@routine
def _advance(m: Layout, state: Pointer, levels: Pointer, fed: Pointer, predicted: Pointer) -> None:
    """Write m for the last of lags + 1 `levels`, given the m before it."""
    x, weights = m.scratch, state + m.weights
    _features(m, levels, fed, m.lags, x)
    affine(weights + m.inputs * m.outputs, weights, m.outputs, x, m.features, predicted)


@routine
def _review(m: Layout, state: Pointer, window: Pointer, errors: Pointer) -> None:
    """Write the window that began k ticks ago, and score the weights before they learn from it."""
    width, inputs, weights = m.p + m.l, errors + m.stride, state + m.weights
    _features(m, state + m.levels, state + m.states, m.lags + m.k, window)
    fill(window + m.window, WIDTH, 0.0)
    copy(window, inputs, m.features)
    for j in range(m.l):
        for h in range(m.k):
            inputs[m.features + h * m.l + j] = window[m.features + h * width + m.p + j]
    affine(weights + m.inputs * m.outputs, weights, m.outputs, inputs, m.inputs, errors)
    levels = state + (m.levels + (m.lags + 1) * width)
    readings = state + (m.readings + (m.lags + 1) * m.p)
    for i in range(m.p):
        error = window[m.features + i] - errors[i]
        errors[i] = 0.0
        if levels[i] == readings[i]:
            errors[i] = clip(error / math.sqrt(error_variance(m, state, i, 0)), -GATE, GATE)
        for h in range(1, m.k):
            error += window[m.features + h * width + i] - errors[h * m.p + i]
            if levels[h * width + i] == readings[h * m.p + i]:
                note_error(m, state, h * m.p + i, error)


@routine
def update(m: Layout, state: Pointer, y: Pointer, u: Pointer) -> float:
    width, now, fed = m.p + m.l, m.k + m.lags, m.fed * m.p
    levels, readings, states = state + m.levels, state + m.readings, state + m.states
    state[m.clock] += 1.0
    copy(levels + width, levels, now * width)
    copy(readings + m.p, readings, now * m.p)
    copy(states + fed, states, m.k * fed)
    score, heard = 0.0, False
    for i in range(m.p):
        score = max(score, observe(m, state, i, y[i]))
        heard |= 0.0 < state[m.channels + CHANNEL * i + SILENCE] < _OUTAGE
        # A wild state from early weights would stay in the learner's moments for long.
        extremes = state + (m.extremes + EXTREMES * i)
        span = extremes[HIGHEST] - extremes[LOWEST]
        for h in range(m.fed):
            states[m.k * fed + h * m.p + i] = clip(state[m.state + h * m.p + i], -span, span)
    first = state[m.clock] == 1.0 and state[m.counts + WINDOWS] == 0.0
    for j in range(m.l):
        widen(state + (m.extremes + EXTREMES * (m.p + j)), u[j], first)
    for tick in range(now if state[m.clock] > 1.0 else 0, now + 1):
        copy(u, levels + (tick * width + m.p), m.l)
    _advance(m, state, levels + m.k * width, states + m.k * fed, state + m.state)
    if m.learn and heard and state[m.clock] > now:
        window, errors = m.scratch, m.scratch + 2 * m.stride
        _review(m, state, window, errors)
        if absorb(m, state, window, errors):
            refit(m, state)
    state[WARMING] = state[m.clock] <= m.lags or state[m.counts + WINDOWS] < _WARM * m.features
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
    width, moves = m.p + m.l, m.scratch
    changes, predicted, levels = moves + m.stride, moves + 2 * m.stride, moves + 3 * m.stride
    responses, last = state + (m.weights + m.features * m.outputs), levels + m.lags * width
    copy(state + m.state, predicted, m.outputs)
    copy(state + (m.levels + m.k * width), levels, (m.lags + 1) * width)
    for start in range(0, horizon, m.k):
        steps = min(m.k, horizon - start)
        for j in range(m.l):
            for h in range(steps):
                action = last + ((h + 1) * width + m.p + j)
                action[0] = plan[(start + h) * stride + j]
                moves[h * m.l + j] = action[0] - action[-width]
        affine(predicted, responses, m.outputs, moves, (steps - 1) * m.l, changes)
        for i in range(m.p):
            level, silence = last[i], max(int(state[m.channels + CHANNEL * i + SILENCE]) - 1, 0)
            extremes = state + (m.extremes + EXTREMES * i)
            doubt = 1.0 - trust(m, state, i)
            for h in range(steps):
                change = changes[h * m.p + i] - doubt * predicted[h * m.p + i]
                level = bounded(extremes, level + change, _REACH)
                mean[(start + h) * m.p + i] = last[(h + 1) * width + i] = level
                variance = error_variance(m, state, i, silence + start + h)
                std[(start + h) * m.p + i] = math.sqrt(variance)
        if start + m.k < horizon:  # take these k steps for the truth, and go on from their end
            for h in range(1, m.k + 1):
                _advance(m, state, levels + h * width, predicted, predicted)
            copy(levels + m.k * width, levels, (m.lags + 1) * width)


@inline
def restart(m: Layout, state: Pointer) -> None:
    """Plain Python too, so that a model can make its first state with nothing compiled."""
    for i in range(m.clock, m.counts):
        state[i] = 0.0
    for i in range((m.k + m.lags + 1) * (m.p + m.l)):
        state[m.levels + i] = state[m.mean + i % (m.p + m.l)]
    state[WARMING] = 1.0


ARITHMETIC = Arithmetic("psim", unpack, update, forecast, restart)
