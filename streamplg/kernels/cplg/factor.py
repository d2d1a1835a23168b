"""The covariance's half of a tick, on its triangular factor L.

Householder reflections turn [N, F L] into the triangular factor of z's covariance. Its first p
columns are the gain, and the others are the next L. Nothing is ever subtracted from a variance,
so none can turn negative.

For one stream a register holds a group of rows. Groups are counted from the last row, since the
rows above are the first to be finished. A bank runs the same code with a stream in each lane, which
is why the reflections choose with `if_above` and not with branches.
"""

import math

from streamplg.kernels.cplg.layout import Plant, Stream
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import (
    WIDTH,
    Lanes,
    Pointer,
    copy,
    fill,
    group_size,
    grouped,
    if_above,
    lanes,
    padded,
    plain_loops,
    root,
    total,
)

# A channel whose variance falls by this factor, given those before it, repeats them to rounding.
_REDUNDANT = 1e-28
_UNDERFLOW = 1e-200
# The covariance has settled once it moves by no more than the recursion's own rounding. A looser
# bound would freeze it early on slow plants, where each step is tiny but many remain.
_UNMOVED = 1e-14


@inline
def _map_column(m: Plant, f: Stream, k: int, target: Pointer) -> None:
    """Write column k of F L."""
    column, end, group = f.factor + (k * m.height + m.p), m.p + m.n, group_size(target)
    while end > k:
        entries = m.system + (end - group)
        value = grouped(entries + k * m.height, target)[0] * column[k]
        for j in range(k + 1, min(m.n, end)):
            value += grouped(entries + j * m.height, target)[0] * column[j]
        grouped(target + (end - group), target)[0] = value
        end -= group


@inline
def _reflect(
    m: Plant, row: int, rows: int, work: Pointer, count: int, target: Pointer, floor: Lanes
) -> Lanes:
    """Fold `row` of `count` work columns into N's column, giving `target`; return 1 / its pivot.

    A row whose variance is not above `floor` is left alone, and gives 0.
    """
    group, noise, weights = group_size(work), m.noise + row * m.height, work + row
    own, carried = noise[row], weights[0] * weights[0]
    variance = own * own + carried  # summed beside `carried`, so that the root can start sooner
    for k in range(1, count):
        square = weights[k * m.height] * weights[k * m.height]
        carried, variance = carried + square, variance + square
    # Of the two reflections, this one divides by nothing that has to wait for the root.
    pivot, per_variance = root(variance), if_above(variance, floor, 1.0 / variance, 0.0)
    per_carried = if_above(variance, floor, if_above(carried, _UNDERFLOW, 1.0 / carried, 0.0), 0.0)
    per_pivot = per_variance * pivot
    kept = if_above(variance, floor, own * per_pivot, 1.0)
    # A group that holds `row` itself goes last, as the others read their weights from it.
    first = rows - group
    while first + group > row + 1:
        entries, old = work + first, grouped(noise + first, work)[0]
        overlap = grouped(entries, work)[0] * weights[0]
        for k in range(1, count):
            overlap += grouped(entries + k * m.height, work)[0] * weights[k * m.height]
        along = overlap * per_carried
        turn = along + (along * own - old) * per_variance * pivot
        for k in range(count):
            grouped(entries + k * m.height, work)[0] -= turn * weights[k * m.height]
        column = overlap * per_pivot + old * kept
        if first < row:  # what is left above the diagonal is rounding
            column *= grouped(m.step_mask + (WIDTH + first - row), work)[0]
        grouped(target + first, work)[0] = column
        first -= group
    target[row] = if_above(variance, floor, pivot, own)
    return per_pivot


@inline
def triangularise(m: Plant, f: Stream, work: Pointer, riders: int) -> int:
    """Replace L, the gain and the whitener by the next tick's, on the channels in `f.seen`.

    `riders` more rows below z go through the same reflections: whole registers, of which the
    (p + k)-th is zero before column k. What is left of them lies in the last work columns, whose
    number is returned.
    """
    work, count = work + m.p * m.height, 0
    for row in range(m.p + m.n):
        if row < m.n:  # made when first needed, it fills the wait for the last row's root
            _map_column(m, f, row, work + count * m.height)
            count += 1
        target = f.gain + row * m.height
        rows = m.p + m.n + min(riders, padded(m.p + min(row + 1, m.n)))
        if row >= m.p:
            _reflect(m, row, rows, work, count, target, _UNDERFLOW)
            continue
        # No variance is above the NaN of a missing channel.
        floor = _REDUNDANT * f.std[row] * f.std[row] + _UNDERFLOW + 0.0 * f.seen[row]
        f.whitener[row] = _reflect(m, row, rows, work, count, target, floor)
        silent = if_above(f.whitener[row], 0.0, 0.0, 1.0)
        if total(silent) > 0:  # this channel's noise stays unknown, and it may drive later rows
            work, count = work + -m.height, count + 1
            for i in range(m.p + m.n + riders):
                work[i] = silent * target[i]
                target[i] -= work[i]
    return count


@inline
def take_stock(m: Plant, f: Stream, complete: bool) -> None:
    """Measure a new L, and count the ticks for which it has stood still."""
    plain_loops()
    previous = f.std[0]
    measure_next(m, f)
    unmoved = complete and abs(f.std[0] - previous) <= _UNMOVED * previous
    f.calm[0] = f.calm[0] + 1 if unmoved and _keeps_fingerprint(m, f) else 0.0


@routine
def refactor(m: Plant, f: Stream, complete: bool) -> None:
    """Advance one stream's covariance by a tick. `complete` says that every channel came."""
    plain_loops()
    triangularise(m, f, m.work, 0)
    take_stock(m, f, complete)


@inline
def _keeps_fingerprint(m: Plant, f: Stream) -> bool:
    """Compare each row's spread and gain with the last tick's.

    L itself is no guide: where the covariance is nearly singular, its factor keeps wandering.
    """
    plain_loops()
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
    plain_loops()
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
