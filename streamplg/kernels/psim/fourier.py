"""Random Fourier features: cosines of the last few samples, in standard deviations.

Each has its tangent at the centre taken off. The linear features then carry all that is linear,
and beyond the range learned on, where the waves stop changing, the map goes on in a straight line.
"""

import math

from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Lanes, Pointer, fill, lanes
from streamplg.kernels.psim.layout import (
    ANCHOR,
    CENTRE,
    HIGHEST,
    LEAST,
    LOWEST,
    MEAN,
    MOST,
    RANGE,
    SCALE,
    VARIANCE,
    WINDOWS,
    Expert,
    Layout,
    vector,
)
from streamplg.kernels.psim.vectors import affine, clip

WAVE_GROUP = 4 * WIDTH  # waves are computed this many at a time
_ROUNDER = 1.5 * 2**52  # adding and subtracting it rounds to a whole number
_FARTHEST = 1e6  # standard deviations; rounding by addition needs a bound
_SERIES = tuple((-1) ** n * math.pi ** (2 * n) / math.factorial(2 * n) for n in range(7))
_MARGIN = 0.25  # of the range learned on; further out, the waves' weights mean nothing
_LEAST_TOLERANCE, _MOST_TOLERANCE = 1.5, 5.0  # by which a channel's spread may outgrow its scale


@inline
def _cosine(turns: Lanes) -> Lanes:
    """Return cos(2π turns) to 3e-8, through the half angle. The library's takes one at a time."""
    rest = turns - ((turns + _ROUNDER) - _ROUNDER)
    square = rest * rest
    half = square * _SERIES[6] + _SERIES[5]
    for n in range(4, -1, -1):
        half = half * square + _SERIES[n]
    return 2.0 * half * half - 1.0


@inline
def write_waves(m: Layout, e: Expert, state: Pointer, levels: Pointer, out: Pointer) -> None:
    """Write the features of the `span` ticks from `levels`."""
    width, inputs = m.p + m.l, vector(m, 1)
    for i in range(width):
        own = state + (e.anchors + ANCHOR * i)
        margin = _MARGIN * (own[MOST] - own[LEAST])
        for at in range(i, e.span * width, width):
            value = clip(levels[at], own[LEAST] - margin, own[MOST] + margin)
            inputs[at] = clip((value - own[CENTRE]) * own[SCALE], -_FARTHEST, _FARTHEST)
    phases = m.params + (e.tuning + 1)
    affine(phases, phases + e.waves, e.waves, e.waves, inputs, e.span * width, out)
    slopes = lanes(phases + (1 + e.span * width) * e.waves, WAVE_GROUP)
    for item in range(e.waves // WAVE_GROUP):
        turns = lanes(out, WAVE_GROUP)[item]
        lanes(out, WAVE_GROUP)[item] = _cosine(turns) + slopes[item] * turns


@routine
def anchor(m: Layout, e: Expert, state: Pointer, level: Pointer) -> None:
    """Admit a sample to the waves' range, and rescale them if a channel has outgrown its scale.

    The features then mean something else, so the expert starts again.
    The more it has learned, the more it tolerates first.
    """
    tolerance, fits = min(_LEAST_TOLERANCE + state[e.counts + WINDOWS] / 150, _MOST_TOLERANCE), True
    for i in range(m.p + m.l):
        own, variance = state + (e.anchors + ANCHOR * i), state[m.ranges + RANGE * i + VARIANCE]
        own[LEAST], own[MOST] = min(own[LEAST], level[i]), max(own[MOST], level[i])
        fits &= variance == 0.0 or 0.5 / tolerance < math.sqrt(variance) * own[SCALE] < tolerance
    if not fits:
        fill(state + e.counts, e.end - e.counts, 0.0)
        set_anchors(m, e, state)


@inline
def set_anchors(m: Layout, e: Expert, state: Pointer) -> None:
    """Scale the waves to the values so far. Plain Python too."""
    for i in range(m.p + m.l):
        own, seen = e.anchors + ANCHOR * i, m.ranges + RANGE * i
        state[own + CENTRE] = state[seen + MEAN]
        state[own + LEAST], state[own + MOST] = state[seen + LOWEST], state[seen + HIGHEST]
        variance = state[seen + VARIANCE]
        state[own + SCALE] = 1.0 / math.sqrt(variance) if variance else 0.0
