"""A quick test of a candidate's forecasts.

A search tries thousands of candidates. Each comes with its settled gain, and the gaps are already
filled, so its filter is one linear recursion and needs no covariance.
"""

import numpy as np

from streamplg.fitting.dataset import Dataset
from streamplg.fitting.subspace import Innovations
from streamplg.records import Array

_SCORED = 4000  # ticks, at most
_PIECES = 64  # stretches, at most
_LEAD, _WARM_UP = 300, 64  # ticks filtered before the first scored one: if possible, and at least


class Trial:
    """Forecasts from a range of ticks. Errors are summed squares, of shape (horizon, p)."""

    def __init__(self, data: Dataset, z: Array, ticks: slice, horizon: int) -> None:
        warm_up = min(_WARM_UP, int(data.age.max()) // 8 + 1)
        scored = np.arange(ticks.start, min(ticks.stop, len(z) - horizon))
        scored = scored[data.age[scored + horizon] >= warm_up + horizon][-_SCORED:]
        runs = np.split(scored, np.flatnonzero(np.diff(scored) > 1) + 1)[-_PIECES:]
        scored = np.concatenate(runs)
        pieces = [np.arange(x[0] - min(_LEAD, data.age[x[0]]), x[-1] + 1) for x in runs if len(x)]
        filtered = np.concatenate([scored[:0], *pieces])
        self._z = z[filtered]
        self._age = np.concatenate([scored[:0], *(piece - piece[0] for piece in pieces)])
        self._scored = np.flatnonzero(np.isin(filtered, scored))
        later = scored + 1 + np.arange(horizon)[:, None]
        self._plan, self._future = z[later, data.p :], z[later, : data.p]
        self._known = ~np.isnan(data.z[later, : data.p])
        self.naive = self._squares(self._future - z[scored, : data.p])

    def errors(self, system: Innovations) -> Array:
        """Return the system's errors, which are infinite if it diverges."""
        A, B, H, _, _, drift, level, D = system
        forecasts = np.empty_like(self._future)
        with np.errstate(all="ignore"):
            x = self._states(system)[self._scored]
            for h, u in enumerate(self._plan):
                forecasts[h] = np.dot(x, H.T) + np.dot(u, D.T)
                x = np.dot(x, A.T) + np.dot(u, B.T) + drift
            errors = self._squares(self._future - level - forecasts)
        return np.where(errors < 1e100, errors, np.inf)

    def _squares(self, errors: Array) -> Array:
        return np.asarray(np.ones(errors.shape[1]) @ (errors**2 * self._known))

    def _states(self, system: Innovations) -> Array:
        """Return x[t+1] for each tick. Each piece starts as if its first sample had always held."""
        A, B, H, _, _, drift, level, D = system
        K = system.settled_gain()
        F, first = A - K @ H, self._age == 0
        x = self._z @ np.hstack([K, B - K @ D]).T + (drift - K @ level)
        x[first] = np.linalg.solve((1 + 1e-12) * np.eye(len(F)) - F, x[first].T).T
        # Each pass doubles the number of earlier ticks that a state has taken in.
        reach, oldest = 1, self._age.max(initial=0)
        while reach <= oldest and np.abs(F).max() > 1e-12:
            x[reach:] += np.dot(x[:-reach], F.T) * (self._age[reach:, None] >= reach)
            reach, F = 2 * reach, F @ F
        return np.asarray(x)
