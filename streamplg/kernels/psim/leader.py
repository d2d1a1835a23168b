"""The second-order learner: follow the regularised leader.

It keeps the mean and covariance of the windows, and every few ticks factors the covariance, plus
a ridge, as L D L'. A window is in time order, so row i of L regresses entry i on all that came
before it, and this one factor serves every step ahead. A forecast sets the innovations of future
observations to zero. With v the inputs (x and the planned actions), that leaves

    [F G] = L[y, v] L[v, v]⁻¹

Each action is thus judged given the observations before it, so feedback does not bias G.
"""

from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, fill, lanes, padded
from streamplg.kernels.psim.layout import DUE, MEMORY, WINDOWS, Layout
from streamplg.kernels.psim.vectors import blend, dot


@inline
def learn(
    m: Layout, state: Pointer, window: Pointer, errors: Pointer, scratch: Pointer, K: Pointer
) -> None:
    """Take one window, which is overwritten, and the one-step errors that the weights made on it."""
    counts, mean = state + m.counts, state + m.mean
    counts[WINDOWS] += 1.0
    counts[MEMORY] += 1.0 if counts[WINDOWS] <= K[0] else K[1]
    rate = 1.0 / counts[MEMORY]
    blend(window, 1.0, mean, -1.0, m.window)
    blend(mean, 1.0, window, rate, m.window)
    row = state + m.moments
    for i in range(m.window):
        blend(row, 1.0 - rate, window, (1.0 - rate) * rate * window[i], i + 1)
        row += padded(i + 1)
    _track_drift(m, state, window, errors, K)
    counts[DUE] -= 1.0
    if counts[DUE] <= 0.0:
        period = min(1.0 + counts[WINDOWS] // 16, max(K[2], m.window // 4))
        counts[DUE] = period
        if counts[MEMORY] > K[3] * m.features and _has_drifted(m, state, K):
            counts[MEMORY] = max(K[3] * m.features, counts[MEMORY] * K[4])
        _refit(m, state, scratch, K)


@inline
def _track_drift(m: Layout, state: Pointer, window: Pointer, errors: Pointer, K: Pointer) -> None:
    """Sum the recent gradients, and their squares. Right weights leave the sums near zero."""
    size = padded(m.features + 1)
    window[m.features] = 1.0
    keep = 1.0 - 1.0 / K[5]
    for i in range(m.p):
        sums = lanes(state + (m.drift + 2 * i * size), WIDTH)
        squares = sums + size // WIDTH
        for j in range(size // WIDTH):
            gradient = lanes(window, WIDTH)[j] * errors[i]
            sums[j] = keep * sums[j] + gradient
            squares[j] = keep * keep * squares[j] + gradient * gradient


@inline
def _has_drifted(m: Layout, state: Pointer, K: Pointer) -> bool:
    size = padded(m.features + 1)
    drifted = False
    for i in range(m.p):
        sums = state + (m.drift + 2 * i * size)
        for j in range(m.features + 1):
            drifted |= sums[j] * sums[j] > K[6] * sums[size + j]
    return drifted


@inline
def _refit(m: Layout, state: Pointer, scratch: Pointer, K: Pointer) -> None:
    stride = padded(m.window)
    ridge, pivots, work, factor = (
        scratch,
        scratch + stride,
        scratch + 2 * stride,
        scratch + 3 * stride,
    )
    _choose_ridge(m, state, ridge, K)
    _factor(state + m.moments, ridge, m.window, factor, pivots, work)
    _solve(m, factor, state + m.mean, state + m.weights)


@inline
def variance(m: Layout, state: Pointer, i: int) -> float:
    """Return the variance of a window's entry i."""
    groups, rest = i // WIDTH, i % WIDTH
    start = WIDTH * (groups + 1) * (WIDTH * groups // 2 + rest)
    return float(state[m.moments + start + i])


@routine
def _choose_ridge(m: Layout, state: Pointer, ridge: Pointer, K: Pointer) -> None:
    width = m.p + m.l
    unexplained, moving = 0.0, 0
    for i in range(m.p):
        change = variance(m, state, m.features + i)
        if change > 0.0:
            unexplained += min(state[m.variances + i] / change, 1.0)
            moving += 1
    noise = unexplained / moving if moving else 1.0
    strength = noise ** K[7] * m.features ** K[12] / state[m.counts + MEMORY]
    fed = (1 + m.lags) * width
    for i in range(m.window):
        if i < width:
            scale = K[8] * variance(m, state, i)
        elif fed <= i < m.features:
            channel = (i - fed) % m.p
            scale = K[9] * max(variance(m, state, i), variance(m, state, m.features + channel))
        else:
            channel = (i if i < fed else i - m.features) % width
            scale = max(
                variance(m, state, i),
                variance(m, state, width + channel),
                variance(m, state, m.window - width + channel),
            )
            scale *= K[10] * (i // width) ** K[13] if i < fed else K[11]
        ridge[i] = strength * scale + 1e-11 * variance(m, state, i)


@routine
def _factor(
    moments: Pointer, ridge: Pointer, size: int, factor: Pointer, pivots: Pointer, work: Pointer
) -> None:
    """Write L below the diagonal of `factor`, zeros elsewhere, and 1 / D to `pivots`."""
    stride = padded(size)
    fill(factor, size * stride, 0.0)
    fill(work, stride, 0.0)
    for j in range(size):
        row = factor + j * stride
        for i in range(j):
            work[i] = row[i] * pivots[i]
        pivot = moments[j] + ridge[j] - dot(row, work, j)
        pivots[j] = pivot if pivot > 1e-290 else 0.0
        inverse = 1.0 / pivot if pivot > 1e-290 else 0.0
        moments += padded(j + 1)
        below = moments
        for i in range(j + 1, size):
            row = factor + i * stride
            row[j] = (below[j] - dot(row, work, j)) * inverse
            below += padded(i + 1)


@inline
def _entry(m: Layout, column: int) -> int:
    """Return where in a window the input of a column of weights is."""
    if column < m.features:
        return column
    return column + ((column - m.features) // m.l + 1) * m.p


@routine
def _solve(m: Layout, factor: Pointer, mean: Pointer, weights: Pointer) -> None:
    """Write [F G] by back substitution, and b."""
    stride, width = padded(m.window), m.p + m.l
    offset = weights + m.inputs * m.outputs
    for h in range(m.k):
        for i in range(m.p):
            entry = m.features + h * width + i
            offset[h * m.p + i] = mean[entry]
            for j in range(m.features):
                weights[j * m.outputs + h * m.p + i] = factor[entry * stride + j]
            for j in range(m.features, m.inputs):
                weights[j * m.outputs + h * m.p + i] = factor[entry * stride + _entry(m, j)]
    for j in range(m.inputs - 1, -1, -1):
        column, row = weights + j * m.outputs, factor + _entry(m, j) * stride
        blend(offset, 1.0, column, -mean[_entry(m, j)], m.outputs)
        for i in range(j):
            blend(weights + i * m.outputs, 1.0, column, -row[_entry(m, i)], m.outputs)
