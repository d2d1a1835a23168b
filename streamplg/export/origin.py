"""A model and a law about an origin, which is where the plant is expected at the first sample.

Float has seven digits. They go further on distances from that origin than on levels, and on A − I
than on A, whose diagonal is nearly 1 for a plant that is sampled fast.
"""

import copy
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamplg.control import PLQG
from streamplg.cplg import CPLG
from streamplg.cplg.reduction import reduce
from streamplg.kernels.control import layout
from streamplg.records import Array


class Centred(NamedTuple):
    """[y − y0; s' − s] = system @ [s − s0; u − u0; 1] + noise @ w."""

    system: Array
    s0: Array
    y0: Array
    u0: Array


class CentredLaw(NamedTuple):
    gain: Array  # on [s − s0; reference − y0; last actions − u0; 1]
    coupling: Array
    columns: list[int]
    lower: Array
    upper: Array
    rate: Array
    safe: Array
    spans: Array
    controlled: list[int]
    setpoint: Array
    lowest: Array
    highest: Array
    patience: int
    pace: float
    gentle_pace: float
    mode: str


def rounded(values: Array, ctype: str) -> Array:
    """Return the nearest values that a C type holds."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32 if ctype == "float" else np.float64).astype(float)


def rounded_up(values: Array, ctype: str) -> Array:
    nearest = rounded(values, ctype)
    if ctype == "double":
        return nearest
    return np.where(nearest < values, np.nextafter(nearest.astype(np.float32), np.inf), nearest)


def without_constants(model: CPLG) -> CPLG:
    """Return the same filter, with each state that is a known constant moved into the bias.

    No observation corrects such a state, so rounding would pile up in it. A PSIM has one.
    """
    lds = model.lds
    moves = np.hstack([lds.A - np.eye(len(lds.A)), lds.B, lds.Q, lds.P0]).any(axis=1)
    if moves.all() or not moves.any():
        return model
    block, constants = np.ix_(moves, moves), np.where(moves, 0.0, lds.x0)
    # The constants enter as one more action, which is always 1.
    form = reduce(
        replace(
            lds,
            A=lds.A[block],
            B=np.column_stack([lds.B, lds.A @ constants])[moves],
            D=np.column_stack([lds.D, lds.H @ constants]),
            u_offset=np.r_[lds.u_offset, 0.0],
            H=lds.H[:, moves],
            Q=lds.Q[block],
            S=lds.S[moves],
            x0=lds.x0[moves],
            P0=lds.P0[block],
        )
    )
    result, bias = copy.copy(model), form.system[:, -2:].sum(axis=1)
    result.form = form._replace(system=np.column_stack([form.system[:, :-2], bias]))
    return result


def centred(model: CPLG, value: str = "double") -> Centred:
    """Return the model about an origin that the C type `value` holds exactly."""
    form, u0 = model.form, rounded(model.lds.u_offset, value)
    system = form.system.copy()
    system[form.p :, : form.n] -= np.eye(form.n)
    system[:, -1] = system @ np.r_[form.mean, u0, 1.0]
    y0 = rounded(system[: form.p, -1], value)
    system[: form.p, -1] -= y0
    return Centred(system, form.mean, y0, u0)


def centred_law(controller: PLQG, about: Centred, value: str) -> CentredLaw:
    law, plant = controller.design.law, controller.design.plant
    actions, channels, gain = law.actions.T, law.channels.T, law.gain.copy()
    gain[:, -1] = gain @ np.r_[about.s0, about.y0, about.u0, 1.0]
    # Limits round inwards, so that no command passes the ones that the user gave.
    lower = rounded_up(actions[layout.LOWER], value)
    upper = -rounded_up(-actions[layout.UPPER], value)
    spans = np.zeros(len(about.u0))
    spans[plant.commanded] = plant.spans
    return CentredLaw(
        gain,
        law.coupling / np.diag(law.coupling)[:, None],  # only each row's ratios matter
        actions[layout.COLUMN].astype(int).tolist(),
        lower,
        upper,
        actions[layout.RATE],
        np.clip(rounded(actions[layout.SAFE], value), lower, upper),
        spans,
        channels[layout.CONTROLLED].astype(int).tolist(),
        np.where(plant.controlled, controller.setpoint, about.y0),
        channels[layout.LOWEST],
        channels[layout.HIGHEST],
        law.patience,
        law.pace,
        law.gentle_pace,
        controller.mode,
    )
