"""The covariance's half of a tick, on its triangular factor L.

Householder reflections turn [N, F L] into the triangular factor of z's covariance. Its first p
columns are the gain, and the others are the next L. Nothing is ever subtracted from a variance,
so none can turn negative.
"""

import math

from streamplg.kernels.cplg.layout import Plant, Stream, copy_columns
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Lanes, Pointer, copy, fill, lanes, total

# A channel whose variance falls by this factor, given those before it, repeats them to rounding.
_REDUNDANT = 1e-28
_UNDERFLOW = 1e-200
# The covariance has settled once it moves by no more than the recursion's own rounding. A looser
# bound would freeze it early on slow plants, where each step is tiny but many remain.
_UNMOVED = 1e-14


@inline
def _map_factor(m: Plant, f: Stream) -> None:
    """Write F L to the work columns from p on."""
    stride = m.height // WIDTH
    for k in range(m.n):
        column, target = f.factor + (k * m.height + m.p), lanes(m.work, WIDTH) + (m.p + k) * stride
        for item in range(k // WIDTH, stride):
            entries = lanes(m.system, WIDTH) + item
            value = entries[k * stride] * column[k]
            for j in range(k + 1, min(m.n, (item + 1) * WIDTH)):
                value += entries[j * stride] * column[j]
            target[item] = value


@inline
def _reflect(m: Plant, row: int, work: Pointer, count: int, target: Pointer, floor: float) -> float:
    """Fold `row` of `count` work columns into N's column, giving `target`; return 1 / its pivot.

    A row whose variance is at most `floor` is left alone, and gives 0.
    """
    noise = m.noise + row * m.height
    stride, first, own = m.height // WIDTH, row // WIDTH, noise[row]
    carried = work[row] ** 2
    for k in range(1, count):
        carried += work[k * m.height + row] ** 2
    variance = carried + own**2
    if not variance > floor:
        return 0.0
    # Of the two reflections, this one divides by nothing that has to wait for the root.
    pivot, per_variance = math.sqrt(variance), 1.0 / variance
    per_carried = 1.0 / carried if carried > _UNDERFLOW else 0.0
    # The register that holds `row` itself goes last, as the others read their weights from it.
    for item in range(stride - 1, first - 1, -1):
        entries, old = lanes(work, WIDTH) + item, lanes(noise, WIDTH)[item]
        overlap = entries[0] * work[row]
        for k in range(1, count):
            overlap += entries[k * stride] * work[k * m.height + row]
        along = overlap * per_carried
        turn = along + (along * own - old) * per_variance * pivot
        for k in range(count):
            entries[k * stride] -= turn * work[k * m.height + row]
        column = (overlap + old * own) * per_variance * pivot
        if item == first:  # what is left above the diagonal is rounding
            column *= lanes(m.step_mask + (WIDTH - row % WIDTH), WIDTH)[0]
        lanes(target, WIDTH)[item] = column
    return float(per_variance * pivot)


@routine
def refactor(m: Plant, f: Stream) -> None:
    """Advance L and the gain by one tick, on the channels in `f.seen`."""
    _map_factor(m, f)
    previous, complete = f.whitener[0], True
    work, unused = m.work + m.p * m.height, 0
    for i in range(m.p):
        target, floor = f.gain + i * m.height, max(_REDUNDANT * f.std[i] ** 2, _UNDERFLOW)
        if math.isnan(f.seen[i]):
            f.whitener[i], complete = 0.0, False
        else:
            f.whitener[i] = _reflect(m, i, work, unused + min(i + 1, m.n), target, floor)
        if f.whitener[i] == 0:  # this channel's noise stays unknown, and it may drive later rows
            work, unused = work + -m.height, unused + 1
            copy_columns(m, m.noise + i * m.height, work, 1)
            fill(target, m.height, 0.0)
    for row in range(m.p, m.p + m.n):
        target = f.gain + row * m.height
        if _reflect(m, row, work, unused + min(row + 1, m.n), target, _UNDERFLOW) == 0:
            copy_columns(m, m.noise + row * m.height, target, 1)
    unmoved = complete and abs(f.whitener[0] - previous) <= _UNMOVED * previous
    f.calm[0] = f.calm[0] + 1 if unmoved and _keeps_fingerprint(m, f) else 0.0
    measure_next(m, f)


@inline
def _keeps_fingerprint(m: Plant, f: Stream) -> bool:
    """Compare each row's spread and gain with the last tick's.

    L itself is no guide: where the covariance is nearly singular, its factor keeps wandering.
    """
    same = True
    for row in range(m.p + m.n):
        variance = gain = 0.0
        for k in range(row + 1):
            entry = f.gain[k * m.height + row]
            variance += entry**2
            gain += entry if k < m.p else 0.0
        spread = math.sqrt(variance)
        same &= abs(spread + gain - f.fingerprint[row]) <= _UNMOVED * spread
        f.fingerprint[row] = spread + gain
    return same


@inline
def settled(m: Plant, f: Stream) -> bool:
    """Whether the covariance has stood still for as long as a change takes to reach y."""
    return bool(f.calm[0] > m.n)


@inline
def _dot(row: Pointer, column: Pointer, first: int, last: int) -> float:
    """Sum over the registers that hold entries `first` to `last`."""
    value: Lanes = lanes(row, WIDTH)[first // WIDTH] * lanes(column, WIDTH)[first // WIDTH]
    for item in range(first // WIDTH + 1, last // WIDTH + 1):
        value += lanes(row, WIDTH)[item] * lanes(column, WIDTH)[item]
    return float(total(value))


@inline
def _variance(m: Plant, row: Pointer, last: int, factor: Pointer, first_column: int) -> float:
    """Return |row · factor|², for a row that is zero past `last` and a triangular factor."""
    variance = 0.0
    for k in range(first_column, last + 1):
        variance += _dot(row, factor + (k - first_column) * m.height, k, last) ** 2
    return variance


@inline
def signal_variance(m: Plant, f: Stream, i: int) -> float:
    """Return the variance of entry i of H s."""
    return _variance(m, m.readout + i * m.height, m.p + min(i, m.n - 1), f.factor, m.p)


@inline
def measure_next(m: Plant, f: Stream) -> None:
    """Set the standard deviations of the next observation."""
    for i in range(m.p):
        f.std[i] = math.sqrt(signal_variance(m, f, i) + m.noise_variance[i])


@routine
def measure_later(m: Plant, f: Stream, horizon: int, std: Pointer) -> None:
    """Write std[h, i] for h from 1, by carrying each row of H through the powers of A."""
    for i in range(m.p):
        row, following = m.rolled, m.rolled + m.height
        copy(m.readout + i * m.height, row, m.height)
        fill(following, m.height, 0.0)
        last = m.p + min(i, m.n - 1)
        noise = m.noise_variance[i]
        for h in range(1, horizon):
            noise += _variance(m, row, last, m.noise, 0)
            reach = min(last + m.p, m.p + m.n - 1)
            for j in range(reach - m.p + 1):
                following[m.p + j] = _dot(row, m.system + j * m.height, j, last)
            row, following, last = following, row, reach
            std[h * m.p + i] = math.sqrt(noise + _variance(m, row, last, f.factor, m.p))
