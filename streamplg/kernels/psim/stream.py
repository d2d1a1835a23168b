"""One stream of a PSIM: take a sample, learn from the window that it completes, and forecast."""

import math

from streamplg.kernels.drivers import HELD, WARMING, Arithmetic
from streamplg.kernels.guard import GATE, GUARD_SIZE, admits
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer, copy, fill, padded
from streamplg.kernels.psim import leader
from streamplg.kernels.psim.layout import (
    EXTREMES,
    FIELDS,
    FINEST,
    HIGHEST,
    LARGEST_CHANGE,
    LOWEST,
    WINDOWS,
    Layout,
    Machine,
    layout_of,
    unpack,
)
from streamplg.kernels.psim.vectors import affine

_ERROR_MEMORY = 200.0  # ticks over which errors are averaged
_FEW = 8  # errors, too few to judge a value by
_REACH = 4.0  # a predicted change is at most this many times the largest seen
_TOP_SCORE = 1e6


@inline
def _row(m: Layout, state: Pointer, age: int) -> Pointer:
    """Return x as it was `age` ticks ago, at most k."""
    slot = (int(state[m.clock]) + m.k + 1 - age) % (m.k + 1)
    return state + (m.history + slot * (m.features + m.p))


@routine
def _advance(m: Layout, state: Pointer, last: Pointer, x: Pointer, predicted: Pointer) -> None:
    """Complete x, which has its levels and newest changes, and move m in `predicted` on a tick."""
    width = m.p + m.l
    copy(last + width, x + 2 * width, (m.lags - 1) * width)
    copy(predicted, x + (1 + m.lags) * width, m.fed * m.p)
    weights = state + m.weights
    affine(weights + m.inputs * m.outputs, weights, m.outputs, x, m.features, predicted)
    # Nothing makes learned weights stable, so the state that they feed back is bounded.
    for i in range(m.p):
        reach = _REACH * state[m.extremes + EXTREMES * i + LARGEST_CHANGE]
        for h in range(m.k):
            predicted[h * m.p + i] = max(-reach, min(reach, predicted[h * m.p + i]))


@routine
def _error_variance(m: Layout, state: Pointer, i: int, ahead: int) -> float:
    """Return the variance of channel i's error, `ahead` + 1 ticks after its last value."""
    variances = state + (m.variances + i)
    result = max(variances[0], variances[min(ahead, m.k - 1) * m.p])
    if ahead >= m.k:
        half = m.k // 2
        slope = (result - (variances[(half - 1) * m.p] if half else 0.0)) / (m.k - half)
        ceiling = max(result, 2.0 * leader.variance(m, state, i))
        result = min(result + max(slope, 0.0) * (ahead + 1 - m.k), ceiling)
    # One step of a coarse sensor is never an outlier, however long it has been still.
    finest = state[m.extremes + EXTREMES * i + FINEST] / (GATE - 1.0)
    return float(max(result, finest * finest, 1e-300))


@inline
def _note_error(m: Layout, state: Pointer, index: int, square: float) -> None:
    samples = state[m.samples + index] = min(state[m.samples + index] + 1.0, _ERROR_MEMORY)
    state[m.variances + index] += (square - state[m.variances + index]) / samples


@inline
def _begin_channel(m: Layout, state: Pointer, i: int, value: float) -> None:
    """Take a trajectory's first value, as if the channel had always been there."""
    for age in range(m.k + 1):
        _row(m, state, age)[i] = value
    if state[m.samples + i] == 0.0:
        extremes = state + (m.extremes + EXTREMES * i)
        state[m.mean + i] = extremes[LOWEST] = extremes[HIGHEST] = value


@inline
def _observe(m: Layout, state: Pointer, i: int, value: float, last: Pointer, x: Pointer) -> float:
    """Write channel i's level and change to x, from its forecast if need be. Return its score."""
    extremes, silence = state + (m.extremes + EXTREMES * i), int(state[m.silence + i])
    expected, score, believed = last[i] + state[m.state + i], 0.0, not math.isnan(value)
    if believed and silence == 0:
        _begin_channel(m, state, i, value)
    elif believed:
        square = (value - expected) * (value - expected)
        if state[m.samples + i] >= _FEW:
            variance = _error_variance(m, state, i, silence - 1)
            score = min(math.sqrt(square / variance), _TOP_SCORE)
            if m.robust:
                believed = admits(state + (m.guards + GUARD_SIZE * i), score * score)
            if not believed:
                square = GATE * GATE * variance
        if m.learn:
            _note_error(m, state, i, square)
            change = abs(value - state[m.reading + i])
            if change > 0.0 and not 0.0 < extremes[FINEST] < change:
                extremes[FINEST] = change
    if not math.isnan(value):
        state[m.reading + i] = value
    if believed:
        x[i], state[m.silence + i] = value, 1.0
        if m.learn:
            extremes[LOWEST] = min(extremes[LOWEST], value)
            extremes[HIGHEST] = max(extremes[HIGHEST], value)
            extremes[LARGEST_CHANGE] = max(extremes[LARGEST_CHANGE], abs(value - last[i]))
    else:
        x[i] = _bounded(m, state, i, expected)
        state[m.silence + i] += silence > 0
    x[m.p + m.l + i], x[m.features + i] = x[i] - last[i], believed
    return score


@inline
def _bounded(m: Layout, state: Pointer, i: int, level: float) -> float:
    """Keep a level that no measurement corrects within reach of the values seen."""
    extremes, last = state + (m.extremes + EXTREMES * i), state[m.reading + i]
    low, high = min(extremes[LOWEST], last), max(extremes[HIGHEST], last)
    reach = _REACH * (high - low)
    return float(max(low - reach, min(high + reach, level)))


@routine
def _learn(machine: Machine, state: Pointer) -> None:
    """Score the weights on the window that began k ticks ago, and then learn from it."""
    m = layout_of(machine)
    size, width = padded(m.window + 1), m.p + m.l
    window = machine.scratch
    inputs, errors, rest = window + size, window + 2 * size, window + 3 * size
    fill(window + m.window, size - m.window, 0.0)
    copy(_row(m, state, m.k), window, m.features)
    copy(window, inputs, m.features)
    for h in range(m.k):
        changes = _row(m, state, m.k - 1 - h) + width
        copy(changes, window + (m.features + h * width), width)
        copy(changes + m.p, inputs + (m.features + h * m.l), m.l)
    weights = state + m.weights
    affine(weights + m.inputs * m.outputs, weights, m.outputs, inputs, m.inputs, errors)
    informative = False
    for h in range(m.k):
        row = _row(m, state, m.k - 1 - h)
        for i in range(m.p):
            j = h * m.p + i
            errors[j] = row[width + i] - errors[j] + (errors[j - m.p] if h else 0.0)
            if row[m.features + i] != 0.0:
                informative |= h == 0
                if h:
                    _note_error(m, state, j, errors[j] * errors[j])
    if informative:
        first = _row(m, state, m.k - 1)
        for i in range(m.p):
            spread = math.sqrt(_error_variance(m, state, i, 0))
            errors[i] = first[m.features + i] * max(-GATE, min(GATE, errors[i] / spread))
        leader.learn(m, state, window, errors, rest, machine.sizes + FIELDS)


@routine
def update(machine: Machine, state: Pointer, y: Pointer, u: Pointer) -> float:
    m = layout_of(machine)
    state[m.clock] += 1.0
    last, x = _row(m, state, 1), _row(m, state, 0)
    score = 0.0
    for i in range(m.p):
        score = max(score, _observe(m, state, i, y[i], last, x))
    for j in range(m.p, m.p + m.l):
        x[j] = u[j - m.p]
        x[m.p + m.l + j] = x[j] - last[j] if state[m.clock] > 1.0 else 0.0
    _advance(m, state, last, x, state + m.state)
    if m.learn and state[m.clock] > m.k + m.lags:
        _learn(machine, state)
    state[WARMING] = state[m.clock] <= m.lags or state[m.counts + WINDOWS] < 3 * m.features
    return score


@routine
def forecast(
    machine: Machine,
    state: Pointer,
    plan: Pointer,
    stride: int,
    horizon: int,
    mean: Pointer,
    std: Pointer,
    with_std: bool,
) -> None:
    m = layout_of(machine)
    size, width = padded(m.window + 1), m.p + m.l
    moves = machine.scratch
    changes, predicted, x, spare = (
        moves + size,
        moves + 2 * size,
        moves + 3 * size,
        moves + 4 * size,
    )
    last, known = _row(m, state, 0), state + m.state
    responses = state + (m.weights + m.features * m.outputs)
    # Past k steps, take the forecast for the truth and forecast again from its end.
    for start in range(0, horizon, m.k):
        steps = min(m.k, horizon - start)
        for h in range(steps):
            action = plan + (start + h) * stride
            before = action + -stride if h else last + m.p
            for j in range(m.l):
                moves[h * m.l + j] = action[j] - before[j]
        affine(known, responses, m.outputs, moves, (steps - 1) * m.l, changes)
        for i in range(m.p):
            level, silence = last[i], max(int(state[m.silence + i]) - 1, 0)
            for h in range(steps):
                level += changes[h * m.p + i]
                mean[(start + h) * m.p + i] = _bounded(m, state, i, level)
                variance = _error_variance(m, state, i, silence + start + h)
                std[(start + h) * m.p + i] = math.sqrt(variance)
        if start + m.k < horizon:
            copy(known, predicted, m.outputs)
            known = predicted
            for h in range(start, start + m.k):
                copy(mean + h * m.p, x, m.p)
                copy(plan + h * stride, x + m.p, m.l)
                for j in range(width):
                    x[width + j] = x[j] - last[j]
                _advance(m, state, last, x, predicted)
                last, x, spare = x, spare, x


@inline
def restart(machine: Machine, state: Pointer) -> None:
    m = layout_of(machine)
    fill(state + m.clock, m.counts - m.clock, 0.0)
    copy(state + m.mean, _row(m, state, 0), m.p)
    copy(state + m.mean, state + m.reading, m.p)
    copy(state + HELD, _row(m, state, 0) + m.p, m.l)
    state[WARMING] = 1.0


PSIM_ARITHMETIC = Arithmetic("psim", unpack, update, forecast, restart)
