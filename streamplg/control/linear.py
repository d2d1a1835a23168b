"""The cPLG behind a model. A linear PSIM is one whose filter has settled."""

import numpy as np

from streamplg.cplg import CPLG
from streamplg.errors import ControlError
from streamplg.filtering import Model
from streamplg.kernels.psim.layout import MEAN, RANGE, VARIANCE, WINDOWS
from streamplg.psim import PSIM

_BROAD = 100  # times a channel's variance, for the history at the first sample


def linear(model: Model) -> CPLG:
    """Return the cPLG that forecasts one step as the model, or its first expert, does."""
    if isinstance(model, CPLG):
        return model
    if not isinstance(model, PSIM) or model.experts[0].waves or len(model.maps):
        raise ControlError("a controller needs a cPLG, or a stationary PSIM with a linear expert")
    m, e, state = model.layout, model.experts[0], model.first_state()
    if state[e.counts + WINDOWS] < 3 * e.features:
        raise ControlError(
            "this PSIM has learned too little; use filter.to_model() once it is warm"
        )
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
    signals = model.signals
    return CPLG.from_lds(
        following[:, :n],
        following[:, n : n + l],
        y[:, :n],
        K @ R @ K.T,
        R,
        x0=one[0, :n],
        P0=unknown @ unknown.T,
        S=K @ R,
        y_offset=ranges[:p, MEAN],
        u_offset=ranges[p:, MEAN],
        dt=signals.dt,
        observations=signals.observations,
        actions=signals.actions,
    )
