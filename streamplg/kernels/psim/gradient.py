"""The first-order learners: projected online gradient descent, and AdaGrad.

Both step in standardised units, so neither needs a rate from the user. With x and the targets
centred and scaled by their running moments, and w one output's weights:

    gradient descent    w ← w + c error x / (n √t)              for n features
    AdaGrad             w ← w + c error x / √(n Σ (error x)²)   entry by entry

and then w is projected onto a ball. Their experts take no plan, so G stays zero.
"""

import math

from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, lanes, padded
from streamplg.kernels.psim.layout import ADAGRAD, WINDOWS, Expert, Layout, vector
from streamplg.kernels.psim.solver import target_entry
from streamplg.kernels.psim.vectors import affine, blend, clip

_DESCENT_RATE, _ADAGRAD_RATE = 6.0, 1.0
_RADIUS = 30.0
_FARTHEST = 30.0  # standard deviations that one error counts for
_LEAST_VARIANCE = 1e-280


@inline
def _standardise(e: Expert, state: Pointer, window: Pointer, spreads: Pointer) -> None:
    """Centre the window on the running mean, and write each entry's standard deviation."""
    rate, mean, variances = 1.0 / state[e.counts + WINDOWS], state + e.mean, state + e.moments
    blend(window, 1.0, mean, -1.0, e.window)
    blend(mean, 1.0, window, rate, e.window)
    for j in range(0, e.window, WIDTH):
        entries, distance = lanes(variances + j, WIDTH), lanes(window + j, WIDTH)[0]
        entries[0] = (1.0 - rate) * (entries[0] + rate * distance * distance)
        lanes(window + j, WIDTH)[0] = (1.0 - rate) * distance
    for j in range(e.window):
        spreads[j] = math.sqrt(variances[j]) if variances[j] > _LEAST_VARIANCE else math.inf


@routine
def descend(m: Layout, e: Expert, state: Pointer, window: Pointer) -> None:
    """Take one step on a window, which is overwritten."""
    spreads, predicted, weights = vector(m, 1), vector(m, 2), state + e.weights
    offset, sums = weights + e.inputs * e.outputs, state + (e.moments + padded(e.window))
    _standardise(e, state, window, spreads)
    blend(offset, 0.0, offset, 0.0, e.outputs)
    affine(offset, weights, e.outputs, e.outputs, window, e.features, predicted)
    size = 0.0
    for j in range(e.features):
        window[j] /= spreads[j]
        size += window[j] ** 2
    # A step never overshoots its own window, however far out that lies.
    safe_rate = 1.0 / (size + 1.0)
    rate = min(_DESCENT_RATE / (e.features * math.sqrt(state[e.counts + WINDOWS])), safe_rate)
    for output in range((1 + e.squares) * e.k * m.p):
        target, row, length = target_entry(m, e, output), weights + output, 0.0
        offset[output] = state[e.mean + target]
        if spreads[target] == math.inf:
            continue
        error = clip((window[target] - predicted[output]) / spreads[target], -_FARTHEST, _FARTHEST)
        for j in range(e.features):
            if spreads[j] != math.inf:
                gradient, unit = error * window[j], spreads[target] / spreads[j]
                if e.learner == ADAGRAD:
                    total = sums + (j * e.outputs + output)
                    total[0] += gradient * gradient
                    rate = min(_ADAGRAD_RATE / math.sqrt(e.features * total[0] + 1e-9), safe_rate)
                row[j * e.outputs] += rate * gradient * unit
                length += (row[j * e.outputs] / unit) ** 2
        shrink = _RADIUS / math.sqrt(length) if length > _RADIUS**2 else 1.0
        for j in range(e.features):
            row[j * e.outputs] *= shrink
            offset[output] -= row[j * e.outputs] * state[e.mean + j]
