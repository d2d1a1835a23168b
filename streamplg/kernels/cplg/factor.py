"""The covariance's half of a tick, on its triangular factor L.

Householder reflections turn [N, F L] into the triangular factor of z's covariance. Its first p
columns are the gain, and the others are the next L. Nothing is ever subtracted from a variance,
so none can turn negative.

For one stream, one or four registers hold a group of rows. Groups are counted from the last row,
since the rows above are the first to be finished. A bank runs the same code with a stream in each
lane, which is why the reflections choose with `if_above` and not with branches.
"""

import math

from streamplg.kernels.cplg.layout import Plant, Stream
from streamplg.kernels.cplg.spread import measure_next
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import (
    WIDE,
    WIDTH,
    Lanes,
    Pointer,
    group_size,
    grouped,
    grouping,
    if_above,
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
UNMOVED = 1e-14
_MANY = WIDTH + 1  # rows, from which one wide group is quicker than narrow ones


@inline
def _map_group(m: Plant, column: Pointer, k: int, end: int, target: Pointer, like: Pointer) -> int:
    first = end - group_size(like)
    value = grouped(m.system + (k * m.height + first), like)[0] * column[k]
    for j in range(k + 1, min(m.n, end)):
        value += grouped(m.system + (j * m.height + first), like)[0] * column[j]
    grouped(target + first, like)[0] = value
    return int(first)


@inline
def _map_column(m: Plant, f: Stream, k: int, target: Pointer, wide: bool) -> None:
    """Write column k of F L."""
    column, end = f.factor + (k * m.height + m.p), m.p + m.n
    while wide and end >= max(WIDE, k + _MANY):
        end = _map_group(m, column, k, end, target, grouping(target, WIDE))
    while end > k:
        end = _map_group(m, column, k, end, target, grouping(target, WIDTH))


@inline
def _reflect_group(
    m: Plant,
    row: int,
    end: int,
    work: Pointer,
    count: int,
    target: Pointer,
    mirror: tuple[Lanes, ...],
    like: Pointer,
) -> int:
    """Reflect the group of rows that ends at `end`, and return its first row."""
    own, pivot, per_variance, per_carried, per_pivot, kept = mirror
    first, weights = end - group_size(like), work + row
    entries, old = work + first, grouped(m.noise + (row * m.height + first), like)[0]
    overlap = grouped(entries, like)[0] * weights[0]
    for k in range(1, count):
        overlap += grouped(entries + k * m.height, like)[0] * weights[k * m.height]
    along = overlap * per_carried
    turn = along + (along * own - old) * per_variance * pivot
    for k in range(count):
        grouped(entries + k * m.height, like)[0] -= turn * weights[k * m.height]
    column = overlap * per_pivot + old * kept
    if first < row:  # what is left above the diagonal is rounding
        column = if_above(grouped(m.step_mask + (WIDE + first - row), like)[0], 0.0, column, 0.0)
    grouped(target + first, like)[0] = column
    return int(first)


@inline
def _reflect(
    m: Plant,
    row: int,
    rows: int,
    work: Pointer,
    count: int,
    target: Pointer,
    floor: Lanes,
    wide: bool,
) -> Lanes:
    """Fold `row` of `count` work columns into N's column, giving `target`; return 1 / its pivot.

    A row whose variance is not above `floor` is left alone, and gives 0.
    """
    noise, weights = m.noise + row * m.height, work + row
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
    end, mirror = rows, (own, pivot, per_variance, per_carried, per_pivot, kept)
    while wide and end >= max(WIDE, row + 1 + _MANY):
        end = _reflect_group(m, row, end, work, count, target, mirror, grouping(work, WIDE))
    while end > row + 1:
        end = _reflect_group(m, row, end, work, count, target, mirror, grouping(work, WIDTH))
    target[row] = if_above(variance, floor, pivot, own)
    return per_pivot


@inline
def triangularise(m: Plant, f: Stream, work: Pointer, riders: int, wide: bool) -> int:
    """Replace L, the gain and the whitener by the next tick's, on the channels in `f.seen`.

    `riders` more rows below z go through the same reflections: whole registers, of which the
    (p + k)-th is zero before column k. What is left of them lies in the last work columns, whose
    number is returned. `wide` allows groups of four registers, and is for one stream only.
    """
    work, count = work + m.p * m.height, 0
    for row in range(m.p + m.n):
        if row < m.n:  # made when first needed, it fills the wait for the last row's root
            _map_column(m, f, row, work + count * m.height, wide)
            count += 1
        target = f.gain + row * m.height
        rows = m.p + m.n + min(riders, padded(m.p + min(row + 1, m.n)))
        floor = if_above(f.seen[0], 0.0, _UNDERFLOW, _UNDERFLOW)  # the same, in every lane
        if row < m.p:  # no variance is above the NaN of a missing channel
            floor += 0.0 * f.seen[row]
            if row:  # the first repeats no other, and so need not wait for its std
                floor += _REDUNDANT * f.std[row] * f.std[row]
        # Nor need the columns be read for one, unless other streams share the registers.
        used = 1 if wide and math.isnan(total(floor)) else count
        per_pivot = _reflect(m, row, rows, work, used, target, floor, wide)
        if row >= m.p:
            continue
        f.whitener[row], silent = per_pivot, if_above(per_pivot, 0.0, 0.0, 1.0)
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
    unmoved = complete and abs(f.std[0] - previous) <= UNMOVED * previous
    f.calm[0] = f.calm[0] + 1 if unmoved and _keeps_fingerprint(m, f) else 0.0


@routine
def refactor(m: Plant, f: Stream, complete: bool) -> None:
    """Advance one stream's covariance by a tick. `complete` says that every channel came."""
    plain_loops()
    if m.height >= WIDE:
        triangularise(m, f, m.work, 0, True)
    else:  # a small plant's loops are quicker without the choice
        triangularise(m, f, m.work, 0, False)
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
        same &= abs(spread + gain - f.fingerprint[row]) <= UNMOVED * spread
        f.fingerprint[row] = spread + gain
    return same


@inline
def settled(m: Plant, f: Stream) -> bool:
    """Whether the covariance has stood still for as long as a change takes to reach y."""
    return bool(f.calm[0] > m.n)
