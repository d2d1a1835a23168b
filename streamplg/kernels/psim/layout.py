"""Where a PSIM keeps its numbers.

With Δy[t] = y[t] − y[t−1], Δu likewise, and k the horizon:

    m[t] = the expected Δy[t+1] … Δy[t+k] if the action is held      the predictive state
    x[t] = y[t], u[t], (Δy, Δu)[t] … (Δy, Δu)[t−lags+1], the first `fed` steps of m[t−1]
    m[t] = b + F x[t]
    a forecast of Δy = m[t] + G (Δu[t+1] … Δu[t+k]), where G is strictly causal
    a window = x[t], (Δy, Δu)[t+1] … (Δy, Δu)[t+k]                   known at t + k

The weights are the columns of F, then those of G, then b, each padded to whole registers.
"""

from typing import NamedTuple

from streamplg.kernels.drivers import HELD
from streamplg.kernels.guard import GUARD_SIZE
from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer, padded


class Layout(NamedTuple):
    """Sizes, and then the offsets of blocks in a stream's state. `params` begins with these."""

    p: int
    l: int
    k: int
    lags: int
    fed: int
    robust: int
    learn: int
    features: int  # the length of x
    inputs: int  # of x and the planned actions
    outputs: int  # of m, padded
    window: int
    # The trajectory, which `restart` clears.
    clock: int  # its ticks so far
    state: int  # m[t]
    history: int  # a ring of k + 1 rows: x, and then 1 for each channel that was measured
    silence: int  # each channel's ticks since its last value, plus 1; 0 before its first
    reading: int  # each channel's last value, believed or not
    guards: int
    # What is learned, which a model file stores.
    counts: int
    weights: int
    variances: int  # of the error, for each step ahead and channel
    samples: int  # how many errors each of those has seen
    extremes: int  # each channel's lowest and highest value, and finest and largest change
    mean: int  # of the windows
    drift: int
    moments: int
    end: int


# In `counts`.
WINDOWS, MEMORY, DUE = range(3)
# In a channel's `extremes`.
LOWEST, HIGHEST, FINEST, LARGEST_CHANGE = range(4)
EXTREMES = 4

FIELDS = len(Layout._fields)
KNOBS = 16


def lay_out(p: int, l: int, k: int, lags: int, fed: int, robust: bool, learn: bool) -> Layout:
    features = (1 + lags) * (p + l) + fed * p
    inputs, outputs, window = features + k * l, padded(k * p), features + k * (p + l)
    blocks = (
        *(1, outputs, (k + 1) * (features + p), p, p, GUARD_SIZE * p),
        *(3, (inputs + 1) * outputs, k * p, k * p, EXTREMES * p, padded(window)),
        *(2 * p * padded(features + 1), sum(padded(row + 1) for row in range(window))),
    )
    offsets = [HELD + l]
    for size in blocks:
        offsets.append(offsets[-1] + size)
    return Layout(p, l, k, lags, fed, robust, learn, features, inputs, outputs, window, *offsets)


def scratch_size(m: Layout) -> int:
    return (m.window + 8) * padded(m.window + 1)


class Machine(NamedTuple):
    p: int
    l: int
    sizes: Pointer
    scratch: Pointer


@inline
def unpack(params: Pointer) -> Machine:
    return Machine(int(params[0]), int(params[1]), params, params + FIELDS + KNOBS)


@inline
def layout_of(machine: Machine) -> Layout:
    s = machine.sizes
    return Layout(
        int(s[0]), int(s[1]), int(s[2]), int(s[3]), int(s[4]), int(s[5]), int(s[6]),
        int(s[7]), int(s[8]), int(s[9]), int(s[10]), int(s[11]), int(s[12]), int(s[13]),
        int(s[14]), int(s[15]), int(s[16]), int(s[17]), int(s[18]), int(s[19]), int(s[20]),
        int(s[21]), int(s[22]), int(s[23]), int(s[24]), int(s[25]),
    )  # fmt: skip
