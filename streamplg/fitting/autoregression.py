"""The long ARX model on which the subspace method is built.

    y[t] = constant + Σ coefficients[k] z[t-1-k] + e[t]         z = [y; u]

e[t] is uncorrelated with everything before it, even under feedback, so least squares is consistent.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from streamplg.fitting.moments import Moments
from streamplg.records import Array

_FLOOR = 1e-13  # variance added to each standardised value, just above the moments' rounding
_SHRINKAGE = 10.0  # the prior on a coefficient at lag k has variance 1 / (_SHRINKAGE k²)


class Autoregression(NamedTuple):
    coefficients: Array  # (p, lags × channels), newest first
    constant: Array
    noise: Array  # the covariance of e
    past: Array  # the lower Cholesky factor of the past's covariance


def floored_covariance(moments: Moments) -> Array:
    covariance = moments.covariance
    return np.asarray(covariance + _FLOOR * np.sqrt(len(covariance)) * np.eye(len(covariance)))


def autoregression(moments: Moments, p: int) -> Autoregression:
    """Fit every lag in `moments`, shrinking the distant ones where the data say little."""
    covariance, m = floored_covariance(moments), moments.channels
    past, explained = _project(covariance, m)
    noise = covariance[:p, :p] - explained[:, :p].T @ explained[:, :p]
    level = np.exp(np.mean(np.log(np.diag(noise))))
    lag = np.repeat(np.arange(1, len(moments.sums)), m)
    penalty = np.diag(_SHRINKAGE * level / moments.rows * lag**2)
    factor = np.linalg.cholesky(covariance[m:, m:] + penalty)
    coefficients = cho_solve((factor, True), covariance[m:, :p], check_finite=False).T
    constant = moments.mean[:p] - coefficients @ moments.mean[m:]
    return Autoregression(coefficients, constant, noise * _optimism(moments.rows, len(past)), past)


def akaike_window(moments: Moments, p: int) -> int:
    """Return the number of lags with the least final prediction error."""
    covariance, m = floored_covariance(moments), moments.channels
    by_lag = _project(covariance, m)[1][:, :p].reshape(-1, m, p)
    noises = covariance[:p, :p] - np.cumsum(by_lag.transpose(0, 2, 1) @ by_lag, axis=0)
    sizes = m * np.arange(1.0, len(noises) + 1)
    errors = np.linalg.slogdet(noises)[1] / p + np.log(2 * _optimism(moments.rows, sizes) - 1)
    return int(np.argmin(errors)) + 1


def feedback(moments: Moments, p: int, first_lag: int = 0) -> Array:
    """Return, for each action, the share of its surprise that the observations account for.

    The surprise is what the actions' own past does not predict. The share is near 0 in open loop,
    and 1 under a controller with no excitation. Observations count from `first_lag` ticks back.
    """
    covariance, m = floored_covariance(moments), moments.channels
    index = np.arange(len(covariance)).reshape(-1, m)
    now, own_past, observed = index[0, p:], index[1:, p:].ravel(), index[first_lag:, :p].ravel()
    order = np.concatenate([own_past, observed, now])
    squares = np.linalg.cholesky(covariance[np.ix_(order, order)])[-len(now) :] ** 2
    surprise, rest = (
        squares[:, known:].sum(axis=1) * _optimism(moments.rows, known)
        for known in (len(own_past), len(order) - len(now))
    )
    return np.asarray(1 - rest / surprise)


def opposition(moments: Moments, p: int) -> Array:
    """Return, for each action, whether it moves against the observations within the tick.

    A controller does. An action that only shows a little early moves with its own later effect.
    """
    covariance, m = floored_covariance(moments), moments.channels
    past, explained = _project(covariance, m)
    surprises = covariance[:m, :m] - explained.T @ explained
    effects = solve_triangular(past.T, explained[:, :p]).reshape(-1, m, p).sum(axis=0)[p:]
    reactions = np.linalg.solve(surprises[:p, :p], surprises[:p, p:]).T
    return np.asarray(np.sum(effects * reactions, axis=1) < 0)


def lag_evidence(moments: Moments, p: int) -> Array:
    """Return (l, lags): twice the log-likelihood that each action gains by each lag, newest first.

    The action's older lags, and all of the other channels', are taken as given.
    """
    covariance = floored_covariance(moments)
    index = np.arange(len(covariance)).reshape(moments.sums.shape)
    evidence = np.empty(index[1:, p:].T.shape)
    for row, own in zip(evidence, index[1:, p:].T, strict=True):
        # Last in the factor, the newest lags explain only what nothing else does.
        order = np.concatenate([np.setdiff1d(index[1:], own), own[::-1], index[0, :p]])
        factor = np.linalg.cholesky(covariance[np.ix_(order, order)])
        shares = solve_triangular(factor[-p:, -p:], factor[-p:, -p - len(own) : -p], lower=True)
        row[:] = moments.rows * np.sum(shares**2, axis=0)[::-1]
    return evidence


def _project(covariance: Array, m: int) -> tuple[Array, Array]:
    """Return the past's factor, and the covariance of the whitened past with the present."""
    past = np.asarray(np.linalg.cholesky(covariance[m:, m:]), dtype=np.float64)
    return past, solve_triangular(past, covariance[m:, :m], lower=True, check_finite=False)


def _optimism(rows: int, regressors: int | Array) -> Array:
    """Return how much larger the noise's variance is than the residual's."""
    return np.asarray(rows / np.maximum(rows - regressors - 1, 0.5))
