"""Many streams of one cPLG.

Streams that share the covariance keep only s and their last action, in tiles that hold one stream
in each SIMD lane. A stream that is `apart` has a whole state of its own, and its lane is ignored.
Those streams move their covariances in batches, again with one stream in each lane.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplg.kernels.cplg.factor import refactor, settled, take_stock, triangularise
from streamplg.kernels.cplg.filter import absorb, forget_lost, observe
from streamplg.kernels.cplg.filter import forecast as forecast_stream
from streamplg.kernels.cplg.layout import Plant, Stream, stream, unpack
from streamplg.kernels.cplg.mean import correct, propagate
from streamplg.kernels.cplg.spread import measure_later
from streamplg.kernels.drivers import HELD, any_huge, complete, hold
from streamplg.kernels.jit import inline, kernel, routine
from streamplg.kernels.memory import (
    Pointer,
    aligned,
    copy,
    fill,
    gather,
    gather_at,
    lanes,
    pointer,
    scatter,
    scatter_at,
)
from streamplg.records import LARGEST, Array

TILE = 32  # enough independent sums to keep the multipliers busy
BATCH = 8  # few enough that their covariances stay in the nearest cache

Flags = NDArray[np.int64]


class Arrays(NamedTuple):
    params: Array
    shared: Array  # a stream's state, of which only the covariance is used
    tiles: Array  # (tiles, n + l, TILE)
    states: Array  # (streams, state)
    apart: Flags  # for each tile, a bit for each lane
    scratch: Array
    batch: Array  # a state and work columns in BATCH lanes, and one line to align them
    queue: Flags  # (2, BATCH): a batch's streams, and where each begins in `states`


@inline
def _load(rows: Pointer, stride: int, count: int, streams: int, tile: Pointer) -> None:
    """Transpose the first `count` numbers of each stream's row into a tile."""
    for i in range(count):
        if streams < TILE:
            for lane in range(streams):
                tile[i * TILE + lane] = rows[lane * stride + i]
        elif stride == 1:
            lanes(tile, TILE)[i] = lanes(rows, TILE)[0]
        else:
            lanes(tile, TILE)[i] = gather(rows + i, stride, TILE)


@inline
def _store(tile: Pointer, count: int, streams: int, rows: Pointer, stride: int) -> None:
    for i in range(count):
        if streams < TILE:
            for lane in range(streams):
                rows[lane * stride + i] = tile[i * TILE + lane]
        elif stride == 1:
            lanes(rows, TILE)[0] = lanes(tile, TILE)[i]
        else:
            scatter(rows + i, stride, lanes(tile, TILE)[i])


@inline
def _join(m: Plant, state: Pointer, lane: Pointer) -> None:
    _load(stream(m, state).mean, 0, m.n, 1, lane)
    _load(state + HELD, 0, m.l, 1, lane + m.n * TILE)


@kernel
def _count_unusual(values: Array) -> int:
    """Count the values that are missing or too large."""
    count = 0
    for value in values.flat:
        count += not abs(value) <= LARGEST
    return count


@kernel
def spread_start(params: Array, shared: Array, tiles: Array) -> None:
    m = unpack(pointer(params))
    for index in range(len(tiles)):
        for lane in range(TILE):
            _join(m, pointer(shared), pointer(tiles[index]) + lane)


@kernel
def step(
    params: Array,
    shared: Array,
    tiles: Array,
    states: Array,
    apart: Flags,
    scratch: Array,
    batch: Array,
    queue: Flags,
    y: Array,
    u: Array,
) -> bool:
    m = unpack(pointer(params))
    f, z = stream(m, pointer(shared)), pointer(scratch)
    inputs = z + (m.p + m.n) * TILE
    gaps, holds = _count_unusual(y) > 0, _count_unusual(u) > 0
    if (gaps and any_huge(pointer(y), y.size)) or (holds and any_huge(pointer(u), u.size)):
        return False
    if gaps:
        _part(m, shared, tiles, states, apart, y)
    if not settled(m, f):
        fill(f.seen, m.p, 0.0)
        refactor(m, f, True)
    for index in range(len(tiles)):
        first, tile = index * TILE, pointer(tiles) + index * (m.n + m.l) * TILE
        count, held = min(TILE, len(y) - first), tile + m.n * TILE
        if len(u):
            _load(pointer(u) + first * m.l, m.l, m.l, count, inputs if holds else held)
            if holds:
                hold(inputs, held, m.l * TILE)
        _load(pointer(y) + first * m.p, m.p, m.p, count, inputs)
        items = lanes(z, TILE)
        propagate(m, m.system, 1, lanes(tile, TILE), lanes(held, TILE), items, m.p + m.n)
        correct(m, f, f.gain, 1, lanes(inputs, TILE), items, items)
        for j in range(m.n):
            lanes(tile, TILE)[j] = items[m.p + j]
    for j in range(forget_lost(m, pointer(shared)), m.n):
        for index in range(len(tiles)):
            fill(pointer(tiles[index, j]), TILE, m.first_mean[j])
    members, filled = queue[0], 0
    for index in range(len(tiles)):
        for lane in range(TILE if apart[index] else 0):
            if apart[index] >> lane & 1:
                members[filled] = index * TILE + lane
                filled += 1
                if filled == BATCH:
                    _step_apart(m, f, tiles, states, apart, batch, queue, filled, y)
                    filled = 0
    if filled:
        _step_apart(m, f, tiles, states, apart, batch, queue, filled, y)
    return True


@routine
def _step_apart(
    m: Plant,
    shared: Stream,
    tiles: Array,
    states: Array,
    apart: Flags,
    batch: Array,
    queue: Flags,
    count: int,
    y: Array,
) -> None:
    """Step the first `count` streams in the queue."""
    members, offsets = queue[0], queue[1]
    for lane in range(BATCH):
        k = members[min(lane, count - 1)]  # spare lanes repeat the last stream
        offsets[lane] = k * states.shape[1]
        copy(pointer(y) + k * m.p, stream(m, pointer(states) + offsets[lane]).seen, m.p)
    _triangularise_batch(m, states, offsets, lanes(aligned(pointer(batch)), BATCH))
    for member in range(count):
        k, state = members[member], pointer(states) + offsets[member]
        index, lane, f = k // TILE, k % TILE, stream(m, state)
        home = pointer(tiles) + (index * (m.n + m.l) * TILE + lane)
        _store(home + m.n * TILE, m.l, 1, state + HELD, 0)
        take_stock(m, f, observe(m, f, f.seen, state + HELD)[1])
        absorb(m, f)
        forget_lost(m, state)
        if settled(m, shared) and settled(m, f):
            apart[index] &= ~(1 << lane)
            _join(m, state, home)


@inline
def _triangularise_batch(m: Plant, states: Array, offsets: Flags, batch: Pointer) -> None:
    first, f, rows = stream(m, pointer(states)), stream(m, batch), m.p + m.n
    for i in range(m.p):
        f.seen[i] = gather_at(first.seen + i, offsets, BATCH)
        f.std[i] = gather_at(first.std + i, offsets, BATCH)
    for k in range(m.p, rows):
        for i in range(k * m.height + k, k * m.height + rows):
            f.gain[i] = gather_at(first.gain + i, offsets, BATCH)
    triangularise(m, f, batch + states.shape[1], 0, False)
    for i in range(m.p):
        scatter_at(first.whitener + i, offsets, f.whitener[i])
    for k in range(rows):
        for i in range(k * m.height + k, k * m.height + rows):
            scatter_at(first.gain + i, offsets, f.gain[i])


@inline
def _part(m: Plant, shared: Array, tiles: Array, states: Array, apart: Flags, y: Array) -> None:
    """Give each stream that has a gap in y a state of its own."""
    for k in range(len(y)):
        index, lane = k // TILE, k % TILE
        for i in range(m.p):
            if not apart[index] >> lane & 1 and math.isnan(y[k, i]):
                apart[index] |= 1 << lane
                copy(pointer(shared), pointer(states[k]), len(shared))
                mean = stream(m, pointer(states[k])).mean
                _store(pointer(tiles[index]) + lane, m.n, 1, mean, 0)


@kernel
def forecast(
    params: Array,
    shared: Array,
    tiles: Array,
    states: Array,
    apart: Flags,
    scratch: Array,
    plans: Array,
    means: Array,
    stds: Array,
) -> None:
    m, horizon = unpack(pointer(params)), means.shape[1]
    size, rows = horizon * m.p, m.p + m.n
    f, action = stream(m, pointer(shared)), pointer(scratch) + 2 * rows * TILE
    planned = action + m.l * TILE
    copy(f.std, pointer(stds), m.p)
    measure_later(m, f, horizon, pointer(stds))
    for k in range(1, len(stds)):
        copy(pointer(stds), pointer(stds) + k * size, size)
    for index in range(len(tiles)):
        first, s = index * TILE, pointer(tiles) + index * (m.n + m.l) * TILE
        count, held = min(TILE, len(means) - first), s + m.n * TILE
        z, spare = pointer(scratch), pointer(scratch) + rows * TILE
        if len(plans):
            copy(held, action, m.l * TILE)
            held = action
        for h in range(horizon):
            if len(plans):
                _load(pointer(plans[first, h]), horizon * m.l, m.l, count, planned)
                hold(planned, action, m.l * TILE)
            wanted = rows if h + 1 < horizon else m.p
            propagate(m, m.system, 1, lanes(s, TILE), lanes(held, TILE), lanes(z, TILE), wanted)
            _store(z, m.p, count, pointer(means) + (first * size + h * m.p), size)
            s, z, spare = z + m.p * TILE, spare, z
        if apart[index]:
            for k in range(first, first + count):
                if apart[index] >> (k - first) & 1:
                    state = pointer(states[k])
                    plan, stride = state + HELD, 0
                    if len(plans):
                        complete(plans[k], plan, plans[k])
                        plan, stride = pointer(plans[k]), m.l
                    mean, std = pointer(means[k]), pointer(stds[k])
                    forecast_stream(m, state, plan, stride, horizon, mean, std, True)
