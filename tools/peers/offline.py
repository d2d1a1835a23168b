"""Offline identification as users do it today: ARX by least squares, and SIPPY's N4SID.

Both get data standardised on the training rows, have no direct term, and have their one setting
chosen on a third of the training rows: every third run, or the end of a single one.
"""

import contextlib
import io
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tools.records import STILL, Trajectory, score

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24)  # the lags and orders that are tried


class Peer:
    """A fitted forecaster with a filter's `run` and `reset`. Each run is a new trajectory."""

    def __init__(self, runs: list[Trajectory], size: int) -> None:
        self.size = size
        z = np.vstack([np.hstack(run[:2]) for run in runs])
        self.mean, self.scale = z.mean(axis=0), z.std(axis=0)
        self.moves = self.scale > STILL
        self.p = int(self.moves[: runs[0].y.shape[1]].sum())
        self.fit([self.standardised(y, u) for y, u, _ in runs])

    def standardised(self, y: np.ndarray, u: np.ndarray) -> np.ndarray:
        return (np.hstack([y, u]) - self.mean)[:, self.moves] / self.scale[self.moves]

    def run(self, y: np.ndarray, u: np.ndarray, horizon: int) -> SimpleNamespace:
        z, p = self.standardised(y, u), y.shape[1]
        actions = np.pad(z[:, self.p :], [(0, horizon), (0, 0)], mode="edge")
        plan = [actions[h + 1 : h + 1 + len(z)] for h in range(horizon)]
        mean = np.zeros((len(y), horizon, p))
        mean[:, :, self.moves[:p]] = np.stack(list(self.forecasts(z, plan)), axis=1)
        return SimpleNamespace(mean=self.mean[:p] + mean * self.scale[:p])

    def reset(self) -> None:
        pass


class ARX(Peer):
    def windows(self, z: np.ndarray) -> np.ndarray:
        """Return the last `size` samples at each tick, oldest first."""
        padded = np.pad(z, [(self.size - 1, 0), (0, 0)], mode="edge")
        return sliding_window_view(padded, self.size, axis=0).swapaxes(1, 2).reshape(len(z), -1)

    def fit(self, runs: list[np.ndarray]) -> None:
        past = np.vstack([self.windows(z)[self.size - 1 : -1] for z in runs])
        present = np.vstack([z[self.size :, : self.p] for z in runs])
        self.weights = np.linalg.lstsq(np.column_stack([past, np.ones(len(past))]), present)[0]

    def forecasts(self, z: np.ndarray, plan: list[np.ndarray]):
        past = self.windows(z)
        for u in plan:
            y = past @ self.weights[:-1] + self.weights[-1]
            past = np.hstack([past[:, z.shape[1] :], y, u])
            yield y


def n4sid(y: np.ndarray, u: np.ndarray, order: int, future: int = 20):
    """Call SIPPY on (ticks, channels) arrays. It has no form without inputs, so those get noise."""
    from sippy_unipi import system_identification

    u = u if u.shape[1] else np.random.default_rng(0).standard_normal((len(y), 1))
    with contextlib.redirect_stdout(io.StringIO()):
        return system_identification(
            y.T.copy(), u.T.copy(), "N4SID", SS_fixed_order=order, SS_f=future
        )


def armax(y: np.ndarray, u: np.ndarray, order: int):
    """SIPPY's prediction-error fit of one observation and one action."""
    from sippy_unipi import system_identification

    with contextlib.redirect_stdout(io.StringIO()):
        return system_identification(
            y.T.copy(), u.T.copy(), "ARMAX", ARMAX_orders=[order] * 3 + [0], ARMAX_mod="OPT"
        )


def arima(y: np.ndarray, u: np.ndarray, order: int):
    """statsforecast's conditional sum of squares, with the lagged action as regressors."""
    from statsforecast.models import ARIMA

    lagged = sliding_window_view(u[:-1, 0], order)[:, ::-1].copy()
    return ARIMA(order=(order, 0, order), method="CSS").fit(y[order:, 0].copy(), lagged)


class N4SID(Peer):
    def fit(self, runs: list[np.ndarray]) -> None:
        z = np.vstack(runs)
        # Its cost grows with the cube of the window, so wide records get a shorter one.
        future = max(min(20, 200 // self.p), self.size + 1)
        system = n4sid(z[:, : self.p], z[:, self.p :], self.size, future)
        self.A, self.H, self.K = system.A, system.C, system.K
        self.B = system.B[:, : z.shape[1] - self.p]

    def forecasts(self, z: np.ndarray, plan: list[np.ndarray]):
        F, x = self.A - self.K @ self.H, z @ np.hstack([self.K, self.B]).T
        for t in range(1, len(x)):
            x[t] += F @ x[t - 1]
        for u in plan:
            yield x @ self.H.T
            x = x @ self.A.T + u @ self.B.T


def tuned(kind: Callable[[list[Trajectory], int], Peer], runs: list[Trajectory]) -> Peer:
    """Choose the size on a third of the training rows, then fit on all of them."""
    if len(runs) >= 3:
        seen = [run for i, run in enumerate(runs) if i % 3 != 2]
        judged = [run._replace(test=~run.test) for run in runs[2::3]]
    else:
        cuts = [(run, len(run.y) * 2 // 3) for run in runs]
        seen = [Trajectory(*(x[:cut] for x in run)) for run, cut in cuts]
        judged = [run._replace(test=np.arange(len(run.y)) >= cut) for run, cut in cuts]

    def loss(size: int) -> float:
        try:
            with np.errstate(all="ignore"):
                return np.nan_to_num(score(kind(seen, size), judged), nan=np.inf)
        except (ValueError, TypeError):  # SIPPY found no gain for this order
            return np.inf

    return kind(runs, min(SIZES, key=loss))
