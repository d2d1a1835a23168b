"""From a system in standardised units to the user's model."""

import numpy as np

from streamplg.cplg import CPLG
from streamplg.fitting.dataset import Dataset
from streamplg.fitting.subspace import Innovations

_BROAD = 100.0  # P0, where each state's variance over the data is about 1
_RELUCTANCE = 1e4  # how much further the resting state may be from the mean than its action


def to_model(system: Innovations, data: Dataset) -> CPLG:
    """Restore units, names and constant channels, and measure the state from a resting point."""
    A, B, H, K, R, drift, level = system
    n, p, signals = len(A), len(data.moving), data.signals
    # The resting action is the log's mean, unless the plant integrates and would run away there.
    equations = np.hstack([np.eye(n) - A, -B / _RELUCTANCE])
    rest, action = np.split(np.linalg.lstsq(equations, drift, rcond=1e-14)[0], [n])
    to_y, u_scale = np.diag(data.scale[:p])[:, data.moving], data.scale[p:]
    root = np.linalg.cholesky(R)
    w, v = K @ root, to_y @ root
    # A constant channel gets a noise above its rounding, so that its intervals hold.
    still = np.diag(np.where(data.moving, 0.0, 1e-6 * data.scale[:p]) ** 2)
    return CPLG.from_lds(
        A,
        B / u_scale,
        to_y @ H,
        w @ w.T,
        v @ v.T + still,
        x0=-rest,
        P0=_BROAD * np.eye(n),
        S=w @ v.T,
        y_offset=data.mean[:p] + to_y @ (level + H @ rest),
        u_offset=data.mean[p:] + u_scale * action / _RELUCTANCE,
        dt=signals.dt,
        observations=signals.observations,
        actions=signals.actions,
    )
