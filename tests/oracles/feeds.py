"""Long feeds from a healthy linear plant, to count false alarms on."""

import numpy as np
import scipy.signal

from tests.oracles import plants

FEEDS = ("gaussian", "t5", "t3", "t3 sensor", "mismatched", "quantised", "slow")


def _noise(rng, freedom, covariance, ticks):
    shape = ticks, len(covariance)
    if freedom is None:
        draws = rng.standard_normal(shape)
    else:
        draws = rng.standard_t(freedom, shape) * np.sqrt(1 - 2 / freedom)
    return draws @ np.linalg.cholesky(covariance).T


def _states(A, pushes):
    """Run x[t+1] = A x[t] + pushes[t] from zero, one mode at a time."""
    poles, modes = np.linalg.eig(A)
    inputs = np.linalg.solve(modes, pushes.T)
    runs = [scipy.signal.lfilter([0, 1], [1, -a], x) for a, x in zip(poles, inputs, strict=True)]
    return (modes @ runs).real.T


def healthy(rng, feed, p, ticks):
    """Return a model of a plant, and the plant's y and u. The action steps every 25 ticks."""
    model = plants.random_plant(rng, 3, p, 1)
    if feed == "slow":
        model |= {"A": np.diag([0.995, 0.9, 0.5]), "B": 0.1 * model["B"], "Q": 0.02 * model["Q"]}
    A, B, H, Q, R = (model[name] for name in "ABHQR")
    if feed == "mismatched":
        A, B, Q, R = 0.9 * A, 1.1 * B, 2.0 * Q, 0.7 * R
    process, sensor = {"t5": (5, 5), "t3": (3, 3), "t3 sensor": (None, 3)}.get(feed, (None, None))
    u = rng.uniform(-1, 1, (ticks // 25 + 1, 1)).repeat(25, axis=0)[:ticks]
    y = _states(A, u @ B.T + _noise(rng, process, Q, ticks)) @ H.T + _noise(rng, sensor, R, ticks)
    if feed == "quantised":
        digit = np.diff(y, axis=0).std(axis=0)
        y = digit * np.round(y / digit)
    return model, y, u
