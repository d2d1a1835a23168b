"""Levenberg-Marquardt descent of a criterion, from a system that is nearly right."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from streamplg.fitting.criterion import Criterion, Entries
from streamplg.fitting.memory import memory_price, memory_slopes
from streamplg.fitting.subspace import Innovations
from streamplg.records import Array

_SETTLED = 0.2  # a gain in twice the log-likelihood that is not worth another step
_BLOCKS = 8


class Estimate(NamedTuple):
    system: Innovations
    starts: Array  # the first state of each stretch
    covariances: Array  # of the errors at each step ahead
    loss: float


def assessed(criterion: Criterion, system: Innovations, starts: Array) -> Estimate:
    """Return the system with its loss, which is infinite if its errors overflow."""
    with np.errstate(all="ignore"):
        covariances = criterion.covariances(system, starts)
    loss = criterion.loss(covariances)
    if loss < np.inf:
        loss += memory_price(criterion, system)
    return Estimate(system._replace(R=covariances[0]), starts, covariances, loss)


def started(criterion: Criterion, system: Innovations) -> Estimate:
    """Assess a system whose first states are not known yet."""
    system = system._replace(K=system.settled_gain())
    estimate = assessed(criterion, system, np.zeros((len(criterion.stretches), len(system.A))))
    if estimate.loss == np.inf:
        return estimate
    any_entry = np.zeros((1, 2), dtype=np.intp)
    moves = criterion.slopes(*estimate[:2], any_entry, estimate.covariances).starts
    return assessed(criterion, estimate.system, moves[:, :, -1])


def free_entries(system: Innovations, direct: bool) -> Entries:
    """Return entries of the system's matrix that reach every nearby system, each in one way.

    A change of the state's basis or origin changes no forecast. Pivoting finds the entries that
    such changes move most, and those are held.
    """
    W, (n, p) = system.matrix, system.K.shape
    changes = np.zeros((n, n + 1, *W.shape))
    for i in range(n):
        for j, column in enumerate([*range(n), -1]):  # x[i] gains a little of x[j], or of 1
            changes[i, j, :, column] -= W[:, i]
            changes[i, j, p + i] += W[p + j] if j < n else np.eye(W.shape[1])[-1]
    free = np.ones(W.shape, dtype=bool)
    free[:p, n : n + p], free[:p, n + p : -1] = False, direct
    pivots = qr(changes[:, :, free].reshape(n * (n + 1), -1), mode="r", pivoting=True)[-1]
    return np.ascontiguousarray(np.argwhere(free)[np.sort(pivots[n * (n + 1) :])])


def refined(
    criterion: Criterion,
    estimate: Estimate,
    entries: Entries,
    steps: int = 30,
    goal: float = np.inf,
) -> Estimate:
    """Return an estimate with a loss no higher, after at most `steps` steps.

    The descent gives up once its pace would not bring the loss below `goal` in those steps.
    """
    damping = 1e-6
    for left in reversed(range(steps if estimate.loss < np.inf else 0)):
        system, starts, covariances, loss = estimate
        slopes = criterion.slopes(system, starts, entries, covariances)
        curvature = Curvature(slopes.blocks[0] + memory_slopes(criterion, system, entries))
        for _ in range(10):
            step, W = curvature.step(damping), system.matrix
            W[*entries.T] += step[:-1]
            moved = assessed(criterion, Innovations.of(W, system.R), starts + slopes.starts @ step)
            if moved.loss < loss:
                estimate, damping = moved, max(damping / 30, 1e-13)
                break
            damping *= 10
        gain = loss - estimate.loss
        settled = gain * criterion.count < _SETTLED * criterion.horizon
        if settled or estimate.loss - left * gain > goal:
            break
    return estimate


class Curvature:
    """The quadratic v' gram v in v = [d; 1], factored once for any damping."""

    def __init__(self, gram: Array, evenly: bool = False) -> None:
        diagonal = np.abs(np.diag(gram)[:-1])
        if evenly:  # also damp what the quadratic hardly sees, such as a factor's entry near 0
            diagonal = np.maximum(diagonal, np.median(diagonal))
        scale = 1 / np.sqrt(diagonal + 1e-12 * diagonal.max() + 1e-100)
        values, vectors = np.linalg.eigh(gram[:-1, :-1] * np.outer(scale, scale))
        self.values, self.vectors = np.maximum(values, 0.0), scale[:, None] * vectors
        self._pull = gram[-1, :-1] @ self.vectors

    def standard_errors(self) -> Array:
        """Return rows of independent changes, each of which raises the quadratic by 1."""
        return np.transpose(self.vectors / np.sqrt(self.values + 1e-13))

    def step(self, damping: float) -> Array:
        return np.append(self.vectors @ (-self._pull / (self.values + damping)), 1.0)


def held_out_loss(
    fitted: Criterion, judge: Criterion, estimate: Estimate, entries: Entries
) -> float:
    """Return the judge's loss on each block of ticks, had the fit not seen that block.

    One Gauss-Newton step stands in for each such fit.
    """
    system, starts = estimate[:2]
    judged = assessed(judge, system, starts)
    if judged.loss == np.inf:
        return np.inf
    own = tests = fitted.slopes(system, starts, entries, estimate.covariances, _BLOCKS).blocks
    if judge is not fitted:
        tests = judge.slopes(system, starts, entries, judged.covariances, _BLOCKS).blocks
    whole, growth = own.sum(axis=0) + memory_slopes(fitted, system, entries), 0.0
    for block, test in zip(own, tests, strict=True):
        rest = whole - block
        rest[-1] = -block[-1]  # as if the descent had reached the very bottom
        step = Curvature(rest).step(1e-9)
        growth += step @ test @ step - test[-1, -1]
    return judged.loss + float(np.log1p(max(growth, 0.0)))
