"""Where a PSIM keeps its numbers.

With z = (y, u) and Δz[t] = z[t] − z[t−1], an expert with k steps in its predictive state m has

    m[t] = b + F x[t]       the expected Δy[t+1] … Δy[t+k] if the action is held
    x[t] = z[t], the first `fed` steps of m[t−1], Δz[t−lags+1] … Δz[t], Fourier features of z
    m[t] + G (Δu[t+1] … Δu[t+k])        the forecast for a plan; G is strictly causal
    x[t], Δz[t+1] … Δz[t+k]             a window, from which it learns

With φ2, m and the window also hold the k squares of y about its forecast, and x holds the first of
those in m[t−1], and the square that then came. The weights are the columns of F, then those of G,
then b, each padded to whole registers.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from streamplg.kernels.drivers import HELD
from streamplg.kernels.guard import GUARD_SIZE
from streamplg.kernels.jit import inline
from streamplg.kernels.memory import WIDTH, Pointer, padded
from streamplg.kernels.psim.headers import header
from streamplg.records import Array

Learner = Literal["leader", "ogd", "adagrad"]
LEADER, OGD, ADAGRAD = range(3)
# A collecting stream gathers windows and errors, and leaves the weights to an offline trainer.
FROZEN, COLLECTING, ONLINE = range(3)

# In a channel's part of `channels`: 1 + the ticks since it was last believed, or 0 before that;
# its value then; and the share of its recent values that followed a gap.
SILENCE, LAST, SPARSENESS, CHANNEL = range(4)
# In a channel's `ranges`: its extremes, its smallest change, and the moments of its values.
LOWEST, HIGHEST, FINEST, VALUES, MEAN, VARIANCE, RANGE = range(7)
# In an expert's `anchors`: a channel's centre and reciprocal scale, and the range learned on.
CENTRE, SCALE, LEAST, MOST, ANCHOR = range(5)
# In an expert's `counts`: windows seen, how many of them are remembered, windows until the next
# solution, and the extra ridge that keeps the state's feedback stable.
WINDOWS, MEMORY, DUE, DAMPING, COUNTS = range(5)


class Design(msgspec.Struct, frozen=True):
    """What sets one expert apart."""

    name: str
    steps: int  # k
    lags: int
    fed: int
    learner: Learner = "leader"
    squares: bool = False  # φ2
    ridge: float = 1.0  # a multiple of the usual
    memory: int = 0  # the most windows that it remembers, or 0 for no limit
    # For each Fourier feature, its phase and then its frequencies, in turns for each standard
    # deviation of the last few z.
    waves: tuple[tuple[float, ...], ...] = ()


class Expert(NamedTuple):
    """An expert's sizes, and the offsets of its blocks."""

    k: int
    lags: int
    fed: int
    learner: int
    squares: int
    memory: int
    first: int  # ticks of a trajectory that pass before the first window begins
    waves: int
    span: int  # ticks of z that the waves see
    fed_size: int  # the part of x that comes from m
    features: int  # the length of x
    inputs: int  # of x and a plan
    outputs: int  # of m, padded
    window: int
    tuning: int  # in params: the ridge, the waves' phases, their frequencies by columns, and slopes
    # In a stream's state, which `restart` clears.
    state: int  # m[t]
    states: int  # what is fed back at each of the ticks from t − steps to t
    # What is learned, and a model file stores.
    counts: int
    weights: int
    noise: int  # the variance of its own one-step errors
    anchors: int  # how the waves see each channel
    mean: int  # of the windows
    drift: int
    moments: int  # the learner's own
    end: int


class Layout(NamedTuple):
    """A stream's sizes, and the offsets of the blocks that its experts share."""

    params: Pointer
    p: int
    l: int
    steps: int  # that are scored; windows are learned from this many ticks after they begin
    lags: int  # the most of any expert
    experts: int
    robust: int
    mode: int
    maps: int  # the first expert's weights for each tick of a trajectory, if it has such
    schedule: int  # where they are in params
    stride: int  # of a vector in scratch space
    scratch: int  # in params
    squares: int  # where the predicted squares are in a state,
    square_steps: int  # and for how many steps
    # The trajectory, which `restart` clears.
    clock: int  # its ticks so far
    levels: int  # z[t−steps−lags] … z[t], with the gaps filled in
    readings: int  # y at the same ticks, as it came
    channels: int
    guards: int
    change: int  # the expected Δy[t+1]
    # These have a row for each expert, and one for standing still.
    recent: int  # squared one-step errors over the last few ticks
    shares: int
    # What is learned, and a model file stores.
    losses: int  # squared errors over all steps ahead, which decide the shares
    favours: int  # the log of a factor on each share, learned for the good of the mixture
    record: int  # the same for people: each expert's, the mixture's, and the last value's
    reviews: int
    feedback: int  # whether each channel is under it
    reactions: int  # how the actions move with each channel's errors
    variances: int  # of the mixture's error, for each step ahead and channel
    samples: int  # how many errors are behind each of those
    ranges: int  # of each observation and action
    end: int


_LAYOUT, _EXPERT = len(Layout._fields) - 1, len(Expert._fields)
SHARED_BLOCKS = Layout._fields[Layout._fields.index("losses") :]
EXPERT_BLOCKS = Expert._fields[Expert._fields.index("counts") :]
SCRATCH_VECTORS = 8  # and then one for each expert, and a square matrix


class _Cursor:
    """Hands out consecutive blocks of an array."""

    def __init__(self, start: int) -> None:
        self.end = start

    def __call__(self, **sizes: int) -> dict[str, int]:
        offsets = {}
        for name, size in sizes.items():
            offsets[name], self.end = self.end, self.end + size
        return offsets


def _sizes(design: Design, p: int, l: int) -> dict[str, int]:
    width, k, squares, waves = p + l, design.steps, int(design.squares), len(design.waves)
    fed_size = (design.fed + 2 * squares) * p
    features = (1 + design.lags) * width + fed_size + waves
    return {
        "k": k,
        "lags": design.lags,
        "fed": design.fed,
        "learner": ("leader", "ogd", "adagrad").index(design.learner),
        "squares": squares,
        "memory": design.memory,
        "first": design.lags,
        "waves": waves,
        "span": (len(design.waves[0]) - 1) // width if waves else 0,
        "fed_size": fed_size,
        "features": features,
        "inputs": features + k * l,
        "outputs": padded((1 + squares) * k * p),
        "window": features + k * (width + squares * p),
    }


def lay_out(
    p: int, l: int, steps: int, designs: Sequence[Design], maps: int = 0
) -> tuple[Layout, list[Expert]]:
    """Return the layout of a guarded stream that learns online, and of its experts."""
    width, rows, lags = p + l, len(designs) + 1, max(design.lags for design in designs)
    ticks, state = steps + lags + 1, _Cursor(HELD + l)
    params = _Cursor(_LAYOUT + len(designs) * _EXPERT)
    experts = [_sizes(design, p, l) for design in designs]
    shared = state(clock=1, levels=ticks * width, readings=ticks * p, channels=CHANNEL * p)
    shared |= state(guards=GUARD_SIZE * p, change=p, recent=rows * p, shares=rows * p)
    for e in experts:
        e |= state(state=e["outputs"], states=(steps + 1) * e["fed_size"])
        e |= params(tuning=1 + e["waves"] * (2 + e["span"] * width))
    shared |= state(
        losses=rows * p,
        favours=rows * p,
        record=(rows + 1) * p,
        reviews=1,
        feedback=p,
        reactions=4 * l * p,
        variances=steps * p,
    )
    shared |= state(samples=steps * p, ranges=RANGE * width, end=0)
    for e in experts:
        weights, window = (e["inputs"] + 1) * e["outputs"], padded(e["window"])
        triangle = sum(padded(row + 1) for row in range(e["window"]))
        e |= state(counts=COUNTS, weights=weights, noise=p, anchors=ANCHOR * width, mean=window)
        e |= state(drift=2 * p * padded(e["features"] + 1))
        e |= state(moments=(triangle, window, window + weights)[e["learner"]], end=0)
    first = experts[0]
    longest = max(e["window"] for e in experts)
    sizes = {"p": p, "l": l, "steps": steps, "lags": lags, "experts": len(designs), "maps": maps}
    sizes |= params(schedule=maps * (first["noise"] - first["weights"]), scratch=0)
    sizes["stride"] = padded(max(longest, (ticks + steps) * width, 2 * rows)) + 2 * WIDTH
    sizes["squares"] = first["state"] + first["k"] * p
    sizes["square_steps"] = first["k"] * first["squares"]
    layout = Layout(None, robust=True, mode=ONLINE, **sizes, **shared)
    return layout, [Expert(**e) for e in experts]


def pack(m: Layout, experts: Sequence[Expert], designs: Sequence[Design], maps: Array) -> Array:
    """Return the `params` that `unpack` reads."""
    tunings = []
    for design in designs:
        slopes = [2 * np.pi * np.sin(2 * np.pi * wave[0]) for wave in design.waves]
        tunings += [[design.ridge], np.transpose(design.waves).ravel(), slopes]
    vectors = max(e.window for e in experts) + 1 + m.experts + SCRATCH_VECTORS
    return np.concatenate([m[1:], *experts, *tunings, maps.ravel(), np.zeros(vectors * m.stride)])


@inline
def unpack(params: Pointer) -> Layout:
    m: Layout = header(params, Layout)
    return m


@inline
def expert(m: Layout, index: int) -> Expert:
    e: Expert = header(m.params + (_LAYOUT + index * _EXPERT), Expert)
    return e


@inline
def vector(m: Layout, index: int) -> Pointer:
    """Return scratch space. Vectors 0 to 4 are an expert's; then come the mixture's."""
    return m.params + (m.scratch + index * m.stride)
