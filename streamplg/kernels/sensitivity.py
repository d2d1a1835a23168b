"""A settled filter's errors, and their derivatives.

    [y[t] - e[t]; x[t+1]] = W [x[t]; e[t]; u[t]; 1]

A derivative obeys the same recursion as x and e, with another forcing. So each is one column of a
matrix whose last column holds x and e themselves, and all columns advance together.
"""

import numpy as np
from numpy.typing import NDArray

from streamplg.kernels.jit import inline, kernel
from streamplg.kernels.memory import Pointer, copy, lanes, pointer
from streamplg.records import Array

COLUMNS = 8  # the number of columns is a multiple of this
_TINY = 1e-100  # adding and removing it zeroes a decayed value before it turns denormal, and slow


@inline
def _multiply(W: Pointer, source: Pointer, target: Pointer, terms: int, width: int) -> None:
    """Set one row of columns to a weighted sum of the first `terms` rows of `source`."""
    for first in range(0, width, COLUMNS):
        value = W[0] * lanes(source + first, COLUMNS)[0]
        for j in range(1, terms):
            value += W[j] * lanes(source + (j * width + first), COLUMNS)[0]
        lanes(target + first, COLUMNS)[0] = (value + _TINY) - _TINY


@kernel
def propagate(
    W: Array, entries: NDArray[np.intp], z: Array, state: Array, causes: Array, errors: Array
) -> None:
    """Filter z = [y; u], and write e and its derivatives to `errors`, (p, ticks, columns).

    Column k is the derivative by W[entries[k]]. `state`, (2, n + p, columns), holds x in the first
    n rows of its first half, before and after. `causes` is room for one row of W.
    """
    p, ticks, width = errors.shape
    size, last = W.shape[1], width - 1
    n, l = len(W) - p, z.shape[1] - p
    weights, w, out = pointer(W), pointer(causes), pointer(errors)
    now, later = pointer(state), pointer(state) + (n + p) * width
    w[size - 1] = 1.0
    for t in range(ticks):
        sample = pointer(z) + t * (p + l)
        copy(sample + p, w + (n + p), l)
        for i in range(n):
            w[i] = now[i * width + last]
        k = 0
        for i in range(p + n):
            row = weights + i * size
            target = now + (n + i) * width if i < p else later + (i - p) * width
            _multiply(row, now, target, n if i < p else n + p, width)
            for j in range(n + p, size):
                target[last] += row[j] * w[j]
            while k < len(entries) and entries[k, 0] == i:
                target[k] += w[entries[k, 1]]
                k += 1
            if i < p:
                target[last] -= sample[i]
                for j in range(width // COLUMNS):
                    error = 0.0 - lanes(target, COLUMNS)[j]
                    lanes(target, COLUMNS)[j] = error
                    lanes(out + (i * ticks + t) * width, COLUMNS)[j] = error
                w[n + i] = target[last]
        now, later = later, now
    if ticks % 2:
        copy(now, later, n * width)
