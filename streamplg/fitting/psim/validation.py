"""Held-out stretches of the records, and the blend of experts that forecasts them best."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamplg.psim import PSIM
from streamplg.records import Array, Record, carried_forward

_BLOCKS = 6  # that a long record is cut into, so that each fold sees all its regimes
_LEAD_IN = 40  # ticks before a held-out stretch, which only start the filter
_MOST_VALUES = 400_000  # forecasts that are kept of each candidate in a fold
_STACKED = 2**19  # errors that are copied at a time
_BLEND_ROUNDS = 12


class Fold(NamedTuple):
    training: list[Record]
    held_out: list[tuple[Record, int]]  # each with the first tick that counts


def folds(records: Sequence[Record], count: int, most_ticks: int) -> list[Fold]:
    """Return `count` ways to hold a third of the ticks out. Beyond `most_ticks`, sample them."""
    total = sum(map(len, records))
    longest = max(min(total, most_ticks) // _BLOCKS, 4 * _LEAD_IN)
    if total < 3 * longest:
        longest = -(-total // 3)
    blocks = []
    for record in records:
        edges = np.linspace(0, len(record), max(1, round(len(record) / longest)) + 1).astype(int)
        blocks += [(record, start, end) for start, end in pairwise(edges)]
    kept = max(_BLOCKS, len(blocks) * most_ticks // total)
    blocks = [blocks[i] for i in np.unique(np.linspace(0, len(blocks) - 1, kept).astype(int))]
    result = []
    for fold in range(count):
        training, held_out = [], []
        for index, (record, start, end) in enumerate(blocks):
            lead = min(start, _LEAD_IN)
            part = record[start - lead : end]
            if (len(blocks) - 1 - index) % 3 == fold:
                held_out.append((part, lead or min(len(part) // 4, _LEAD_IN // 2)))
            else:
                training.append(part)
        result.append(Fold(training, held_out))
    return result


def errors(model: PSIM | None, fold: Fold, steps: int) -> Array:
    """Return a frozen model's held-out errors, (ticks, steps, p); for None, the last value's."""
    stream, parts = model and model.filter(learn=False), []
    for record, first in fold.held_out:
        ticks = np.arange(first, len(record) - steps)
        last = carried_forward(record.y, np.full(record.y.shape[1], np.nan))[ticks, None]
        future = np.where(np.isnan(last), np.nan, record.y[ticks[:, None] + 1 + np.arange(steps)])
        if stream:
            parts.append(future - stream.run(record.y, record.u, steps).mean[ticks])
            stream.reset()
        else:
            parts.append(future - last)
    result = np.concatenate(parts)
    return result[:: 1 + result.size // _MOST_VALUES]


def overlaps(candidates: Sequence[Array]) -> Array:
    """Return, for each channel, the mean products of the candidates' errors: (p, count, count)."""
    ticks, steps, p = candidates[0].shape
    sums = np.zeros((p, len(candidates), len(candidates)))
    size = max(_STACKED // (steps * p * len(candidates)), 1)
    for first in range(0, ticks, size):
        rows = [each[first : first + size].reshape(-1, p).T for each in candidates]
        stacked = np.nan_to_num(np.stack(rows, axis=1), copy=False)
        sums += stacked @ stacked.transpose(0, 2, 1)
    return np.asarray(sums / (ticks * steps))


def blend(products: Array, most: int) -> Array:
    """Return weights that sum to 1, on at most `most` candidates, with little squared error.

    Adding the best candidate again and again, to a plain average, overfits less than solving would.
    """
    counts = np.zeros(len(products))
    for _ in range(_BLEND_ROUNDS):
        loss = 2 * products @ counts + np.diag(products)
        if np.count_nonzero(counts) >= most:
            loss[counts == 0] = np.inf
        counts[np.argmin(loss)] += 1
    return counts / _BLEND_ROUNDS
