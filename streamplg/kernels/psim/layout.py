"""Where a PSIM keeps its numbers.

With z = (y, u), Δz[t] = z[t] − z[t−1], and k steps in the predictive state m:

    m[t] = b + F x[t]       the expected Δy[t+1] … Δy[t+k] if the action is held
    x[t] = z[t], the first `fed` steps of m[t−1], Δz[t−lags+1] … Δz[t]
    m[t] + G (Δu[t+1] … Δu[t+k])        the forecast for a plan; G is strictly causal
    x[t], Δz[t+1] … Δz[t+k]             a window, which is complete at t + k

The weights are the columns of F, then those of G, then b, each padded to whole registers.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streamplg.kernels.drivers import HELD
from streamplg.kernels.guard import GUARD_SIZE
from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer, padded
from streamplg.records import Array


class Layout(NamedTuple):
    """Sizes, and the offsets of the blocks in a stream's state."""

    p: int
    l: int
    k: int
    lags: int
    fed: int
    robust: int
    learn: int
    features: int  # the length of x
    inputs: int  # of x and a plan
    outputs: int  # of m, padded
    window: int
    stride: int  # of a vector in scratch space
    # The trajectory, which `restart` clears.
    clock: int  # its ticks so far
    state: int  # m[t]
    states: int  # the part that is fed back of m[t−k−1] … m[t−1]
    levels: int  # z[t−k−lags] … z[t], with the gaps filled in
    readings: int  # y at the same ticks, as it came
    channels: int  # how each observation has behaved of late
    guards: int
    # What is learned, and a model file stores.
    counts: int
    weights: int
    variances: int  # of the error, for each step ahead and channel
    samples: int  # how many errors are behind each of those
    extremes: int  # of each observation and action
    mean: int  # of the windows
    drift: int
    moments: int  # the lower triangle of the windows' covariance, each row padded
    end: int
    scratch: Pointer = None


# In a channel's part of `channels`: 1 + the ticks since it was last believed, or 0 before that;
# its value then; the share of its recent values that followed a gap; and its latest squared errors,
# beside those of repeating the last value.
SILENCE, LAST, SPARSENESS, LOSS, NAIVE_LOSS, CHANNEL = range(6)
# In `counts`: windows seen, how many of them are remembered, windows until the next solution, and
# the extra ridge that keeps the state's feedback stable.
WINDOWS, MEMORY, DUE, DAMPING, COUNTS = range(5)
# In a channel's `extremes`: its range, and its smallest change.
LOWEST, HIGHEST, FINEST, EXTREMES = range(4)

_SIZES = len(Layout._fields) - 1
_SCRATCH_VECTORS = 8  # beside one square matrix


def lay_out(p: int, l: int, k: int, lags: int, fed: int, robust: bool, learn: bool) -> Layout:
    width, ticks = p + l, k + lags + 1
    features = (1 + lags) * width + fed * p
    inputs, outputs, window = features + k * l, padded(k * p), features + k * width
    sizes = p, l, k, lags, fed, robust, learn, features, inputs, outputs, window, padded(window + 1)
    blocks = {
        "clock": 1,
        "state": outputs,
        "states": (k + 1) * fed * p,
        "levels": ticks * width,
        "readings": ticks * p,
        "channels": CHANNEL * p,
        "guards": GUARD_SIZE * p,
        "counts": COUNTS,
        "weights": (inputs + 1) * outputs,
        "variances": k * p,
        "samples": k * p,
        "extremes": EXTREMES * width,
        "mean": padded(window),
        "drift": 2 * p * padded(features + 1),
        "moments": sum(padded(row + 1) for row in range(window)),
    }
    offsets = accumulate(blocks.values(), initial=HELD + l)
    return Layout(*sizes, **dict(zip([*blocks, "end"], offsets, strict=True)))


def pack(m: Layout) -> Array:
    """Return the `params` that `unpack` reads."""
    return np.concatenate([m[:_SIZES], np.zeros((m.window + _SCRATCH_VECTORS) * m.stride)])


@inline
def unpack(s: Pointer) -> Layout:
    return Layout(
        int(s[0]), int(s[1]), int(s[2]), int(s[3]), int(s[4]), int(s[5]), int(s[6]),
        int(s[7]), int(s[8]), int(s[9]), int(s[10]), int(s[11]), int(s[12]), int(s[13]),
        int(s[14]), int(s[15]), int(s[16]), int(s[17]), int(s[18]), int(s[19]), int(s[20]),
        int(s[21]), int(s[22]), int(s[23]), int(s[24]), int(s[25]), int(s[26]), int(s[27]),
        s + _SIZES,
    )  # fmt: skip
