"""From a plant to a control law.

The plant gains p slowly wandering loads d, which the filter estimates, so that no steady error is
left by a real load or by a wrong gain. For a setpoint r the law is

    u = u* - K (s - s*)

where (s*, u*) is the rest point with y = r under d, and K is the infinite-horizon gain for the
cost |y - r|² + effort |u - u*|², with each action measured by its effect on y.
"""

import contextlib
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from streamplg.cplg import CPLG
from streamplg.errors import ControlError
from streamplg.records import Array

_EFFORT = 0.2
_LONGEST = 100_000  # ticks; a slower mode counts as an integrator
_INTEGRATOR_TICKS = 30  # the time scale on which to control a plant that has none of its own


class Design(NamedTuple):
    observer: CPLG  # the plant with its loads
    law: Array  # u = law @ [s; r; 1], where s is the observer's predictive state


def design(model: CPLG, controlled: NDArray[np.bool_]) -> Design:
    """Return the law that brings the channels marked `controlled` to their setpoints."""
    form, lds = model.form, model.lds
    A, B, H, n, p = form.A, form.B, form.H, form.n, form.p
    ticks = _time_scale(A)
    noise = model.filter().run(np.zeros((min(20 * ticks, _LONGEST), p))).std[-1, 0]
    # The response on that time scale: about the gain of a stable plant, and finite for any.
    reach = 1 + 1 / ticks + max(0.0, np.abs(np.linalg.eigvals(A)).max() - 1)
    response = (H @ np.linalg.solve(reach * np.eye(n) - A, B) + lds.D) / noise[:, None]
    effect = np.linalg.norm(response[controlled], axis=0)
    if not effect.all():
        idle = model.signals.actions[int(np.argmin(effect))]
        raise ControlError(f"in this model {idle} has no effect on the controlled observations")

    # A load enters with the actions where they can explain it, and at the sensor elsewhere.
    directions, gains, mixes = np.linalg.svd(response / effect)
    rank = int(np.sum(gains > 1e-6 * gains[0]))
    as_action = np.pad(mixes[:rank].T / gains[:rank] / effect[:, None], ((0, 0), (0, p - rank)))
    as_output = noise[:, None] * directions * (np.arange(p) >= rank) + lds.D @ as_action
    observer = _with_loads(model, B @ as_action, as_output, wander=min(50 / ticks, 0.5))

    weighted = (H / noise[:, None])[controlled]
    K = _infinite_horizon_gain(A, B / effect, weighted.T @ weighted) / effect[:, None]
    rest = np.block([[np.eye(n) - A, -B / effect], [H[controlled], lds.D[controlled] / effect]])
    rest[n:] /= noise[controlled, None]
    if np.linalg.matrix_rank(rest, rtol=1e-11) < len(rest):
        raise ControlError(
            "the actions cannot hold all the setpoints at once; give None for some of them"
        )
    # Columns: d, r and 1. Rows: what the rest point must balance.
    balance = np.block(
        [
            [B @ as_action, np.zeros((n, p + 1))],
            [
                (np.column_stack([-as_output, np.eye(p), -lds.y_offset]) / noise[:, None])[
                    controlled
                ]
            ],
        ]
    )
    target = np.linalg.pinv(rest, rtol=1e-11) @ balance
    steady = target[n:] / effect[:, None] + K @ target[:n]
    steady[:, -1] += lds.u_offset
    on_state = np.hstack([-K, steady[:, :p]]) @ observer.form.to_latent
    return Design(observer, np.hstack([on_state, steady[:, p:]]))


def _time_scale(A: Array) -> int:
    """Return the ticks in which the slowest mode that moves by itself does so."""
    poles = np.linalg.eigvals(A).astype(complex)
    rates = np.abs(np.log(poles[np.abs(poles) > 1e-3]))
    rates = rates[rates > 1 / _LONGEST]
    own = 1 / rates.min() if len(rates) else 1
    integrates = np.abs(poles - 1).min() <= 1 / _LONGEST
    return int(np.ceil(max(own, len(A), _INTEGRATOR_TICKS * integrates)))


def _with_loads(model: CPLG, to_state: Array, to_output: Array, wander: float) -> CPLG:
    """Append loads to the predictive state. Each tick they move by `wander` forecast errors."""
    form, lds, p = model.form, model.lds, model.form.p
    noise, blocks = form.noise @ form.noise.T, scipy.linalg.block_diag
    return CPLG.from_lds(
        A=np.block([[form.A, to_state], [np.zeros((p, form.n)), np.eye(p)]]),
        B=np.pad(form.B, ((0, p), (0, 0))),
        H=np.hstack([form.H, to_output]),
        Q=blocks(noise[p:, p:], wander**2 * np.eye(p)),
        R=noise[:p, :p],
        x0=np.pad(form.mean, (0, p)),
        P0=blocks(form.factor @ form.factor.T, np.eye(p)),
        S=np.pad(noise[p:, :p], ((0, p), (0, 0))),
        D=lds.D,
        y_offset=lds.y_offset,
        u_offset=lds.u_offset,
        dt=model.dt,
    )


def _infinite_horizon_gain(A: Array, B: Array, weight: Array) -> Array:
    effort = _EFFORT * np.eye(B.shape[1])
    with contextlib.suppress(np.linalg.LinAlgError, ValueError):
        V = scipy.linalg.solve_discrete_are(A, B, weight, effort)
        gain = np.linalg.solve(effort + B.T @ V @ B, B.T @ V @ A)
        # A mode that the actions reach only through rounding needs a gain beyond all reason.
        if np.abs(np.linalg.eigvals(A - B @ gain)).max() < 1 and np.abs(B @ gain).max() < 1e8:
            return np.asarray(gain)
    raise ControlError(
        "no control can stabilise this model: it has a mode that does not decay, "
        "which the actions do not reach or the controlled observations do not show"
    )
