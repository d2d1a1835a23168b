"""The second-order learner: follow the regularised leader.

It keeps the mean and covariance of the windows, and solves for the weights every few ticks. It
forgets in two ways. Early states came from poor weights, so window t counts in proportion to t.
And while the errors are correlated with a feature, the plant has changed, and each solution halves
the memory. A quiet or merely noisy stream shows no such correlation, so nothing winds up.
"""

from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, lanes, padded
from streamplg.kernels.psim.layout import (
    DAMPING,
    DUE,
    MEMORY,
    SCRATCH_VECTORS,
    WINDOWS,
    Expert,
    Layout,
    vector,
)
from streamplg.kernels.psim.solver import choose_ridge, factorise, is_stable, substitute
from streamplg.kernels.psim.vectors import blend

_YOUTH = 300  # the first windows count alike, as there are too few to spare any
_PERIOD, _LONGEST_PERIOD = 32, 200  # windows between solutions, unless the errors are large
_DRIFT_KEEP = 1.0 - 1.0 / 500  # the test for a change looks back about 500 ticks
_DRIFT_LIMIT = 8.0  # standard deviations
_LEAST_MEMORY = 15  # windows for each feature
_MOST_DAMPING = 1e20
_FADED = 1e-295


@inline
def absorb(e: Expert, state: Pointer, window: Pointer, weight: float, fading: bool) -> None:
    """Take a window, which ends as its distance from the mean."""
    counts, mean, row = state + e.counts, state + e.mean, state + e.moments
    counts[MEMORY] += 0.5 if fading and counts[WINDOWS] > _YOUTH else 1.0
    if e.memory:
        counts[MEMORY] = min(counts[MEMORY], e.memory)
    rate = weight / counts[MEMORY] if counts[MEMORY] > 1.0 else 1.0
    blend(window, 1.0, mean, -1.0, e.window)
    blend(mean, 1.0, window, rate, e.window)
    for i in range(e.window):
        blend(row, 1.0 - rate, window, (1.0 - rate) * rate * window[i], i + 1)
        row += padded(i + 1)


@inline
def is_due(m: Layout, e: Expert, state: Pointer, window: Pointer, errors: Pointer) -> bool:
    """Note an absorbed window's one-step errors, in standard deviations. Is it time to solve?"""
    # Sum the recent gradients and their squares. Right weights leave the sums near zero.
    size, surprise = padded(e.features + 1), 0.0
    window[e.features] = 1.0
    for i in range(m.p):
        surprise += errors[i] * errors[i] / m.p
        for j in range(0, size, WIDTH):
            sums = lanes(state + (e.drift + 2 * i * size + j), WIDTH)
            squares = sums + size // WIDTH
            gradient = lanes(window + j, WIDTH)[0] * errors[i]
            sums[0] = _DRIFT_KEEP * sums[0] + gradient
            squares[0] = _DRIFT_KEEP * _DRIFT_KEEP * squares[0] + gradient * gradient
    state[e.counts + DUE] -= max(1.0, 0.5 * surprise)
    return bool(state[e.counts + DUE] <= 0.0)


@inline
def forget(m: Layout, e: Expert, state: Pointer) -> None:
    """Shorten the memory if the plant has changed, and set the time of the next solution."""
    counts, size, drifted = state + e.counts, padded(e.features + 1), False
    for i in range(m.p):
        sums = state + (e.drift + 2 * i * size)
        for j in range(e.features + 1):
            drifted |= sums[j] * sums[j] > _DRIFT_LIMIT * _DRIFT_LIMIT * sums[size + j]
    if drifted:
        counts[MEMORY] = min(counts[MEMORY], max(_LEAST_MEMORY * e.features, counts[MEMORY] / 2))
    # A period in proportion to the window spreads the cubic cost of a solution.
    period = max(
        _PERIOD, e.window / 4, 0.0 if drifted else min(counts[MEMORY] / 32, _LONGEST_PERIOD)
    )
    counts[DUE] = min(1.0 + counts[MEMORY] / 12, period)
    for j in range(e.noise, e.end):  # what fades for long turns denormal, which can be very slow
        state[j] = state[j] if abs(state[j]) > _FADED else 0.0


@routine
def refit(m: Layout, e: Expert, state: Pointer) -> None:
    """Solve for weights whose state is stable."""
    counts, ridge, lower = state + e.counts, vector(m, 0), vector(m, m.experts + SCRATCH_VECTORS)
    counts[DAMPING] = 0.9 * counts[DAMPING] if counts[DAMPING] > 0.01 else 0.0
    while counts[MEMORY]:
        choose_ridge(m, e, state, ridge)
        factorise(state + e.moments, ridge, e.window, padded(e.window + 1), lower)
        substitute(m, e, lower, state + e.mean, state + e.weights)
        if is_stable(m, e, state) or not counts[DAMPING] < _MOST_DAMPING:
            return
        counts[DAMPING] = 10.0 * counts[DAMPING] + 9.0
