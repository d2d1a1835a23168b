"""Kalman filters written by others or straight from the textbook, and the paper's recursion."""

import numpy as np
from scipy.linalg import block_diag
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother


def statsmodels_filter(plant, y, u, kind=KalmanFilter):
    """Return an unrun filter that never freezes its covariance."""
    n, p = len(plant["A"]), len(plant["H"])
    kalman = kind(p, n, tolerance=0)
    kalman.bind(np.array(y, order="C"))
    kalman["design"], kalman["obs_cov"] = plant["H"], plant["R"]
    kalman["transition"], kalman["state_cov"] = plant["A"], plant["Q"]
    kalman["selection"] = np.eye(n)
    kalman["state_intercept"] = plant["B"] @ u.T
    kalman.initialize_known(plant["x0"], plant["P0"])
    return kalman


def forecasts(plant, y, u, horizon=1):
    """Return statsmodels' means and stds after each sample, each (T, horizon, p)."""
    A, B, H, Q, R = (plant[name] for name in "ABHQR")
    result = statsmodels_filter(plant, y, u).filter()
    x, P = result.predicted_state.T[1:], result.predicted_state_cov.transpose(2, 0, 1)[1:]
    means, stds = [], []
    for h in range(horizon):
        means.append(x @ H.T)
        stds.append(np.sqrt(np.diagonal(H @ P @ H.T + R, axis1=1, axis2=2)))
        plan = u[np.minimum(np.arange(len(u)) + 1 + h, len(u) - 1)]
        x, P = x @ A.T + plan @ B.T, A @ P @ A.T + Q
    return np.stack(means, 1), np.stack(stds, 1)


def correlated_forecasts(plant, y, u):
    """Return one-step means and stds, each (T, p), where Cov(w, v) = S."""
    A, B, H, Q, R, S = (plant[name] for name in "ABHQRS")
    x, P, means, stds = plant["x0"], plant["P0"], [], []
    for y_t, u_t in zip(y, u, strict=True):
        seen = ~np.isnan(y_t)
        cross = (A @ P @ H.T + S)[:, seen]
        gain = cross @ np.linalg.inv((H @ P @ H.T + R)[np.ix_(seen, seen)])
        x = A @ x + B @ u_t + gain @ (y_t - H @ x)[seen]
        P = A @ P @ A.T + Q - gain @ cross.T
        means.append(H @ x)
        stds.append(np.sqrt(np.diag(H @ P @ H.T + R)))
    return np.array(means), np.array(stds)


def smoothed(plant, y, u):
    """Return statsmodels' smoothed means and covariances of [x; v], which allows Cov(w, v) = S."""
    A, B, H, Q, R, x0, P0 = (plant[name] for name in ("A", "B", "H", "Q", "R", "x0", "P0"))
    n, p = len(A), len(H)
    J = plant.get("S", np.zeros((n, p))) @ np.linalg.pinv(R)  # w = J v + an independent rest
    wide = {
        "A": np.block([[A, J], [np.zeros((p, n + p))]]),
        "B": np.pad(B, [(0, p), (0, 0)]),
        "H": np.hstack([H, np.eye(p)]),
        "Q": block_diag(Q - J @ R @ J.T, R),
        "R": np.zeros((p, p)),
        "x0": np.pad(x0, (0, p)),
        "P0": block_diag(P0, R),
    }
    result = statsmodels_filter(wide, y, u, KalmanSmoother).smooth()
    return result.smoothed_state.T, result.smoothed_state_cov.transpose(2, 0, 1)


def paper_parameters(plant):
    """Return g, Gamma, C, sigma2, mu0 and Sigma0 by the paper's appendix A.3."""
    A, B, H, Q, R = (plant[name] for name in "ABHQR")
    n, power = len(A), np.linalg.matrix_power
    M = np.vstack([H @ power(A, i) for i in range(n)])
    g = np.linalg.solve(M.T, (H @ power(A, n))[0])
    Psi, S = np.empty((n + 1, n + 1)), np.zeros((n, n))
    for i in range(n + 1):
        for j in range(i, n + 1):
            Psi[i, j] = Psi[j, i] = (H @ power(A, j - i) @ S @ H.T).item()
        S = A @ S @ A.T + Q
    C = Psi[:n, n] - Psi[:n, :n] @ g - R.item() * g
    sigma2 = Psi[n, n] + R.item() - g @ Psi[:n, n] - g @ C
    L = M @ B
    Gamma = np.array([L[i] - g[n - i :] @ L[:i] for i in reversed(range(n))])
    Sigma0 = M @ plant["P0"] @ M.T + Psi[:n, :n] + R.item() * np.eye(n)
    return g, Gamma, C, sigma2, M @ plant["x0"], Sigma0


def paper_recursion(parameters, y, u):
    """Yield μ and Σ after each sample, by the paper's equations (2) to (4)."""
    g, Gamma, C, sigma2, mu, Sigma = parameters
    n = len(g)
    G, last = np.vstack([np.eye(n)[1:], g]), np.eye(n)[-1]
    F = sigma2 * np.outer(last, last) + np.outer(G @ C, last) + np.outer(last, G @ C)
    L = np.zeros_like(Gamma)
    for i in range(n):
        L[i] = Gamma[n - 1 - i] + g[n - i :] @ L[:i]
    for y_t, u_t in zip(y[:, 0], u, strict=True):
        f, v, error = G @ Sigma[0] + C[0] * last, Sigma[0, 0], y_t - mu[0]
        mu, Sigma = G @ mu + L @ u_t, G @ Sigma @ G.T + F
        if not np.isnan(y_t):
            mu, Sigma = mu + f * error / v, Sigma - np.outer(f, f) / v
        yield mu, Sigma
