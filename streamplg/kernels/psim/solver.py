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
from streamplg.kernels.psim.layout import DAMPING, EXTREMES, HIGHEST, LOWEST, MEMORY, Layout
from streamplg.kernels.psim.vectors import blend, dot

_LEAST_SPREAD = 0.01  # of a level, as a share of its range
_ROUNDING = 1e-11  # the least ridge, as a share of a variance
_NOTHING = 1e-290  # a pivot that is all rounding
_DECAY, _DECAY_TICKS = 1e-3, 2000  # what a stable state does to a disturbance, and how soon


@inline
def variance(moments: Pointer, i: int) -> float:
    """Return the variance of a window's entry i."""
    groups, rest = i // WIDTH, i % WIDTH
    return float(moments[WIDTH * (groups + 1) * (WIDTH * groups // 2 + rest) + i])


@routine
def choose_ridge(m: Layout, state: Pointer, ridge: Pointer) -> None:
    """Write the ridge of a prior that has each entry explain about one typical change.

    The prior is centred on repeating the last value, and is tighter for older lags. Everything in
    it is a ratio of the stream's own variances, so it has no units.
    """
    moments, width = state + m.moments, m.p + m.l
    unexplained, moving = 0.0, 0
    for i in range(m.p):
        # The ratio passes 1 when a quiet channel wakes, whose few new windows need the prior.
        change = variance(moments, m.features + i)
        if change > 0.0:
            unexplained += min(state[m.variances + i] / change, state[m.counts + MEMORY])
            moving += 1
    strength = max(m.p / 8, 1.0) * unexplained / (max(moving, 1) * state[m.counts + MEMORY])
    changes = width + m.fed * m.p
    for i in range(m.window):
        # An entry that has hardly varied of late takes its scale from its channel.
        least = 0.0
        if i < width:
            extremes = state + (m.extremes + EXTREMES * i)
            least = (_LEAST_SPREAD * (extremes[HIGHEST] - extremes[LOWEST])) ** 2
            weight, like = 1.0, i
        elif i < changes:
            weight = 1.0 + state[m.counts + DAMPING]
            like = m.features + (i - width) % m.p
        else:
            weight = max((m.features - 1 - i) // width + 1.0, 1.0)
            like = m.window - width + (i - changes) % width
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
def _entry(features: int, p: int, l: int, column: int) -> int:
    """Return where in a window the input of a column of weights is."""
    return column if column < features else column + ((column - features) // l + 1) * p


@routine
def substitute(m: Layout, lower: Pointer, mean: Pointer, weights: Pointer) -> None:
    """Write [F G] by back substitution, and the b that goes with the windows' mean."""
    offset = weights + m.inputs * m.outputs
    fill(weights, (m.inputs + 1) * m.outputs, 0.0)
    for j in range(m.inputs - 1, -1, -1):
        column, entry = weights + j * m.outputs, _entry(m.features, m.p, m.l, j)
        for h in range(m.k):
            for i in range(m.p):
                target = m.features + h * (m.p + m.l) + i
                column[h * m.p + i] += lower[target * m.stride + entry]
                if j == 0:
                    offset[h * m.p + i] += mean[target]
        blend(offset, 1.0, column, -mean[entry], m.outputs)
        for i in range(j):
            gain = lower[entry * m.stride + _entry(m.features, m.p, m.l, i)]
            blend(weights + i * m.outputs, 1.0, column, -gain, m.outputs)
    # Channels hundreds of orders of magnitude apart can overflow a weight, which shows in b.
    if not math.isfinite(dot(offset, offset, m.outputs)):
        fill(weights, (m.inputs + 1) * m.outputs, 0.0)


@routine
def is_stable(m: Layout, state: Pointer, probe: Pointer) -> bool:
    """Tell whether a disturbance of the predictive state dies away as it is fed back."""
    size, scales, image = m.fed * m.p, probe + m.stride, probe + 2 * m.stride
    loop = state + (m.weights + (m.p + m.l) * m.outputs)
    for j in range(size):
        scales[j] = math.sqrt(variance(state + m.moments, m.features + j % m.p))
        probe[j] = scales[j] * math.cos(j)  # no particular direction
    for _ in range(_DECAY_TICKS):
        fill(image, padded(size), 0.0)
        for j in range(size):
            blend(image, 1.0, loop + j * m.outputs, probe[j], size)
        copy(image, probe, size)
        largest = 0.0
        for j in range(size):
            if scales[j] > 0.0:
                largest = max(largest, abs(probe[j]) / scales[j])
        if not _DECAY < largest < 1.0 / _DECAY:
            return largest <= _DECAY
    return False
