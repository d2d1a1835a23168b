"""How much the loop can bear, from its frequency response."""

from typing import NamedTuple

import msgspec
import numpy as np
from scipy.optimize import linear_sum_assignment

from streamplg.control.design import Observer, Regulator
from streamplg.control.plant import Plant, Response


class Margins(msgspec.Struct, frozen=True):
    """How far the plant may differ from its model, at all actions alike, and the loop be stable."""

    gain: tuple[float, float]  # the least and the most factor on the plant's gain
    phase: float  # degrees
    delay: float  # ticks of extra dead time
    sensitivity: float  # the most that the loop amplifies a disturbance; up to 2 is robust
    noise: float  # the standard deviation that sensor noise gives an action, as a share of its span


class Closed(NamedTuple):
    """The loop at each frequency, opened at the actions."""

    feedback: Response  # from the observations to the actions, against their sign
    sensitivity: Response
    loops: Response  # the eigenvalues of the loop's response


def close(plant: Plant, regulator: Regulator, observer: Observer) -> Closed:
    n, eye, z = len(plant.A), np.eye(plant.c), plant.z[:, None, None]
    gain = regulator.gain / plant.spans[:, None]
    on_state, on_last = gain[:, :n], gain[:, n + plant.p :][:, plant.commanded] * plant.spans
    # A command rests on the estimate for its own tick, and on the command before.
    own = eye - (eye + on_last) / z - on_state @ observer.to_actions
    feedback = np.asarray(-np.linalg.solve(own, on_state @ observer.to_observations))
    loop = feedback @ plant.response
    loops = loop[:, 0] if plant.c == 1 else np.linalg.eigvals(loop)
    return Closed(feedback, np.linalg.inv(eye + loop), loops)


def peak(responses: Response) -> float:
    """Return the largest gain over all frequencies and directions."""
    if 1 in responses.shape[1:]:
        return float(np.linalg.norm(responses, axis=(1, 2)).max())
    return float(np.linalg.norm(responses, 2, axis=(1, 2)).max())


def noise_share(plant: Plant, closed: Closed) -> float:
    passed = closed.sensitivity @ closed.feedback * (plant.error_std / plant.ranges)
    power = np.trapezoid(np.sum(np.abs(passed) ** 2, axis=2), plant.frequencies, axis=0) / np.pi
    return float(np.sqrt(power.max()))


def margins(plant: Plant, closed: Closed) -> Margins:
    frequencies, loops = plant.frequencies, _in_order(closed.loops)
    factors, phases, delays = [0.0, np.inf], [180.0], [np.inf]
    for loop in loops.T:
        with np.errstate(divide="ignore"):
            size, angle = np.log(np.abs(loop) + 1e-300), np.unwrap(np.angle(-loop))
        turns = np.floor(angle / (2 * np.pi))
        for i in np.flatnonzero(np.diff(turns)):  # the response crosses the negative axis
            share = (2 * np.pi * turns[i : i + 2].max() - angle[i]) / (angle[i + 1] - angle[i])
            factors.append(np.exp(-(size[i] + share * (size[i + 1] - size[i]))))
        if loop[-1].real < 0:
            factors.append(-1 / loop[-1].real)
        for i in np.flatnonzero(np.diff(size > 0)):  # and the unit circle
            share = size[i] / (size[i] - size[i + 1])
            lag = (angle[i] + share * (angle[i + 1] - angle[i])) % (2 * np.pi)
            phases.append(np.degrees(min(lag, 2 * np.pi - lag)))
            delays.append(lag / (frequencies[i] + share * (frequencies[i + 1] - frequencies[i])))
    gain = max(f for f in factors if f < 1), min(f for f in factors if f >= 1)
    return Margins(
        (float(gain[0]), float(gain[1])),
        float(min(phases)),
        float(min(delays)),
        peak(closed.sensitivity),
        noise_share(plant, closed),
    )


def _in_order(loops: Response) -> Response:
    """Sort each frequency's eigenvalues so that each column is a continuous curve."""
    loops = loops.copy()
    for before, row in zip(loops[:-1], loops[1:] if loops.shape[1] > 1 else (), strict=False):
        row[:] = row[linear_sum_assignment(np.abs(before[:, None] - row))[1]]
    return loops
