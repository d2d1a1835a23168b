"""Online forecasting as users do it today: recursive least squares, and river's SNARIMAX.

Both start untrained, get data standardised on the training rows, and have no direct term.
"""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from river import time_series

from tools.records import HORIZON, STILL, Trajectory, score, training

MOVING_AVERAGES = (0, 2)  # the values of SNARIMAX's q that are tried


def standardisation(runs: list[Trajectory]) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the scale of each observation, then of each action."""
    samples = np.vstack([np.hstack([run.y, run.u]) for run in runs])
    spread = samples.std(axis=0)
    return samples.mean(axis=0), np.where(spread > STILL, spread, 1)


class RecursiveLeastSquares:
    """A one-step autoregression with actions, rolled forward, on data standardised beforehand."""

    def __init__(self, runs: list[Trajectory], lags: int = 6) -> None:
        self.centre, self.scale = standardisation(runs)
        self.lags = lags
        features = lags * len(self.centre) + 1
        self.weights = np.zeros((features, runs[0].y.shape[1]))
        self.covariance = 100.0 * np.eye(features)

    def run(self, y: np.ndarray, u: np.ndarray, horizon: int) -> "RecursiveLeastSquares":
        """Learn from one whole trajectory, and leave its forecasts in `mean`."""
        (ticks, p), lags = y.shape, self.lags
        z = (np.hstack([y, u]) - self.centre) / self.scale
        z = np.pad(z, ((lags - 1, horizon), (0, 0)), mode="edge")
        weights = np.empty((ticks, *self.weights.shape))
        for t in range(ticks):
            if t >= lags:
                x = np.append(z[t - 1 : t - 1 + lags], 1.0)
                direction = self.covariance @ x
                total = 1.0 + x @ direction
                self.weights += np.outer(direction / total, z[t - 1 + lags, :p] - x @ self.weights)
                self.covariance -= np.outer(direction, direction) / total
            weights[t] = self.weights
        windows = z[np.arange(ticks)[:, None] + np.arange(lags + horizon)]
        for h in range(horizon):
            x = windows[:, h : h + lags].reshape(ticks, -1)
            windows[:, lags + h, :p] = np.einsum("tf,tfp->tp", x, weights[:, :-1]) + weights[:, -1]
        self.mean = windows[:, lags:, :p] * self.scale[:p] + self.centre[:p]
        return self

    def reset(self) -> None:
        """Each `run` already begins a new trajectory."""


class SNARIMAX:
    """One river model for each observation, with the last `lags` actions as exogenous features."""

    def __init__(self, runs: list[Trajectory], q: int = 0, lags: int = 4) -> None:
        self.centre, self.scale = standardisation(runs)
        self.lags = lags
        self.models = [time_series.SNARIMAX(lags, 0, q) for _ in range(runs[0].y.shape[1])]

    def run(self, y: np.ndarray, u: np.ndarray, horizon: int) -> SimpleNamespace:
        p = y.shape[1]
        z = (np.hstack([y, u]) - self.centre) / self.scale
        xs = exogenous(z[:, p:], self.lags, horizon)
        mean = np.empty((len(y), horizon, p))
        for j, model in enumerate(self.models):
            for t, value in enumerate(z[:, j].tolist()):
                model.learn_one(value, xs[t])
                mean[t, :, j] = model.forecast(horizon, xs[t + 1 : t + 1 + horizon])
        return SimpleNamespace(mean=mean * self.scale[:p] + self.centre[:p])

    def reset(self) -> None:
        for model in self.models:
            model.y_diff.clear()
            model.errors.clear()


def exogenous(u: np.ndarray, lags: int, horizon: int) -> list[dict[str, float]]:
    """Return the actions before each tick, up to `horizon` ticks past the end."""
    padded = np.pad(u, ((lags, horizon), (0, 0)), mode="edge")
    names = [f"u{k}-{lags - i}" for i in range(lags) for k in range(u.shape[1])]
    windows = (padded[t : t + lags].ravel().tolist() for t in range(len(u) + horizon))
    return [dict(zip(names, window, strict=True)) for window in windows]


def snarimax_score(runs: list[Trajectory]) -> float:
    """Return SNARIMAX's score with its better q, which is infinite if both overflow."""

    def attempt(q: int) -> float:
        try:
            with np.errstate(all="ignore"):
                result = score(SNARIMAX(training(runs), q), runs)
        except OverflowError:
            return np.inf
        return np.inf if np.isnan(result) else result

    return min(map(attempt, MOVING_AVERAGES))


def snarimax_job(y: np.ndarray, u: np.ndarray, horizon: int = HORIZON) -> Callable[[], None]:
    """Return a job that learns each sample of one observation and one action, and forecasts.

    It is the peer's cheapest form: q = 0, one exogenous feature, and its dicts made beforehand.
    """
    model = time_series.SNARIMAX(4, 0, 0)
    xs = exogenous(np.reshape(u, (-1, 1)), 1, 1)
    samples = [(value, xs[t], [xs[t + 1]] * horizon) for t, value in enumerate(y.ravel().tolist())]

    def job() -> None:
        for value, x, plan in samples:
            model.learn_one(value, x)
            model.forecast(horizon, plan)

    return job
