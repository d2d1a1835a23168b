"""A linear expert as a linear dynamical system: the one whose settled filter it is."""

import numpy as np

from streamplg.errors import ModelError
from streamplg.kernels.psim.layout import MEAN, RANGE, VARIANCE, WINDOWS, Expert, Layout
from streamplg.records import Array

_BROAD = 100  # times a channel's variance, for the history at the first sample


def system_of(m: Layout, e: Expert, state: Array) -> dict[str, Array]:
    """Return the system that forecasts one step as the expert does."""
    if state[e.counts + WINDOWS] < 3 * e.features:
        raise ModelError("this PSIM has learned too little; use filter.to_model() once it is warm")
    p, l, width, fed = m.p, m.l, m.p + m.l, max(e.fed, 1) * m.p
    ranges = state[m.ranges : m.end].reshape(width, RANGE)
    weights = state[e.weights : e.noise].reshape(-1, e.outputs)[:, :fed]

    # The latent state is [z[t−lags] … z[t−1] about their means; m[t−1]; 1]. Each quantity below
    # is a map of [that state; u[t]; the error in y[t]].
    past = max(e.lags, 1) * width
    n = past + fed + 1
    history, predicted, one, u, error = np.split(np.eye(n + l + p), [past, n - 1, n, n + l])
    y = history[-width:][:p] + predicted[:p] + error
    levels = np.vstack([history, y, u])
    squares = np.tile(state[m.variances : m.variances + p], 2 * e.squares)[:, None] * one
    changes = (levels[width:] - levels[:-width])[past - e.lags * width :]
    x = np.vstack(
        [levels[-width:] + ranges[:, [MEAN]] * one, predicted[: e.fed * p], squares, changes]
    )
    following = np.vstack([levels[width:], weights[: e.features].T @ x + weights[-1:].T * one, one])

    R, K = np.diag(state[m.variances : m.variances + p]), following[:, n + l :]
    # Before the first sample, the observations are unknown but alike.
    unknown = np.tile(np.eye(width)[:, :p], (past // width, 1))
    unknown = np.pad(unknown, ((0, fed + 1), (0, 0))) * np.sqrt(_BROAD * ranges[:p, VARIANCE])
    return {
        "A": following[:, :n],
        "B": following[:, n : n + l],
        "H": y[:, :n],
        "Q": K @ R @ K.T,
        "R": R,
        "x0": one[0, :n],
        "P0": unknown @ unknown.T,
        "S": K @ R,
        "y_offset": ranges[:p, MEAN],
        "u_offset": ranges[p:, MEAN],
    }
