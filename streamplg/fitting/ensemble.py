"""Maximum likelihood for many short trajectories from the same start.

The start matters here, so the model has x0 and P0, and the filter's gain varies with time:

    [y[t]; x[t+1]] = M [x[t]; u[t]; 1] + L w[t]         x[0] = x0 + P w         w standard normal

The likelihood depends on the data only through their second moments, so a few combinations of
trajectories stand for any number. Fisher scoring needs only the filter's first derivatives.
"""

from typing import NamedTuple

import numpy as np

from streamplg.cplg import CPLG
from streamplg.fitting.conversion import in_users_units
from streamplg.fitting.criterion import FLOOR
from streamplg.fitting.dataset import Dataset
from streamplg.fitting.effects import too_uncertain
from streamplg.fitting.preparation import Log
from streamplg.fitting.refinement import Curvature
from streamplg.fitting.subspace import ORDERS, Innovations, Subspace
from streamplg.progress import tracked
from streamplg.records import Array

_MANY, _SHORT, _WIDEST = 20, 400, 8  # trajectories; numbers in each; observations
_MOST_STATES = 12
_STEPS = 120
_PRIOR = (20.0, 20.0, 1.0, 20.0)  # precisions, of M, L, x0 and P
_SETTLED = 0.1  # a gain in twice the log-likelihood that is not worth another step


class _Parameters(NamedTuple):
    """The equations' matrices, or a stack of their derivatives."""

    M: Array
    L: Array
    x0: Array  # a column
    P: Array


class _Tick(NamedTuple):
    y: Array  # a column for each combination of the trajectories that last this long
    drive: Array  # [u; 1]
    alive: int  # the number of those trajectories


def is_ensemble(data: Dataset, records: int, order: int | None) -> bool:
    short = (data.age.max() + 1) * data.z.shape[1] <= _SHORT
    return bool(records >= _MANY and short and data.p <= _WIDEST and (order or 1) <= _MOST_STATES)


def fit_ensemble(log: Log, order: int | None, progress: bool) -> tuple[CPLG, dict[str, str]]:
    """Return the model, and the actions whose effect stays in doubt."""
    data, p, longest = log.whole, log.data.p, log.moments.lags
    ticks, space = _compressed(data), Subspace(log.moments, p, data.direct)
    orders = [order] if order else [n for n in ORDERS if n <= min(longest * p, _MOST_STATES)]
    found: list[tuple[float, int, _Parameters]] = []
    for n in tracked(orders, "Comparing orders", progress):
        deviance, parameters = _scored(_from_system(space.system(n)), ticks, data.direct)
        unknowns = n * (data.unknowns_per_state + 1) + n * (n + 1) / 2
        found.append((deviance + 2 * unknowns, n, parameters))
        if min(found)[1] <= n - 2:
            break
    _, n, best = min(found)
    system = Innovations.of(np.insert(best.M, [n] * p, 0.0, axis=1), np.eye(p))
    model = in_users_units(system, data, best.L, best.x0[:, 0], best.P @ best.P.T)
    slopes = _directions(best, data.direct)
    errors = Curvature(_deviance(best, slopes, ticks)[1], evenly=True).standard_errors()
    dW = np.insert(np.tensordot(errors, slopes.M, 1), [n] * p, 0.0, axis=2)
    return model, too_uncertain(data, system, dW)


def _compressed(data: Dataset) -> list[_Tick]:
    begins, m = np.flatnonzero(data.age == 0), data.z.shape[1]
    lengths, groups = np.diff(begins, append=len(data.z)), []
    for length in np.unique(lengths)[::-1]:
        rows = data.z[begins[lengths == length, None] + np.arange(length)].reshape(-1, length * m)
        root = np.transpose(np.linalg.qr(np.column_stack([rows, np.ones(len(rows))]), mode="r"))
        groups.append((length, root))
    ticks = []
    for t in range(lengths.max()):
        alive = [root[[*range(t * m, t * m + m), -1]] for length, root in groups if length > t]
        y, drive = np.split(np.hstack(alive), [data.p])
        ticks.append(_Tick(y, drive, int(np.sum(lengths > t))))
    return ticks


def _from_system(system: Innovations) -> _Parameters:
    (n, p), noise = system.K.shape, system.noise_root
    # A factor's column that is zero would stay so.
    L = np.linalg.cholesky(noise @ noise.T + 0.02 * np.mean(noise**2) * np.eye(n + p))
    M = np.delete(system.matrix, range(n, n + p), axis=1)
    return _Parameters(M, L, np.zeros((n, 1)), np.eye(n))


def _directions(now: _Parameters, direct: bool) -> _Parameters:
    """Return the derivatives by each free entry."""
    free = _Parameters(*(np.ones(each.shape, dtype=bool) for each in now))
    n, p = len(now.x0), len(now.M) - len(now.x0)
    free.M[:p, n:-1] = direct
    masks = [free.M, np.tril(free.L), free.x0, np.tril(free.P)]
    ones = np.eye(sum(mask.size for mask in masks))[np.concatenate(masks, axis=None)]
    parts = np.split(ones, np.cumsum([mask.size for mask in masks])[:-1], axis=1)
    return _Parameters(*(x.reshape(-1, *mask.shape) for x, mask in zip(parts, masks, strict=True)))


def _scored(now: _Parameters, ticks: list[_Tick], direct: bool) -> tuple[float, _Parameters]:
    """Return the least deviance near `now`, and the parameters that have it."""
    slopes = _directions(now, direct)
    none, damping = _Parameters(*(each[:0] for each in slopes)), 1e-2
    # A prior about the start, in whose basis the states have unit variance. With few trajectories
    # it keeps what they hardly show, such as most of P0, from following the noise.
    prior = sum(w * each.sum(axis=(1, 2)) for w, each in zip(_PRIOR, slopes, strict=True))
    away, stalls = np.zeros(len(slopes.M)), 0
    for _ in range(_STEPS):
        before, gram = _deviance(now, slopes, ticks)
        least = before = before + float(np.sum(prior * away**2))
        gram[:-1, :-1] += np.diag(prior)
        gram[-1, :-1] += prior * away
        curvature = Curvature(gram, evenly=True)
        for _ in range(10):
            step = curvature.step(damping)[:-1]
            moved = _Parameters(
                *(x + np.tensordot(step, dx, 1) for x, dx in zip(now, slopes, strict=True))
            )
            with np.errstate(all="ignore"):
                deviance = _deviance(moved, none, ticks)[0] + np.sum(prior * (away + step) ** 2)
            if deviance < before:
                now, away, least, damping = moved, away + step, deviance, max(damping / 5, 1e-10)
                break
            damping *= 4
        stalls = stalls + 1 if before - least < _SETTLED else 0
        if stalls == 3:
            break
    return least, now


def _deviance(at: _Parameters, slopes: _Parameters, ticks: list[_Tick]) -> tuple[float, Array]:
    """Return -2 log-likelihood, and its quadratic model for `Curvature`. d marks a derivative."""
    (M, L, x0, root), (dM, dL, dx0, droot) = at, slopes
    n, p, count = len(x0), len(ticks[0].y), len(dM)
    G, dG, one = M[:, :n], dM[:, :, :n], ticks[0].drive[-1:]
    x, dx, P, dP = x0 @ one, dx0 @ one, root @ root.T, _both_ways(droot @ root.T)
    noise, dnoise = L @ L.T + FLOOR * np.eye(n + p), _both_ways(dL @ L.T)
    total, gram = 0.0, np.zeros((count + 1, count + 1))
    for y, drive, alive in ticks:
        columns = y.shape[1]
        causes = np.vstack([x[:, :columns], drive])
        mean, dmean = M @ causes, dM @ causes + G @ dx[:, :, :columns]
        C, dC = G @ P @ G.T + noise, _both_ways(dG @ (P @ G.T)) + G @ dP @ G.T + dnoise
        try:
            whiten = np.linalg.inv(np.linalg.cholesky(C[:p, :p]))
        except np.linalg.LinAlgError:
            return np.inf, gram
        e, precision = y - mean[:p], whiten.T @ whiten
        white, K = whiten @ e, C[p:, :p] @ precision
        total += np.sum(white**2) - 2 * alive * np.sum(np.log(np.diag(whiten)))
        J = np.hstack([-K, np.eye(n)])
        x, P = mean[p:] + K @ e, J @ C @ J.T
        if count:
            JdC = J @ dC
            dx, dP = J @ dmean + JdC[:, :, :p] @ (precision @ e), JdC @ J.T
            # Rows whose squares sum to Fisher's information, with the residuals as the last.
            scale = np.sqrt(alive / 2)
            of_mean = np.concatenate([-whiten @ dmean[:, :p], white[None]])
            surprise = np.eye(p) - white @ white.T / alive
            of_spread = scale * np.concatenate([whiten @ dC[:, :p, :p] @ whiten.T, surprise[None]])
            rows = np.concatenate([of_mean, of_spread], axis=2).reshape(count + 1, -1)
            gram += rows @ rows.T
    return float(total), gram


def _both_ways(stack: Array) -> Array:
    return stack + stack.swapaxes(1, 2)
