"""The second-order learner: follow the regularised leader.

It keeps the mean and covariance of the windows, and solves for the weights every few ticks. It
forgets in two ways. Early states came from poor weights, so window t counts in proportion to t.
And while the errors are correlated with a feature, the plant has changed, and each solution halves
the memory. A quiet or merely noisy stream shows no such correlation, so nothing winds up.
"""

from streamplg.kernels.jit import routine
from streamplg.kernels.memory import WIDTH, Pointer, lanes, padded
from streamplg.kernels.psim.layout import DAMPING, DUE, MEMORY, WINDOWS, Layout
from streamplg.kernels.psim.solver import choose_ridge, factorise, is_stable, substitute
from streamplg.kernels.psim.vectors import blend

_YOUTH = 300  # the first windows count alike, as there are too few to spare any
_PERIOD = 32  # windows between solutions, unless the errors are large
_DRIFT_KEEP = 1.0 - 1.0 / 500  # the test for a change looks back about 500 ticks
_DRIFT_LIMIT = 5.0  # standard deviations
_LEAST_MEMORY = 15  # windows for each feature
_MOST_DAMPING = 1e20


@routine
def absorb(m: Layout, state: Pointer, window: Pointer, errors: Pointer) -> bool:
    """Take a window, which is overwritten, and its one-step errors in standard deviations.

    Return whether `refit` is due.
    """
    counts, mean, row = state + m.counts, state + m.mean, state + m.moments
    counts[WINDOWS] += 1.0
    counts[MEMORY] += 1.0 if counts[WINDOWS] <= _YOUTH else 0.5
    rate = 1.0 / counts[MEMORY]
    blend(window, 1.0, mean, -1.0, m.window)
    blend(mean, 1.0, window, rate, m.window)
    for i in range(m.window):
        blend(row, 1.0 - rate, window, (1.0 - rate) * rate * window[i], i + 1)
        row += padded(i + 1)

    # Sum the recent gradients and their squares. Right weights leave the sums near zero.
    size, surprise = padded(m.features + 1), 0.0
    window[m.features] = 1.0
    for i in range(m.p):
        surprise += errors[i] * errors[i] / m.p
        for j in range(0, size, WIDTH):
            sums = lanes(state + (m.drift + 2 * i * size + j), WIDTH)
            squares = sums + size // WIDTH
            gradient = lanes(window + j, WIDTH)[0] * errors[i]
            sums[0] = _DRIFT_KEEP * sums[0] + gradient
            squares[0] = _DRIFT_KEEP * _DRIFT_KEEP * squares[0] + gradient * gradient
    counts[DUE] -= max(1.0, 0.5 * surprise)
    return bool(counts[DUE] <= 0.0)


@routine
def refit(m: Layout, state: Pointer) -> None:
    """Forget if the plant has changed, and solve for weights whose state is stable."""
    counts, size = state + m.counts, padded(m.features + 1)
    # A period in proportion to the window spreads the cubic cost of a solution.
    counts[DUE] = min(1.0 + counts[WINDOWS] / 16, max(_PERIOD, m.window / 4))
    drifted = False
    for i in range(m.p):
        sums = state + (m.drift + 2 * i * size)
        for j in range(m.features + 1):
            drifted |= sums[j] * sums[j] > _DRIFT_LIMIT * _DRIFT_LIMIT * sums[size + j]
    if drifted:
        counts[MEMORY] = min(counts[MEMORY], max(_LEAST_MEMORY * m.features, counts[MEMORY] / 2))

    ridge, lower = m.scratch, m.scratch + m.stride
    counts[DAMPING] = 0.9 * counts[DAMPING] if counts[DAMPING] > 0.01 else 0.0
    while True:
        choose_ridge(m, state, ridge)
        factorise(state + m.moments, ridge, m.window, m.stride, lower)
        substitute(m, lower, state + m.mean, state + m.weights)
        if is_stable(m, state, lower) or not counts[DAMPING] < _MOST_DAMPING:
            return
        counts[DAMPING] = 10.0 * counts[DAMPING] + 9.0
