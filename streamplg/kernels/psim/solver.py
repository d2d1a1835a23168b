"""From the covariance of the windows to the weights.

Factor the covariance, plus a ridge, as L D L'. A window is in time order, so row i of L regresses
entry i on all that came before it, and this one factor serves every step ahead. A forecast sets
the innovations of future observations to zero. With v the inputs (x and the plan), that leaves

    [F G] = L[y, v] L[v, v]⁻¹

Each action is thus judged given the observations before it, so feedback does not bias G.
"""

import math

from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, copy, fill, lanes, padded
from streamplg.kernels.psim.layout import (
    DAMPING,
    HIGHEST,
    LOWEST,
    MEMORY,
    RANGE,
    Expert,
    Layout,
    vector,
)
from streamplg.kernels.psim.vectors import blend, dot

_LEAST_SPREAD = 0.01  # of a level, as a share of its range
_WAVE_PRIOR = 6e-4  # waves are so nearly linear that useful weights on them are large
_ROUNDING = 1e-11  # the least ridge, as a share of a variance
_NOTHING = 1e-290  # a pivot that is all rounding
_DECAY, _DECAY_TICKS = 1e-3, 2000  # what a stable state does to a disturbance, and how soon


@inline
def variance(moments: Pointer, i: int) -> float:
    """Return the variance of a window's entry i."""
    groups, rest = i // WIDTH, i % WIDTH
    return float(moments[WIDTH * (groups + 1) * (WIDTH * groups // 2 + rest) + i])


@routine
def choose_ridge(m: Layout, e: Expert, state: Pointer, ridge: Pointer) -> None:
    """Write the ridge of a prior that has each entry explain about one typical change.

    The prior is centred on repeating the last value, and is tighter for older lags. Everything in
    it is a ratio of the stream's own variances, so it has no units.
    """
    moments, width, memory = state + e.moments, m.p + m.l, state[e.counts + MEMORY]
    unexplained, moving = 0.0, 0
    for i in range(m.p):
        # The ratio passes 1 when a quiet channel wakes, whose few new windows need the prior.
        change = variance(moments, e.features + i)
        if change > 0.0:
            unexplained += min(state[e.noise + i] / change, memory)
            moving += 1
    strength = m.params[e.tuning] * max(m.p / 8, 1.0) * unexplained / (max(moving, 1) * memory)
    wave_ridge = strength * e.waves * _WAVE_PRIOR
    changes, waves = width + e.fed_size, e.features - e.waves
    for i in range(e.window):
        # An entry that has hardly varied of late takes its scale from its channel.
        weight, like, least = 1.0, i, 0.0
        if i < width:
            extremes = state + (m.ranges + RANGE * i)
            least = (_LEAST_SPREAD * (extremes[HIGHEST] - extremes[LOWEST])) ** 2
        elif i < width + e.fed * m.p:
            weight, like = 1.0 + state[e.counts + DAMPING], e.features + (i - width) % m.p
        elif i < changes:
            like = e.features + e.k * width + (i - width) % m.p
        elif i < waves:
            weight, like = (waves - 1 - i) // width + 1.0, e.features + (i - changes) % width
        elif i < e.features:
            ridge[i] = wave_ridge + _ROUNDING * variance(moments, i)
            continue
        scale = max(max(variance(moments, i), variance(moments, like)), least)
        ridge[i] = (strength + _ROUNDING) * weight * scale


@routine
def factorise(moments: Pointer, diagonal: Pointer, size: int, stride: int, lower: Pointer) -> None:
    """Write L to the rows of `lower`. `diagonal` brings the ridge, and takes D."""
    work = lower + size * stride
    fill(lower, (size + 1) * stride, 0.0)
    for j in range(size):
        row = lower + j * stride
        for i in range(0, j, WIDTH):
            lanes(work + i, WIDTH)[0] = lanes(row + i, WIDTH)[0] * lanes(diagonal + i, WIDTH)[0]
        diagonal[j] += moments[j] - dot(row, work, j)
        inverse = 1.0 / diagonal[j] if diagonal[j] > _NOTHING else 0.0
        moments += padded(j + 1)
        below = moments
        for i in range(j + 1, size):
            row += stride
            row[j] = (below[j] - dot(row, work, j)) * inverse
            below += padded(i + 1)


@inline
def _input_entry(m: Layout, e: Expert, column: int) -> int:
    """Return where in a window the input of a column of weights is."""
    return column if column < e.features else column + ((column - e.features) // m.l + 1) * m.p


@inline
def target_entry(m: Layout, e: Expert, output: int) -> int:
    """Return where in a window the target of an entry of m is."""
    return e.features + output + min(output // m.p, e.k) * m.l


@routine
def substitute(m: Layout, e: Expert, lower: Pointer, mean: Pointer, weights: Pointer) -> None:
    """Write [F G] by back substitution, and the b that goes with the windows' mean."""
    offset, stride = weights + e.inputs * e.outputs, padded(e.window + 1)
    fill(weights, (e.inputs + 1) * e.outputs, 0.0)
    for output in range((1 + e.squares) * e.k * m.p):
        target = target_entry(m, e, output)
        offset[output] = mean[target]
        for j in range(e.inputs):
            weights[j * e.outputs + output] = lower[target * stride + _input_entry(m, e, j)]
    for j in range(e.inputs - 1, -1, -1):
        column, entry = weights + j * e.outputs, _input_entry(m, e, j)
        blend(offset, 1.0, column, -mean[entry], e.outputs)
        for i in range(j):
            gain = lower[entry * stride + _input_entry(m, e, i)]
            blend(weights + i * e.outputs, 1.0, column, -gain, e.outputs)
    # Channels hundreds of orders of magnitude apart can overflow a weight, which shows in b.
    if not math.isfinite(dot(offset, offset, e.outputs)):
        fill(weights, (e.inputs + 1) * e.outputs, 0.0)


@routine
def is_stable(m: Layout, e: Expert, state: Pointer) -> bool:
    """Tell whether a disturbance of the predictive state dies away as it is fed back."""
    size, probe, scales, image = e.fed * m.p, vector(m, 1), vector(m, 2), vector(m, 3)
    loop = state + (e.weights + (m.p + m.l) * e.outputs)
    for j in range(size):
        scales[j] = math.sqrt(variance(state + e.moments, e.features + j % m.p))
        probe[j] = scales[j] * math.cos(j)  # no particular direction
    for _ in range(_DECAY_TICKS):
        fill(image, padded(size), 0.0)
        for j in range(size):
            blend(image, 1.0, loop + j * e.outputs, probe[j], size)
        copy(image, probe, size)
        largest = 0.0
        for j in range(size):
            if scales[j] > 0.0:
                largest = max(largest, abs(probe[j]) / scales[j])
        if not _DECAY < largest < 1.0 / _DECAY:
            return largest <= _DECAY
    return False
