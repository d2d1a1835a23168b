"""One stream of a PSIM: take a sample, learn from the window that it completes, and forecast."""

import math

from streamplg.kernels.drivers import WARMING, Arithmetic
from streamplg.kernels.guard import GATE
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, lanes
from streamplg.kernels.psim.channels import bounded, error_variance, note_error, observe
from streamplg.kernels.psim.layout import EXTREMES, HIGHEST, LOWEST, WINDOWS, Layout, unpack
from streamplg.kernels.psim.leader import absorb, refit
from streamplg.kernels.psim.vectors import affine, clear, move

_WARM = 3  # windows for each feature
# In ranges of a channel. No sound forecast gets this far, and an unsound one cannot overflow.
_REACH = 1e3


@inline
def _features(m: Layout, levels: Pointer, fed: Pointer, ticks: int, x: Pointer) -> None:
    """Write x from the levels that begin `lags` ticks before it, with `ticks` changes in all."""
    width, size = m.p + m.l, m.fed * m.p
    move(levels + m.lags * width, x, width)
    move(fed, x + width, size)
    for j in range(0, ticks * width, WIDTH):
        change = lanes(levels + (width + j), WIDTH)[0] - lanes(levels + j, WIDTH)[0]
        lanes(x + (width + size + j), WIDTH)[0] = change


@routine
def _advance(m: Layout, state: Pointer, levels: Pointer, predicted: Pointer) -> None:
    """Move m, in `predicted`, on to the last of lags + 1 `levels`."""
    x, weights = m.scratch, state + m.weights
    _features(m, levels, predicted, m.lags, x)
    affine(weights + m.inputs * m.outputs, weights, m.outputs, x, m.features, predicted)
    for i in range(m.p):
        extremes = state + (m.extremes + EXTREMES * i)
        reach = _REACH * (extremes[HIGHEST] - extremes[LOWEST])
        for h in range(m.fed):
            if not abs(predicted[h * m.p + i]) <= reach:
                predicted[h * m.p + i] = 0.0


@routine
def _review(m: Layout, state: Pointer, window: Pointer, errors: Pointer) -> bool:
    """Write the window that began k ticks ago, and score the weights before they learn from it.

    Return whether any channel was measured at its first step.
    """
    width, inputs, weights = m.p + m.l, errors + m.stride, state + m.weights
    _features(m, state + m.levels, state + m.states, m.lags + m.k, window)
    clear(window + m.window, WIDTH)
    move(window, inputs, m.features)
    for j in range(m.l):
        for h in range(m.k):
            inputs[m.features + h * m.l + j] = window[m.features + h * width + m.p + j]
    affine(weights + m.inputs * m.outputs, weights, m.outputs, inputs, m.inputs, errors)
    levels = state + (m.levels + (m.lags + 1) * width)
    readings = state + (m.readings + (m.lags + 1) * m.p)
    informative = False
    for i in range(m.p):
        error = window[m.features + i] - errors[i]
        errors[i] = 0.0
        if levels[i] == readings[i]:
            informative = True
            errors[i] = max(-GATE, min(GATE, error / math.sqrt(error_variance(m, state, i, 0))))
        for h in range(1, m.k):
            error += window[m.features + h * width + i] - errors[h * m.p + i]
            if levels[h * width + i] == readings[h * m.p + i]:
                note_error(m, state, h * m.p + i, error)
    return informative


@routine
def update(m: Layout, state: Pointer, y: Pointer, u: Pointer) -> float:
    width, now, fed = m.p + m.l, m.k + m.lags, m.fed * m.p
    levels, readings, states = state + m.levels, state + m.readings, state + m.states
    state[m.clock] += 1.0
    move(levels + width, levels, now * width)
    move(readings + m.p, readings, now * m.p)
    move(states + fed, states, m.k * fed)
    move(state + m.state, states + m.k * fed, fed)
    score = 0.0
    for i in range(m.p):
        score = max(score, observe(m, state, i, y[i]))
    for tick in range(now if state[m.clock] > 1.0 else 0, now + 1):
        move(u, levels + (tick * width + m.p), m.l)
    _advance(m, state, levels + m.k * width, state + m.state)
    if m.learn and state[m.clock] > now:
        window, errors = m.scratch, m.scratch + 2 * m.stride
        if _review(m, state, window, errors) and absorb(m, state, window, errors):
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
    move(state + m.state, predicted, m.outputs)
    move(state + (m.levels + m.k * width), levels, (m.lags + 1) * width)
    for start in range(0, horizon, m.k):
        steps = min(m.k, horizon - start)
        for j in range(m.l):
            for h in range(steps):
                action = last + ((h + 1) * width + m.p + j)
                action[0] = plan[(start + h) * stride + j]
                moves[h * m.l + j] = action[0] - action[-width]
        affine(predicted, responses, m.outputs, moves, (steps - 1) * m.l, changes)
        for i in range(m.p):
            level, silence = last[i], max(int(state[m.silences + i]) - 1, 0)
            extremes = state + (m.extremes + EXTREMES * i)
            for h in range(steps):
                level = bounded(extremes, level + changes[h * m.p + i], _REACH)
                mean[(start + h) * m.p + i] = last[(h + 1) * width + i] = level
                variance = error_variance(m, state, i, silence + start + h)
                std[(start + h) * m.p + i] = math.sqrt(variance)
        if start + m.k < horizon:  # take these k steps for the truth, and go on from their end
            for h in range(1, m.k + 1):
                _advance(m, state, levels + h * width, predicted)
            move(levels + m.k * width, levels, (m.lags + 1) * width)


@inline
def restart(m: Layout, state: Pointer) -> None:
    """Plain Python too, so that a model can make its first state with nothing compiled."""
    for i in range(m.clock, m.counts):
        state[i] = 0.0
    for i in range((m.k + m.lags + 1) * (m.p + m.l)):
        state[m.levels + i] = state[m.mean + i % (m.p + m.l)]
    state[WARMING] = 1.0


ARITHMETIC = Arithmetic("psim", unpack, update, forecast, restart)
