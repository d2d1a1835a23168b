"""Second moments of sliding windows: all that the subspace method needs of the data.

The window at tick t is z[t], z[t-1], … z[t-lags], where z = [y; u]. Neighbouring blocks of its
moment matrix sum the same products but for the two ends of each stretch of ticks. So only the first
block row passes over the data, and the cost is rows × lags, not rows × lags².
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplg.records import Array

_BLOCK = 2**15  # numbers that stay in the cache while every lag passes over them


class Moments(NamedTuple):
    """Sums over windows. The moments of separate ticks add, and subtract."""

    rows: int
    sums: Array  # (lags + 1, channels)
    products: Array  # of the flattened window

    @property
    def lags(self) -> int:
        return len(self.sums) - 1

    @property
    def channels(self) -> int:
        return int(self.sums.shape[1])

    def plus(self, part: "Moments") -> "Moments":
        return Moments(self.rows + part.rows, self.sums + part.sums, self.products + part.products)

    def without(self, part: "Moments") -> "Moments":
        return Moments(self.rows - part.rows, self.sums - part.sums, self.products - part.products)

    def shortened(self, lags: int) -> "Moments":
        size = self.sums[: lags + 1].size
        return Moments(self.rows, self.sums[: lags + 1], self.products[:size, :size])

    @property
    def mean(self) -> Array:
        return self.sums.ravel() / self.rows

    @property
    def covariance(self) -> Array:
        return np.asarray(self.products / self.rows - np.outer(self.mean, self.mean))


def window_moments(z: Array, used: NDArray[np.bool_], lags: int) -> Moments:
    """Sum over the windows that end at the `used` ticks, none of which is among the first lags."""
    m = z.shape[1]
    products = np.zeros((lags + 1, m, lags + 1, m))
    first_row, sums = np.zeros((lags + 1, m, m)), np.zeros((lags + 1, m))
    step = max(_BLOCK // m, 1024)
    for start in range(lags, len(z), step):
        chosen = used[start : start + step]
        if chosen.any():
            newest = z[start : start + step].T * chosen
            stretch = z[start - lags : start + step]
            shifted = np.lib.stride_tricks.sliding_window_view(stretch, len(chosen), axis=0)
            first_row += newest @ shifted[::-1].transpose(0, 2, 1)
            sums[0] += newest.sum(axis=1)

    # One tick further back, each stretch gains the window before its first and loses its last.
    edges = np.flatnonzero(np.diff(used, prepend=False, append=False))
    change = np.zeros((lags * m, lags * m))
    for start in range(0, len(edges), step):
        which = np.arange(start, min(start + step, len(edges)))
        windows = z[edges[which, None] - 1 - np.arange(lags)].reshape(len(which), -1)
        signed = windows.T * np.where(which % 2, -1.0, 1.0)
        change += signed @ windows
        sums[1:] += signed.sum(axis=1).reshape(lags, m)

    products[0] = first_row.transpose(1, 0, 2)
    products[:, :, 0] = first_row.transpose(0, 2, 1)
    for i, row in enumerate(change.reshape(lags, m, lags, m)):
        products[i + 1, :, 1:] = products[i, :, :-1] + row
    return Moments(int(used.sum()), sums.cumsum(axis=0), products.reshape(sums.size, -1))
