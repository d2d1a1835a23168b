"""Smoothing, from the filter's own reflections.

Given the past, s = mean + L ξ, with ξ standard normal. A tick's reflections rotate ξ and the noise
into the whitened errors e, the next tick's ξ', and a rest r on which nothing later depends. The
rows of the sensor noise v and of ξ ride through those reflections, and come out as

    [v; ξ] = Θe e + Θξ ξ' + Θr r

Given the whole record e is known, and r is still standard normal. So, from the last tick back,

    E [v; ξ] = Θe e + Θξ E ξ'           Cov ξ = Θξ Cov ξ' Θξ' + Θr Θr'

Nothing is inverted or subtracted, so a singular covariance needs no care.

Each matrix here is stored by columns of `size` numbers: n + p, padded to whole cache lines. The
forward pass writes a stretch of ticks to a `Tape`, which the backward pass reads.
"""

import math
from typing import NamedTuple

from streamplg.kernels.cplg.factor import UNMOVED, settled, take_stock, triangularise
from streamplg.kernels.cplg.filter import absorb, forget_lost, observe
from streamplg.kernels.cplg.layout import Plant, Stream, stream, unpack
from streamplg.kernels.cplg.mean import propagate
from streamplg.kernels.jit import inline, kernel, routine
from streamplg.kernels.memory import LINE, WIDTH, Lanes, Pointer, copy, lanes, pointer
from streamplg.records import Array

_LOST = 1e10  # once a gap has widened a forecast this much, its end has too few digits left
_REST, _L = 1, 2  # a slot's matrices are [Θe Θξ], Θr and L
SCRATCH, _LATENT = 6, 5  # the backward pass's matrices, and the one that holds Cov x
_STD = 4  # the column of `scratch[1]` that holds the stds of H s

# What `_product` writes: left @ right'; left @ right, for a lower triangular right; only the lower
# triangle of left @ right'; or that triangle added to the result.
_GENERAL, _BY_FACTOR, _SYMMETRIC, _ADDED = range(4)


class Tape(NamedTuple):
    ticks: Array  # (ticks, n + p + 1): the mean of s, e, and the number of the tick's slot
    slots: Array  # (ticks, 3, size, size); ticks with the same covariance share one


@inline
def side(n: int, p: int) -> int:
    """Return `size`."""
    return (n + p + LINE - 1) // LINE * LINE


@kernel
def forward(
    params: Array,
    memory: Array,
    work: Array,
    usual: Array,
    y: Array,
    u: Array,
    tape: Tape,
    keep: bool,
) -> int:
    """Filter a stretch, onto the tape if `keep`. Return the tick where precision was lost, or -1.

    Either way one code gives L, to the last bit, so that stretches agree on what ξ means.
    `usual` keeps each channel's forecast std from the last tick at which it came.
    """
    m, state = unpack(pointer(params)), pointer(memory)
    f, size = stream(m, state), side(m.n, m.p)
    columns = pointer(work) + (size + LINE - m.p - m.n)  # so that the riders begin a register
    used, still = 0, False
    for t in range(len(y)):
        tick = pointer(tape.ticks) + t * (m.n + m.p + 1)
        copy(f.mean, tick, m.n)
        _, complete = observe(m, f, pointer(y) + t * m.p, pointer(u) + t * m.l)
        for i in range(m.p):
            if not math.isnan(f.seen[i]):
                if 0 < usual[i] < f.std[i] / _LOST:
                    return t
                usual[i] = f.std[i]
        if not (still and complete):
            slot = pointer(tape.slots) + used * 3 * size * size
            still = _advance(m, f, columns, slot, complete, keep)
            used += keep
        absorb(m, f)
        if not still and forget_lost(m, state) < m.visible:
            return t
        for i in range(m.p):
            tick[m.n + i] = m.errors[i] if f.whitener[i] != 0 else 0.0
        tick[m.n + m.p] = used - 1
    return -1


@inline
def _advance(m: Plant, f: Stream, work: Pointer, slot: Pointer, complete: bool, keep: bool) -> bool:
    """Advance the covariance by a tick, and fill a slot if `keep`. Return whether L stood still."""
    rows, size = m.p + m.n, side(m.n, m.p)
    before = slot + _L * size * size
    if keep or (complete and f.calm[0] > 0):
        for k in range(m.n):
            copy(f.factor + (k * m.height + m.p + k), before + (k * size + k), m.n - k)
    if keep:
        for k in range(m.n):
            riders = work + ((m.p + k) * m.height + rows)
            for item in range(size // WIDTH):
                lanes(riders, WIDTH)[item] = lanes(m.step_mask, WIDTH)[0]
            riders[m.p + k] = 1.0
    unused = rows - triangularise(m, f, work, size * keep, True)
    take_stock(m, f, complete)
    if keep:
        theta, rest = slot, slot + _REST * size * size
        for k in range(rows):
            gain, left = f.gain + (k * m.height + rows), work + (k * m.height + rows)
            weight = 0.0 if k < unused else 1.0
            for item in range(size // WIDTH):
                lanes(theta + k * size, WIDTH)[item] = lanes(gain, WIDTH)[item]
                lanes(rest + k * size, WIDTH)[item] = lanes(left, WIDTH)[item] * weight
    return settled(m, f) and _same_factor(m, f, before)


@inline
def _same_factor(m: Plant, f: Stream, before: Pointer) -> bool:
    """Whether L itself stands still. L L' is not enough, since L gives ξ its meaning."""
    for row in range(m.n):
        spread = moved = 0.0
        for k in range(row + 1):
            entry = f.factor[k * m.height + m.p + row]
            spread += entry**2
            moved += (entry - before[k * side(m.n, m.p) + row]) ** 2
        for i in range(m.p):  # in innovations form L fades to nothing, and the gain sets the scale
            spread += f.gain[i * m.height + m.p + row] ** 2
        if moved > UNMOVED**2 * spread:
            return False
    return True


@kernel
def backward(
    params: Array,
    view: Array,
    scratch: Array,
    u: Array,
    tape: Tape,
    noises: Array,
    results: tuple[Array, ...],
) -> None:
    """Write E v and the fields of an `Estimate` for a stretch. Those with no rows are skipped.

    `view` takes s to [x; H s]. `scratch[0]` and `scratch[1]` carry ξ's covariance and mean from
    the stretch after this one.
    """
    m = unpack(pointer(params))
    n, p, size = m.n, m.p, side(m.n, m.p)
    states, covariances, observations, stds = results
    area = size * size
    riders = pointer(scratch) + area
    known, s, x = riders + size, riders + 2 * size, riders + 3 * size
    previous, still = -1, False
    for t in range(len(u) - 1, -1, -1):
        tick = pointer(tape.ticks) + t * (n + p + 1)
        number = int(tick[n + p])
        slot = pointer(tape.slots) + number * 3 * area
        copy(tick + n, known, p)
        copy(riders + p, known + p, n)
        _apply(slot, known, p + n, riders, size)
        _apply(slot + _L * area, riders + p, n, s, size)
        for j in range(n):
            s[j] += tick[j]
        propagate(m, lanes(m.system, WIDTH), WIDTH, s, pointer(u) + t * m.l, lanes(m.z, WIDTH), p)
        copy(m.z, pointer(observations) + t * p, p)
        if len(noises):
            copy(riders, pointer(noises) + t * p, p)
        if len(stds):
            if not (still and number == previous):
                still = _spread(n, p, slot, pointer(view), pointer(scratch), number != previous)
            previous = number
            copy(riders + _STD * size, pointer(stds) + t * p, p)
        if len(states):
            _apply(pointer(view), s, n, x, size)
            copy(x, pointer(states) + t * n, n)
            _mirror(pointer(scratch) + _LATENT * area, size, pointer(covariances) + t * n * n, n, n)


@inline
def _spread(n: int, p: int, slot: Pointer, view: Pointer, scratch: Pointer, new: bool) -> bool:
    """Take Cov ξ back a tick, with Cov x and the stds of H s. Return whether it stood still."""
    size = side(n, p)
    area = size * size
    theta, rest = slot + (p * size + p), slot + (_REST * area + p)
    fresh, seen, half = scratch + 2 * area, scratch + 3 * area, scratch + 4 * area
    _product(theta, scratch, half, (n, n, n), size, _GENERAL)
    _product(half, theta, fresh, (n, n, n), size, _SYMMETRIC)
    _product(rest, rest, fresh, (n, n + p, n), size, _ADDED)
    still = not new
    for j in range(n * still):
        for i in range(j * size + j, j * size + n):
            still &= abs(fresh[i] - scratch[i]) <= UNMOVED * fresh[j * size + j]
    _mirror(fresh, size, scratch, size, n)
    if new:
        _product(view, slot + _L * area, seen, (n + p, n, n), size, _BY_FACTOR)
    _product(seen, scratch, half, (n + p, n, n), size, _GENERAL)
    _product(half, seen, scratch + _LATENT * area, (n, n, n), size, _SYMMETRIC)
    for i in range(p):
        variance = 0.0
        for k in range(n):
            variance += half[k * size + n + i] * seen[k * size + n + i]
        scratch[area + _STD * size + i] = math.sqrt(max(variance, 0.0))
    return still


@inline
def _mirror(lower: Pointer, size: int, target: Pointer, stride: int, n: int) -> None:
    for j in range(n):
        for i in range(j, n):
            target[i * stride + j] = target[j * stride + i] = lower[j * size + i]


@inline
def _apply(matrix: Pointer, vector: Pointer, count: int, result: Pointer, size: int) -> None:
    for first in range(0, size, LINE):
        value: Lanes = lanes(matrix + first, LINE)[0] * vector[0]
        for k in range(1, count):
            value += lanes(matrix + (k * size + first), LINE)[0] * vector[k]
        lanes(result + first, LINE)[0] = value


@routine
def _product(
    left: Pointer, right: Pointer, result: Pointer, shape: tuple[int, int, int], size: int, how: int
) -> None:
    """Multiply in tiles of `LINE` by 4, which overhang `shape`: the rows, terms and columns."""
    rows, terms, columns = shape
    across, down = (size, 1) if how == _BY_FACTOR else (1, size)
    step = size // LINE
    for j in range(0, columns, 4):
        start = j if how == _BY_FACTOR else 0
        for first in range(j // LINE * LINE if how >= _SYMMETRIC else 0, rows, LINE):
            out, column = lanes(result + (j * size + first), LINE), lanes(left + first, LINE)
            column, w = column + start * step, right + (j * across + start * down)
            x = column[0]
            a, b, c, d = x * w[0], x * w[across], x * w[2 * across], x * w[3 * across]
            for _ in range(start + 1, terms):
                column, w = column + step, w + down
                x = column[0]
                a, b = a + x * w[0], b + x * w[across]
                c, d = c + x * w[2 * across], d + x * w[3 * across]
            if how == _ADDED:
                a, b, c, d = a + out[0], b + out[step], c + out[2 * step], d + out[3 * step]
            out[0], out[step], out[2 * step], out[3 * step] = a, b, c, d
