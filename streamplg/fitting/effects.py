"""Actions whose effect a log cannot show. Each function maps their names to a reason and remedy."""

from itertools import compress

import numpy as np

from streamplg.fitting.autoregression import feedback, lag_evidence
from streamplg.fitting.criterion import Criterion, directions
from streamplg.fitting.dataset import Dataset
from streamplg.fitting.moments import Moments
from streamplg.fitting.refinement import Curvature, free_entries
from streamplg.fitting.subspace import Innovations, radius
from streamplg.records import Array

# The largest standard error of a step response: over its own size, and over the strongest one's.
_OWN_DOUBT, _DOUBT = 0.5, 0.3
_STEPS = 40  # ticks of that response, at most
_REMEDY = "log larger changes or stronger dither, or for longer"
_LUCK = 20.0  # in twice the log-likelihood


def redundant(data: Dataset) -> dict[str, str]:
    """Return the actions that never change, or that always move together."""
    p, found = len(data.signals.observations), {}
    for name, moves, value in zip(
        data.signals.actions, data.moving[p:], data.mean[p:], strict=True
    ):
        if not moves:
            found[name] = (
                f"{name} is {value:g} throughout; if the plant was at rest under another value "
                "before the log, give that as rest, or else log some changes"
            )
    u, names = data.z[:, data.p :], data.actions
    values, vectors = np.linalg.eigh(u.T @ u / len(u))
    tied = np.compress(np.linalg.norm(vectors[:, values < 1e-9], axis=1) > 0.01, names).tolist()
    reason = f"{' and '.join(tied)} always move together; log some changes of each alone"
    return found | dict.fromkeys(tied, reason)


def independent(data: Dataset) -> Dataset:
    """Leave out each action that follows from those before it."""
    u = data.z[:, data.p :]
    own = np.diag(np.linalg.cholesky(u.T @ u / len(u) + 1e-12 * np.eye(u.shape[1])))
    return data.without(own < 1e-4)


def controlled(data: Dataset, moments: Moments) -> dict[str, str]:
    """Return the actions that follow from the observations alone."""
    names = data.actions
    return {
        name: f"{name} follows from the observations, as under a controller; "
        "log some setpoint changes or dither"
        for name, share in zip(names, feedback(moments, data.p) if names else (), strict=True)
        if share > 1 - 1e-5
    }


def unseen(data: Dataset, moments: Moments, lags: int) -> dict[str, str]:
    """Return the actions that ARX models do as well without: a cheap stand-in for `doubtful`."""
    if data.direct:  # the ARX model has no direct term
        return {}
    p, names = data.p, data.actions
    seen = np.zeros(len(names), dtype=bool)
    for window in {lags, min(8 * lags, moments.lags)}:
        # By chance, each coefficient gains 1. What is left must outweigh their errors.
        chance = p * window * moments.rows / (moments.rows - window * data.z.shape[1])
        seen |= lag_evidence(moments.shortened(window), p).sum(axis=1) > 2 * chance + _LUCK
    return {
        name: f"the effect of {name} hardly shows above the noise; {_REMEDY}"
        for name in compress(names, ~seen)
    }


def doubtful(data: Dataset, system: Innovations, starts: Array | None = None) -> dict[str, str]:
    """Return the actions whose step response the likelihood leaves open. The data have no gaps."""
    if data.z.shape[1] == data.p:
        return {}
    system = system._replace(K=system.settled_gain())
    criterion, entries = Criterion(data), free_entries(system, data.direct)
    starts = np.zeros((len(criterion.stretches), len(system.A))) if starts is None else starts
    curvature = Curvature(criterion.slopes(system, starts, entries, system.R[None]).blocks[0])
    dW = np.tensordot(curvature.standard_errors(), directions(system, entries), 1)
    return too_uncertain(data, system, dW / np.sqrt(criterion.count))


def too_uncertain(data: Dataset, system: Innovations, dW: Array) -> dict[str, str]:
    """Like `doubtful`, given independent changes of the system's matrix by one standard error."""
    W, (n, p), names = system.matrix, system.K.shape, data.actions
    growth = max(radius(system.A) - 1, 1 / _STEPS)
    steps = max(min(int(1 / growth), int(data.age.max()) // 4), 1) + 1
    drive, slopes = W[:, n + p : -1], dW[:, :, n + p : -1]
    x, dx = np.zeros((n, len(names))), np.zeros((len(dW), n, len(names)))
    size, doubt = np.zeros((2, len(names)))
    for _ in range(steps):
        both, changes = W[:, :n] @ x + drive, W[:, :n] @ dx + dW[:, :, :n] @ x + slopes
        x, dx = both[p:], changes[:, p:]
        size += np.sum(both[:p] ** 2, axis=0)
        doubt += np.sum(changes[:, :p] ** 2, axis=(0, 1))
    size = np.sqrt(size + 1e-100)
    return {
        name: f"the log leaves the effect of {name} uncertain by "
        f"{f'{share:.0%}' if share < 1 else 'more than its size'}; {_REMEDY}"
        for name, own, share in zip(names, size, np.sqrt(doubt) / size, strict=True)
        if share > _OWN_DOUBT or share * own > _DOUBT * size.max()
    }
