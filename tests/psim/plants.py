"""Simple feeds, and errors on them."""

import numpy as np
from scipy.signal import lfilter


def lag(rng, u, noise=0.1, pole=0.9, gain=0.5):
    """A first-order plant behind a noisy sensor."""
    return lfilter([0, gain], [1, -pole], u) + noise * rng.standard_normal(len(u))


def errors(out, y, ahead=1):
    """Return the error of the forecast made at each tick, (T − ahead, p)."""
    return y.reshape(len(y), -1)[ahead:] - out.mean[:-ahead, ahead - 1]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def average_regret(model, y, u, ticks):
    """Return a linear PSIM's one-step loss above that of the best fixed weights, after each of
    `ticks`, as a share of the latter. The features are rebuilt here, and the state is read off."""
    f, (e,), states = model.filter(robust=False), model.experts, []
    for y_t, u_t in zip(y, u, strict=True):
        f.step(y_t, u_t)
        states.append(f.snapshot()[e.state : e.state + e.fed].copy())
    states, rows = np.array(states), np.arange(e.lags, len(y) - 1)
    past = np.hstack([y, u])[rows[:, None] - np.arange(e.lags + 1)].reshape(len(rows), -1)
    features = np.column_stack([past, states[rows - 1], np.ones(len(rows))])
    changes, regrets = (y[rows + 1] - y[rows])[:, 0], []
    for end in ticks:
        weights = np.linalg.lstsq(features[:end], changes[:end])[0]
        best = np.sum((changes[:end] - features[:end] @ weights) ** 2)
        regrets.append(np.sum((changes - states[rows, 0])[:end] ** 2) / best - 1)
    return regrets
