"""From a system in standardised units to the user's model."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from streamplg.cplg import CPLG
from streamplg.fitting.dataset import Dataset
from streamplg.fitting.subspace import Innovations
from streamplg.records import Array

_BROAD = 100.0  # P0, where each state's variance over the data is about 1
_RELUCTANCE = 1e4  # how much further the resting state may be from the mean than its action


def to_model(system: Innovations, data: Dataset, delays: Sequence[int] = ()) -> CPLG:
    """Return the model with a broad start, and a chain of states for each action's dead time."""
    for action, ticks in enumerate(delays):
        system = _with_chain(system, action, ticks) if ticks else system
    n = len(system.A)
    return in_users_units(system, data, system.noise_root, np.zeros(n), _BROAD * np.eye(n))


def in_users_units(system: Innovations, data: Dataset, noise: Array, x0: Array, P0: Array) -> CPLG:
    """Restore units, names and constant channels, and measure the state from a resting point.

    `noise` is a root of the covariance of [v; w], and stands in for the system's K and R.
    """
    A, B, H, _, _, drift, level, D = system
    n, p, signals = len(A), len(data.signals.observations), data.signals
    # The resting action is the log's mean, unless the plant integrates and would run away there.
    equations = np.hstack([np.eye(n) - A, -B / _RELUCTANCE])
    rest, action = np.split(np.linalg.lstsq(equations, drift, rcond=1e-14)[0], [n])
    action /= _RELUCTANCE
    to_y, to_u = (
        np.diag(data.scale[part])[:, data.moving[part]] for part in (slice(p), slice(p, None))
    )
    from_u = np.diag(1 / data.scale[p:])[data.moving[p:]]
    v, w = to_y @ noise[: len(H)], noise[len(H) :]
    # A constant channel gets a noise above its rounding, so that its intervals hold.
    still = np.diag(np.where(data.moving[:p], 0.0, 1e-6 * data.scale[:p]) ** 2)
    return CPLG.from_lds(
        A,
        B @ from_u,
        to_y @ H,
        w @ w.T,
        v @ v.T + still,
        x0=x0 - rest,
        P0=P0,
        S=w @ v.T,
        D=to_y @ D @ from_u,
        y_offset=data.mean[:p] + to_y @ (level + H @ rest + D @ action),
        u_offset=data.mean[p:] + to_u @ action,
        dt=signals.dt,
        observations=signals.observations,
        actions=signals.actions,
    )


def _with_chain(system: Innovations, action: int, ticks: int) -> Innovations:
    """Pass one action through `ticks` more states before it reaches the plant."""
    n, added = len(system.A), [(0, ticks), (0, 0)]
    A, B = block_diag(system.A, np.eye(ticks, k=-1)), np.pad(system.B, added)
    H, D = np.pad(system.H, added[::-1]), system.D.copy()
    A[:, -1], H[:, -1] = B[:, action], D[:, action]
    B[:, action], D[:, action] = np.arange(n + ticks) == n, 0.0
    K, drift = np.pad(system.K, added), np.pad(system.drift, added[0])
    return Innovations(A, B, H, K, system.R, drift, system.level, D)
