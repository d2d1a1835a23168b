"""Predictor-based subspace identification.

The long ARX model, rolled forward, maps the past to forecasts of the next observations: a
predictive state. Its leading singular directions are the model's state x, and regression gives

    x[t+1] = A x[t] + B u[t] + K e[t] + drift
    y[t] = H x[t] + D u[t] + level + e[t]          D is zero unless it is asked for

No step regresses on a later action, which under feedback would reveal later noise.
"""

import contextlib
from typing import NamedTuple

import numpy as np
from scipy.linalg import schur, solve_discrete_are, solve_triangular

from streamplg.fitting.autoregression import autoregression, floored_covariance
from streamplg.fitting.moments import Moments
from streamplg.records import Array

HORIZON = 10  # the state serves forecasts at least this far ahead
SLOWEST = 1 - 1e-6  # the largest pole of a stable model
RUNAWAY = 1.02  # and the smallest of a plant that only a controller could have held
ORDERS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128)  # that searches try
STATE_COST = 0.002  # the share of one channel's squared error that a state must remove


def radius(A: Array) -> float:
    """Return the size of the largest pole."""
    return float(np.abs(np.linalg.eigvals(A)).max())


def needs_instability(A: Array, gain: float, ticks: int, reacts: bool) -> bool:
    """Return whether the data clearly need A's unstable poles, which lower the loss by `gain`.

    A drift can pass for a slow one. A fast one under feedback cannot be that, and the controller
    hides most of its evidence, so it need only beat chance.
    """
    if reacts and radius(A) > RUNAWAY:
        return gain > 10 / ticks
    return radius(A) > 1 / SLOWEST and gain > 0.05 + 30 / ticks


class Innovations(NamedTuple):
    """The equations above, for standardised data. Each state's variance is about 1."""

    A: Array
    B: Array
    H: Array
    K: Array
    R: Array  # the covariance of e
    drift: Array
    level: Array
    D: Array

    @property
    def matrix(self) -> Array:
        """W, for which [y[t] - e[t]; x[t+1]] = W [x[t]; e[t]; u[t]; 1]."""
        top = self.H, np.zeros(self.R.shape), self.D, self.level[:, None]
        low = self.A, self.K, self.B, self.drift[:, None]
        return np.ascontiguousarray(np.concatenate([np.concatenate(x, 1) for x in (top, low)]))

    @property
    def noise_root(self) -> Array:
        """A root of the covariance of [e; K e]."""
        return np.asarray(np.vstack([np.eye(len(self.R)), self.K]) @ np.linalg.cholesky(self.R))

    @classmethod
    def of(cls, W: Array, R: Array) -> "Innovations":
        p, u = len(R), slice(len(W), -1)
        n, top, low = len(W) - p, W[:p], W[p:]
        A, K = low[:, :n], low[:, n : n + p]
        return cls(A, low[:, u], top[:, :n], K, R, low[:, -1], top[:, -1], top[:, u])

    def stabilised(self) -> "Innovations":
        """Move each pole beyond `SLOWEST` in to it. A stable system is returned itself."""
        if radius(self.A) <= SLOWEST:
            return self
        form, basis = schur(self.A)
        starts = np.flatnonzero(np.diag(form, -1) == 0) + 1
        for states in np.split(np.arange(len(form)), starts):
            block = np.ix_(states, states)
            size = np.abs(np.linalg.det(form[block])) ** (1 / len(states))
            form[block] *= SLOWEST / max(size, SLOWEST)
        return self._replace(A=basis @ form @ basis.T)

    def settled_gain(self) -> Array:
        """Return the gain on which a Kalman filter settles: K, unless that filter diverges."""
        A, _, H, K, R = self[:5]
        F = A - K @ H
        if radius(F) <= 1:
            return K
        with contextlib.suppress(ValueError, np.linalg.LinAlgError):  # there is no such gain
            P = solve_discrete_are(F.T, H.T, np.zeros_like(F), R)
            K = K + np.linalg.solve(H @ P @ H.T + R, H @ P @ F.T).T
        return K


class Subspace:
    """The states that one past window offers, the most useful first."""

    def __init__(self, moments: Moments, p: int, direct: bool = False) -> None:
        self._direct = direct
        arx = autoregression(moments, p)
        self._moments, self._p, self._covariance = moments, p, floored_covariance(moments)
        self.noise = arx.noise  # the least that a model of any order leaves
        # In units of each channel's noise, so that a well-measured channel gets its states.
        forecasts = _rolled_forward(arx.coefficients, moments.lags)
        forecasts /= np.sqrt(np.diag(arx.noise))[:, None]
        whitened = forecasts.reshape(-1, len(arx.past)) @ arx.past
        directions = np.linalg.svd(whitened.T, full_matrices=False)[0]
        self._states = solve_triangular(arx.past.T, directions, check_finite=False).T
        self.size = len(self._states)

    def system(self, order: int) -> Innovations:
        """Return the model on the first `order` states."""
        p, m = self._p, self._moments.channels
        covariance, mean = self._covariance, self._moments.mean
        # Each variable is a matrix that maps the window to it.
        x, x_next = np.zeros((2, order, len(mean)))
        x[:, m:] = x_next[:, :-m] = self._states[:order]
        y, u = np.split(np.eye(m, len(mean)), [p])
        H, D = y @ covariance @ x.T, np.zeros((p, m - p))  # x is white
        if self._direct:
            seen = np.vstack([x, u])
            both = np.linalg.solve(seen @ covariance @ seen.T, seen @ covariance @ y.T).T
            H, D = np.split(both, [order], axis=1)
        e = y - H @ x - D @ u
        causes = np.vstack([x, u, e])
        cross = causes @ covariance
        gains = np.linalg.solve(cross @ causes.T, cross @ x_next.T).T
        A, B, K = np.split(gains, [order, order + m - p], axis=1)
        R = cross[-p:] @ e.T
        rows = self._moments.rows
        R = (R + R.T) / 2 * rows / max(rows - order, 1)
        # The state is measured from its mean.
        drift = (x_next - x - B @ u) @ mean
        return Innovations(A, B, H, K, R, drift, (y - D @ u) @ mean, D)


def _rolled_forward(coefficients: Array, lags: int) -> Array:
    """Return the maps (steps, p, past) from the past to each later observation, with no action."""
    p, size = coefficients.shape
    m = size // lags
    oldest_first = coefficients.reshape(p, lags, m)[:, ::-1, :p].reshape(p, -1)
    maps = np.zeros((lags + max(lags, HORIZON), p, size))
    for h in range(len(maps) - lags):
        maps[lags + h] = oldest_first @ maps[h : lags + h].reshape(-1, size)
        maps[lags + h, :, : max(size - h * m, 0)] += coefficients[:, h * m :]
    return maps[lags:]
