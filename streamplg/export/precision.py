"""How far from the origin float holds a model's forecasts.

Each tick rounds the state's change by about ε (|A − I| |s| + |B| |u|), and the observation by
ε (|H| |s| + |D| |u| + |y|). At worst these errors repeat, or ring at the filter's worst
frequency. They grow with the signals, so the tolerance on the next forecast bounds those.
"""

import contextlib
from typing import NamedTuple

import numpy as np
import scipy.linalg

from streamplg.control.plant import DISCOUNT
from streamplg.control.riccati import settled_covariance
from streamplg.cplg import CPLG
from streamplg.errors import ControlError, ModelError
from streamplg.export.origin import centred
from streamplg.records import LARGEST, Array

_EPSILON = 2.0**-24
_TICKS = 1e6  # the longest time scale that is told apart from an integrator's
_LEAST_RANGE = 100  # standard deviations


class Limits(NamedTuple):
    """What a C type can tell apart. The templates say what each is for."""

    tolerance: float
    unmoved: float
    redundant: float
    largest: float
    negligible: float


LIMITS = {
    "float": Limits(0.01, 1e-6, 1e-11, 1e17, 1e-36),
    "double": Limits(1e-9, 1e-13, 1e-28, LARGEST, 1e-200),
}


class Scales(NamedTuple):
    std: Array  # of the settled filter's next forecast
    memory: int  # ticks
    actions: Array  # how much of each moves an observation by one standard deviation
    breadth: float  # the most that the prior spreads an observation, in standard deviations
    reach: float  # the standard deviations from the origin within which float holds


def scales(model: CPLG) -> Scales:
    form, n, p = model.form, model.form.n, model.form.p
    A, H, system = form.A, form.H, centred(model).system
    gain, std = _settled(model)
    closed = A - gain @ H
    poles = np.linalg.eigvals(closed)
    decay = 1 - np.abs(poles[np.abs(poles) < 1]).max(initial=0.0)
    angles = np.abs(np.angle(np.r_[poles, np.linalg.eigvals(A)]))
    points = (1 + 1 / _TICKS) * np.exp(1j * np.unique(np.r_[0, np.pi, angles].round(7)))

    def responses(matrix: Array, columns: Array) -> Array:
        return np.array([np.linalg.solve(z * np.eye(n) - matrix, columns) for z in points])

    # The sizes of s and u, while each action, or else the noise, moves y by a standard deviation.
    drives, l = np.hstack([system[:, n:-1], form.noise]), system.shape[1] - n - 1
    states = responses(A, drives[p:])
    moved = np.abs(H @ states + drives[:p]).max(axis=0) / std[:, None]
    largest = np.r_[moved[:, :l].max(axis=0), np.full(p + n, moved[:, l:].max())]
    amounts = np.divide(1, largest, out=np.zeros_like(largest), where=largest > 0)
    sizes = np.r_[(np.abs(states).max(axis=0) * amounts).max(axis=1), amounts[:l]]

    seen = responses(closed.T, H.T).transpose(0, 2, 1)
    effects = np.hstack([np.eye(p) + np.abs(seen @ gain).max(axis=0), np.abs(seen).max(axis=0)])
    growing = effects @ (np.abs(system[:, :-1]) @ sizes + np.pad(std, (0, n))) / std
    constant = effects @ np.abs(system[:, -1]) / std
    reach = np.min((LIMITS["float"].tolerance / _EPSILON - constant) / growing)
    memory = int(min(1 / decay, 10 * _TICKS)) + n + 1
    spreads = [H @ np.linalg.matrix_power(A, ticks) @ form.factor for ticks in range(n)]
    breadth = float(np.max(np.linalg.norm(spreads, axis=2) / std))
    return Scales(std, memory, amounts[:l], breadth, max(float(reach), 0.0))


def _settled(model: CPLG) -> tuple[Array, Array]:
    """Return the settled filter's gain, and its errors' standard deviations."""
    form, p, root = model.form, model.form.p, np.sqrt(DISCOUNT)
    noise, H = form.noise @ form.noise.T, form.H
    Q, S, R = noise[p:, p:], noise[p:, :p], noise[:p, :p]
    own, P = slice(form.visible), Q.copy()
    # Only scales are at stake, so a tick's noise will do for what never settles.
    with contextlib.suppress(ControlError), np.errstate(all="ignore"):
        A = root * form.A[own, own]
        P[own, own] = settled_covariance(A, H[:, own], Q[own, own], R, root * S[own])
    errors = H @ P @ H.T + R
    errors += np.diag(1e-12 * np.diag(errors) + 1e-200)  # sensors may repeat each other exactly
    gain = np.linalg.solve(errors, H @ P @ form.A.T + S.T).T
    return np.asarray(gain, dtype=float), np.sqrt(np.diag(errors))


def fit_to_float(model: CPLG, sizes: Scales, setpoint: Array | None) -> tuple[str, Array]:
    """Return the C type for the interface, and each observation's range; or refuse the model."""
    form, about, std = model.form, centred(model), sizes.std
    if std.min() < 1e-12 or max(std.max(), np.abs(form.factor).max()) > 1e14:
        raise _refusal("its variances are beyond float's range")
    if _EPSILON * sizes.breadth > LIMITS["float"].tolerance:
        raise _refusal("its first state is too uncertain beside its noise; narrow P0")
    needed = np.maximum(_LEAST_RANGE * std, _wander(model) if setpoint is None else 0.0)
    if setpoint is not None:
        needed = np.fmax(needed, np.abs(setpoint - about.y0))
    worst = int(np.argmax(needed / std))
    if needed[worst] > sizes.reach * std[worst]:
        raise _refusal(
            f"{model.signals.observations[worst]} moves {needed[worst]:.3g} from "
            f"{about.y0[worst]:.6g}, but forecasts hold to 1% of their standard deviation only "
            f"within {sizes.reach * std[worst]:.3g}"
        )
    # Levels that come in as float spend some of the range.
    felt = sizes.actions > 0
    level = max(np.r_[np.abs(about.y0) / std, np.abs(about.u0[felt]) / sizes.actions[felt]])
    if level < min(sizes.reach / 2, sizes.reach - needed[worst] / std[worst]):
        return "float", (sizes.reach - level) * std
    return "double", sizes.reach * std


def _wander(model: CPLG) -> Array:
    """Return how far its own noise takes a stable plant. Of any other, only its user knows."""
    form = model.form
    if np.abs(np.linalg.eigvals(form.A)).max() > 1 - 0.1 / _TICKS:
        return np.zeros(form.p)
    drive = form.noise[form.p :]
    spread = scipy.linalg.solve_discrete_lyapunov(form.A, drive @ drive.T, method="bilinear")
    return np.asarray(3 * np.sqrt(np.abs(np.diag(form.H @ spread @ form.H.T))))


def _refusal(cause: str) -> ModelError:
    return ModelError(f"float cannot hold this model: {cause}; export with the precision double")
