"""The two halves of a controller, each from one frequency or from an expert's weights.

The regulator is the infinite-horizon PLQG for the cost of a tick

    |e + T Δe|² + ρ |Δu|²           e = y − reference

on the plant with its loads, the reference and the last actions. Any rest with e = 0 costs nothing,
so none is left with an offset. The term in Δe makes the error decay like a lag of T ticks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from streamplg.control.plant import DISCOUNT, Plant, Response
from streamplg.control.riccati import best_action, riccati
from streamplg.errors import ControlError
from streamplg.records import Array

_HOMING = 1e-7
_LEAD = 2.0  # how much faster than 1 / T the regulator's other poles are


@dataclass(frozen=True)
class Weights:
    """A tick costs (e + lag Δe)' errors (e + lag Δe) + Δu' moves Δu, in the user's own units.

    Each matrix may be given as its diagonal or as one number; `lag` is in ticks.
    """

    errors: ArrayLike
    moves: ArrayLike
    lag: float = 0.0


class Regulator(NamedTuple):
    gain: Array  # Δu = gain @ [s; loads; reference; last actions], about the offsets
    coupling: Array


class Observer(NamedTuple):
    wander: Array  # of each load in a tick
    covariance: Array  # of its state, once settled
    # The estimate's response, by frequency, to each commanded action and to each observation.
    to_actions: Response
    to_observations: Response


def regulator_at(plant: Plant, frequency: float) -> Regulator:
    """Return the regulator whose errors decay at this many radians a tick."""
    lag, corner = 1 / frequency, min(_LEAD * frequency, 2.0)
    effort = (plant.strength(corner) * np.hypot(1, lag * corner) / corner) ** 2
    errors = np.diag(plant.controlled / plant.ranges**2)
    return regulator(plant, errors, np.diag(effort / plant.spans**2), lag)


def regulator(plant: Plant, errors: Array, moves: Array, lag: float) -> Regulator:
    n, p, l = len(plant.A), plant.p, len(plant.commanded)
    # The state is [s with loads; reference; last actions], and the input is the move, in spans.
    move = np.eye(l)[:, plant.commanded] * plant.spans
    A = scipy.linalg.block_diag(plant.A, np.eye(p + l))
    A[:n, n + p :] = plant.B
    B = np.vstack([plant.B @ move, np.zeros((p, plant.c)), move])
    now = np.hstack([plant.H, -np.eye(p), plant.D])
    # The error at this tick and the next, if the new action holds, as a map of [state; move].
    first, second = np.hstack([now, plant.D @ move]), now @ np.hstack([A, B])
    led = second + lag * (second - first)
    cost, size = led.T @ errors @ led, len(A)
    cost[size:, size:] += plant.spans[:, None] * moves * plant.spans
    # Spare actions could wander against each other at no cost, so they are drawn faintly home.
    spare = scipy.linalg.null_space(plant.reach[plant.controlled], rcond=0) / plant.spans[:, None]
    last = n + p + np.flatnonzero(plant.commanded)
    faint = _HOMING * min(np.diag(cost)[size:].min(), np.max(np.diag(errors) * plant.ranges**2))
    cost[np.ix_(last, last)] += faint * spare @ spare.T
    cross, effort, root = cost[size:, :size], cost[size:, size:], np.sqrt(DISCOUNT)
    V = riccati(root * A, root * B, cost[:size, :size], cross, effort)
    if np.isfinite(V).all():
        gain, coupling = best_action(root * A, root * B, cross, effort, V)
        moving = np.r_[np.arange(plant.n), last]
        poles = np.linalg.eigvals((A + B @ gain)[np.ix_(moving, moving)])
        # A mode that the actions reach only through rounding needs a gain beyond all reason.
        if np.abs(poles).max() < 1 + 1e-6 and np.abs(gain[:, -l:] * move.max()).max() < 1e6:
            spans = plant.spans
            return Regulator(spans[:, None] * gain, coupling / np.outer(spans, spans))
    worst = plant.poles[np.argmax(np.abs(plant.poles))]
    raise ControlError(
        f"no control can stabilise this model: it has a pole of size {abs(worst):.4g}, and its "
        "actions do not reach every unstable mode, or its controlled observations do not show them"
    )


def observer_at(plant: Plant, frequency: float) -> Observer:
    """Return the observer that follows loads up to about this many radians a tick."""
    p, at = plant.p, np.searchsorted(plant.frequencies, frequency).clip(max=len(plant.z) - 1)
    noise = np.sqrt(np.mean((plant.error_std / plant.ranges) ** 2))
    through = np.where(np.arange(p) < plant.rank, plant.strength(plant.frequencies[at]), 1.0)
    wander = noise * frequency / through
    Q = scipy.linalg.block_diag(plant.noise[p:, p:], np.diag(wander**2))
    gain, _, covariance = plant.settled_filter(plant.A, plant.H, Q)
    corrected = plant.resolve(gain)
    to_observations = corrected @ np.linalg.inv(np.eye(p) + plant.H @ corrected)
    to_actions = plant.driven - to_observations @ (plant.ranges[:, None] * plant.response)
    return Observer(wander, covariance, to_actions, to_observations * plant.ranges)
