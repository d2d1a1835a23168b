"""A settled filter's errors on a log, and their slopes.

The one-step errors e give those of forecasts from further back, under the recorded actions:

    r[h, t] = Σ_{j<h} Ψ[j] e[t-j]           Ψ[0] = I, Ψ[j] = H A^(j-1) K

With one step, the loss is log det Cov(e) / p: the likelihood, given each stretch's first state.
With more, it is mostly the mean over channels of the log of the squared error over all steps.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamplg.fitting.dataset import Dataset
from streamplg.fitting.subspace import Innovations
from streamplg.kernels.sensitivity import COLUMNS, propagate
from streamplg.records import Array

Entries: TypeAlias = NDArray[np.intp]  # rows and columns in a system's matrix, sorted by row

_CHUNK = 2**15  # derivatives held at a time, so that they stay in the cache
_FIRST_STEP = 0.1  # the one-step loss's share of the loss over several steps
FLOOR = 1e-14  # added to each error's variance, so that data with no noise have a finite loss
_NONE = np.empty((0, 2), dtype=np.intp)


class Slopes(NamedTuple):
    """The loss near a system, for a change d of its free entries and v = [d; 1]."""

    blocks: Array  # each block of ticks adds v' blocks[b] v, which is 1 in all for d = 0
    starts: Array  # each stretch's best first state moves by starts[s] v


class Criterion:
    """The loss on data with no gaps of forecasts up to `horizon` steps ahead."""

    def __init__(self, data: Dataset, horizon: int = 1) -> None:
        z, age, p = np.ascontiguousarray(data.z), data.age, data.p
        self.z, self.p, self.horizon = z, p, horizon
        self._scored = data.scored
        self.count = p * (len(z) if data.scored is None else max(int(data.scored.sum()), 1))
        self.stretches = list(pairwise([*np.flatnonzero(age == 0).tolist(), len(z)]))

    def covariances(self, system: Innovations, starts: Array) -> Array:
        """Return the covariance of the errors at each step ahead."""
        sums = np.zeros((self.horizon, self.p, self.p))
        for _, _, h, rows in self._errors(system, starts, _NONE, len(self.z)):
            sums[h] += rows[:, :, 0] @ rows[:, :, 0].T
        return sums * self.p / self.count + FLOOR * np.eye(self.p)

    def loss(self, covariances: Array) -> float:
        if not np.all(np.abs(covariances) < 1e30):
            return np.inf
        sign, first = np.linalg.slogdet(covariances[0])
        if self.horizon == 1:
            return float(first / self.p) if sign > 0 else np.inf
        each = np.log(np.diagonal(covariances, axis1=1, axis2=2))
        whole = np.log(np.diag(covariances.mean(axis=0)))
        return float(_FIRST_STEP * each[0].mean() + (1 - _FIRST_STEP) * whole.mean())

    def slopes(
        self, system: Innovations, starts: Array, entries: Entries, at: Array, blocks: int = 1
    ) -> Slopes:
        """Return the Gauss-Newton model of the loss, where the errors' covariances are `at`."""
        n, count, weights = len(system.A), len(entries), self._weights(at)
        block = -(-len(self.z) // blocks)
        grams: list[dict[int, Array]] = [{} for _ in starts]
        for stretch, tick, h, rows in self._errors(system, starts, entries, block):
            white = np.dot(weights[h], rows.reshape(self.p, rows[0].size)).reshape(
                -1, rows.shape[2]
            )
            grams[stretch][tick // block] = grams[stretch].get(tick // block, 0) + white.T @ white
        sums, moves = (
            np.zeros((blocks, count + 1, count + 1)),
            np.zeros((len(starts), n, count + 1)),
        )
        first = slice(count, count + n)
        for move, parts in zip(moves, grams, strict=True):
            whole = np.sum(list(parts.values()), axis=0)
            basis = np.eye(len(whole))[:, [*range(count), -1]]
            own = whole[first, first]
            own = own + (1e-10 * np.trace(own) + 1e-30) * np.eye(n)
            basis[first] = move[:] = -np.linalg.solve(own, whole[first] @ basis)
            for b, gram in parts.items():
                sums[b] += basis.T @ gram @ basis
        return Slopes(sums, moves)

    def _weights(self, covariances: Array) -> Array:
        """Return, for each step ahead, the matrix that makes squared errors into loss."""
        count = self.count
        if self.horizon == 1:
            values, vectors = np.linalg.eigh(covariances[0])
            return np.asarray((vectors / np.sqrt(count * np.maximum(values, FLOOR))).T[None])
        shares = np.tile((1 - _FIRST_STEP) / np.diag(covariances.sum(axis=0)), (self.horizon, 1))
        shares[0] += _FIRST_STEP / np.diag(covariances[0])
        return np.asarray(np.sqrt(shares / count)[:, None] * np.eye(self.p))

    def _errors(
        self, system: Innovations, starts: Array, entries: Entries, block: int
    ) -> Iterator[tuple[int, int, int, Array]]:
        """Yield a stretch's number, a tick, h, and r[h + 1] from that tick on, within one block.

        r is (p, ticks, columns): its slopes by the entries and by the first state, then itself.
        With no entries, it is the last column alone.
        """
        W, (n, p), count = system.matrix, system.K.shape, len(entries)
        width = -(-(count + n + 1 if count else 1) // COLUMNS) * COLUMNS
        kept = slice(0 if count else -1, None)
        size, back = max(_CHUNK // (p * width), 128), self.horizon - 1
        responses = _responses(system, entries, width, back) if back else []
        causes = np.empty(W.shape[1])
        for stretch, (begin, end) in enumerate(self.stretches):
            state = np.zeros((2, n + p, width))
            state[0, :n, -1] = starts[stretch]
            if count:
                state[0, :n, count : count + n] = np.eye(n)
            past = np.zeros((p, back, width))[:, :, kept]
            while begin < end:
                ticks = min(size, end - begin, block - begin % block)
                rows = np.empty((p, ticks, width))
                propagate(W, entries, self.z[begin : begin + ticks], state, causes, rows)
                rows = np.ascontiguousarray(rows[:, :, kept])
                scored = (
                    slice(None) if self._scored is None else self._scored[begin : begin + ticks]
                )
                yield stretch, begin, 0, rows[:, scored]
                if back:
                    past = np.concatenate([past[:, -back:], rows], axis=1)
                for j, (response, slope) in enumerate(responses, 1):
                    earlier = past[:, back - j : back - j + ticks]
                    rows += np.dot(response, earlier.reshape(p, -1)).reshape(rows.shape)
                    if count:
                        e = np.ascontiguousarray(earlier[:, :, -1].T)
                        for channel in range(p):
                            rows[channel] += np.dot(e, slope[channel])
                    yield stretch, begin, j, rows[:, scored]
                begin += ticks


def directions(system: Innovations, entries: Entries) -> Array:
    """Return the derivative of the system's matrix by each entry."""
    ones = np.zeros((len(entries), *system.matrix.shape))
    ones[np.arange(len(entries)), *entries.T] = 1.0
    return ones


def _responses(
    system: Innovations, entries: Entries, width: int, steps: int
) -> list[tuple[Array, Array]]:
    """Return Ψ[1], Ψ[2], …, each with its slopes, (p, p, columns)."""
    (n, p), W, dW = system.K.shape, system.matrix, directions(system, entries)
    x, dx, found = system.K, dW[:, p:, n : n + p], []
    for _ in range(steps):
        both, slopes = W[:, :n] @ x, W[:, :n] @ dx + dW[:, :, :n] @ x
        padded = np.zeros((p, p, width))
        padded[:, :, : len(entries)] = slopes[:, :p].transpose(1, 2, 0)
        found.append((both[:p], padded))
        x, dx = both[p:], slopes[:, p:]
    return found
