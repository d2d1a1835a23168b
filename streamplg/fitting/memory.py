"""The price of a filter with a long memory.

First states are fitted, so a filter that never forgets could pass a trend off as the effect of its
start. The exact likelihood charges about log(memory) for each slow pole of A - K H, and so does
this. It is also the barrier that keeps the filter stable.
"""

import numpy as np
from scipy.linalg import eig

from streamplg.fitting.criterion import Criterion, Entries, directions
from streamplg.fitting.subspace import Innovations
from streamplg.records import Array

_FREE = 0.1  # a pole costs nothing while 1 - |pole|² is above this


def memory_price(criterion: Criterion, system: Innovations) -> float:
    gaps = _gaps(criterion, np.abs(np.linalg.eigvals(system.A - system.K @ system.H)))
    if gaps.min() <= 0:
        return np.inf
    return _weight(criterion) * float(np.sum(gaps - 1 - np.log(gaps)))


def memory_slopes(criterion: Criterion, system: Innovations, entries: Entries) -> Array:
    """Return the price's quadratic model, as a term to add to the criterion's."""
    (n, p), gram = system.K.shape, np.zeros((len(entries) + 1,) * 2)
    found = eig(system.A - system.K @ system.H, left=True, right=True, check_finite=False)
    poles, left, right = map(np.asarray, found)
    gaps = _gaps(criterion, np.abs(poles))
    slow = gaps < 1
    if slow.any():
        poles, gaps, left, right = poles[slow], gaps[slow], left[:, slow].conj(), right[:, slow]
        dW = directions(system, entries)
        dF = dW[:, p:, :n] - dW[:, p:, n : n + p] @ system.H - system.K @ dW[:, :p, :n]
        moves = np.sum(left * (dF @ right), axis=1) / (np.sum(left * right, axis=0) + 1e-12)
        narrowing = 2 * (poles.conj() * moves).real / (_FREE * gaps)
        rows = np.vstack([narrowing, 1 - gaps])
        gram[:-1] = _weight(criterion) / 2 * rows[:-1] @ rows.T
        gram[-1, :-1] = gram[:-1, -1]
    return gram


def _gaps(criterion: Criterion, radii: Array) -> Array:
    """Return each pole's distance from the barrier, which is 1 where it is free."""
    slack = 2 * len(criterion.stretches) / len(criterion.z)
    return np.asarray(np.minimum((1 + slack - radii**2) / _FREE, 1.0))


def _weight(criterion: Criterion) -> float:
    # Errors over several steps overlap, so they hold less evidence than their number suggests.
    return float(2 * np.sqrt(criterion.horizon) * len(criterion.stretches) / criterion.count)
