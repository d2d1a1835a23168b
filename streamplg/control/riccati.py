"""The Riccati equation, for gains and for filters."""

import numpy as np

from streamplg.errors import ControlError
from streamplg.records import Array

_DOUBLINGS = 60


def riccati(A: Array, B: Array, W: Array, cross: Array, effort: Array) -> Array:
    """Return V for the endless sum of x' W x + 2 u' cross x + u' effort u, under x ← A x + B u.

    Each pass doubles the horizon. Unlike a solver that sorts eigenvalues, that is untroubled by
    modes on the unit circle which no action reaches. V is not finite if the cost has no bound.
    """
    shortcut = np.linalg.solve(effort, cross)
    A, V, reach = A - B @ shortcut, W - cross.T @ shortcut, B @ np.linalg.solve(effort, B.T)
    with np.errstate(all="ignore"):
        for _ in range(_DOUBLINGS):
            try:
                solved = np.linalg.solve(np.eye(len(A)) + reach @ V, np.hstack([A, reach]))
            except np.linalg.LinAlgError:
                break
            moved, spread = np.hsplit(solved, 2)
            added = A.T @ V @ moved
            V, reach, A = V + (added + added.T) / 2, reach + A @ spread @ A.T, A @ moved
            if not np.isfinite(V).all():
                break
            if np.all(np.abs(np.diag(added)) <= 1e-14 * np.abs(np.diag(V))):
                return np.asarray(V)
    return np.full_like(V, np.inf)


def best_action(A: Array, B: Array, cross: Array, effort: Array, V: Array) -> tuple[Array, Array]:
    """Return the gain that takes x to the best u when V follows, and the cost's curvature in u."""
    curvature = effort + B.T @ V @ B
    return np.asarray(-np.linalg.solve(curvature, cross + B.T @ V @ A)), curvature


def settled_covariance(A: Array, H: Array, Q: Array, R: Array, S: Array) -> Array:
    """Return the covariance of the predicted state at which a filter settles."""
    # A sensor without noise gets a trace of it, as the recursion divides by that.
    R = R + 1e-12 * np.diag(np.diag(H @ Q @ H.T + R) + 1e-200)
    # So does the state: from exactly zero, the recursion would never see an unstable mode.
    Q = Q + 1e-14 * np.diag(np.diag(Q)) + 1e-20 * np.trace(R) / np.sum(H**2) * np.eye(len(A))
    P = riccati(A.T, H.T, Q, S.T, R)
    if not np.isfinite(P).all():
        raise ControlError("the model has an unstable mode that no observation shows")
    return P
