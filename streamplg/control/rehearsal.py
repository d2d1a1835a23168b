"""A dry run of a controller on its model, and on plants that differ from it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from streamplg.control.plqg import PLQG
from streamplg.control.simulation import simulate
from streamplg.cplg import CPLG
from streamplg.cplg.lds import MAX_SIZE
from streamplg.errors import ControlError
from streamplg.records import Array

_LOAD = 0.15  # of the actions' spans
_LEAST_STEP = 0.1  # of what those spans can do
_MOST_TICKS = 1_000_000


class Rehearsal(NamedTuple):
    """From rest to the setpoint, with a load from half time."""

    gain: float  # the plant's, over the model's
    delay: int  # ticks of dead time beyond the model's
    y: Array  # without the sensors' noise
    u: Array
    overshoot: float  # the worst channel's, as a share of the largest step
    settling: int | None  # ticks until every channel stays within 5% of that step
    stable: bool  # whether the error after the load dies away


def rehearse(
    controller: PLQG, gain_error: float = 0.3, delay_error: float = 0.3, ticks: int | None = None
) -> list[Rehearsal]:
    """Run the loop on the model, and then with the gain and the dead time off by these shares."""
    design, plant = controller.design, controller.design.plant
    ticks = 2 * design.ticks if ticks is None else ticks
    if not (0 <= gain_error < 1 and 0 <= delay_error <= 1 and 8 <= ticks <= _MOST_TICKS):
        raise ControlError(
            f"errors must be shares from 0 to 1, and ticks from 8 to {_MOST_TICKS:,}"
        )
    shift = delay_error * plant.delay
    delays = -int(shift), int(np.ceil(shift)) or int(delay_error > 0)
    cases = dict.fromkeys([(1.0, 0), *product((1 - gain_error, 1 + gain_error), delays)])
    start, half = plant.model.lds.y_offset, ticks // 2
    goal = np.where(plant.controlled, controller.setpoint, start)
    floor = 3 * np.max(plant.error_std / plant.ranges)  # smaller errors drown in the noise
    lead, least = 0, min(_LEAST_STEP, 15 * floor)
    if np.abs((goal - start) / plant.ranges).max() < least:
        # So small a step shows nothing. The loop first moves away, to where there is room.
        settings, rest = controller.settings, plant.model.lds.u_offset
        room = np.nan_to_num(settings.upper - rest) - np.nan_to_num(rest - settings.lower)
        side = np.sign(np.sign(room[plant.commanded]) @ plant.push) or -1.0
        away = side * 2 * least * plant.ranges * (plant.reach @ plant.push)
        start, lead = goal + away * plant.controlled, design.ticks
    setpoints = np.repeat([start, goal], [lead, ticks], axis=0)
    loads = np.zeros((lead + ticks, len(plant.commanded)))
    loads[lead + half :, plant.commanded] = -_LOAD * plant.spans * plant.push
    noise = np.random.default_rng(0).standard_normal(setpoints.shape) * plant.error_std
    step = (goal - start) / plant.ranges
    size, results = max(np.abs(step).max(), floor), []

    def run(gain: float, delay: int, more: int = 0) -> tuple[Array, Array, Array]:
        """Return y, u and the errors, with so many ticks more at the end."""
        loop, model = controller.engine(delivers=True), _delayed(plant.model, delay)
        longer = (np.pad(each, ((0, more), (0, 0)), "edge") for each in (setpoints, loads))
        more_noise = np.pad(noise, ((0, more), (0, 0)), "wrap")
        y, u = (x[lead:] for x in simulate(loop, model, *longer, gain=gain, noise=more_noise))
        return y, u, np.nan_to_num((y - goal) / plant.ranges * plant.controlled, nan=np.inf)

    def dies_away(errors: Array) -> bool:
        after = np.abs(errors[half:]).max(axis=1)
        return bool(after[-len(after) // 4 :].max() <= max(0.3 * after.max(), floor) < np.inf)

    for gain, delay in cases:
        y, u, errors = run(gain, delay)
        worst = np.abs(errors).max(axis=1)
        outside = np.flatnonzero(worst[:half] > max(0.05 * size, floor)).max(initial=-1) + 1
        overshoot = max(float(np.max(errors[:half] * np.sign(step))) / size, 0.0)
        # A calm loop may only be slow, so it gets longer to show it.
        stable = dies_away(errors) or dies_away(run(gain, delay, min(8 * ticks, _MOST_TICKS))[2])
        settling = int(outside) if outside < half else None
        results.append(Rehearsal(gain, delay, y, u, overshoot, settling, stable))
    return results


def _delayed(model: CPLG, ticks: int) -> CPLG:
    """Return the plant, without noise, with its observations this many ticks later or sooner."""
    form, lds, p = model.form, model.lds, model.form.p
    A, B, H, D = form.A, form.B, form.H @ np.linalg.matrix_power(form.A, max(-ticks, 0)), lds.D
    if ticks > 0:
        n = len(A) + ticks * p
        if n > MAX_SIZE:
            raise ControlError(f"with that dead time the plant would have over {MAX_SIZE} states")
        A, B = np.eye(n, k=-p), np.vstack([B, D, np.zeros(((ticks - 1) * p, B.shape[1]))])
        A[: form.n + p] = np.pad(np.vstack([form.A, H]), ((0, 0), (0, ticks * p)))
        H, D = np.eye(n)[-p:], 0 * D
    return CPLG.from_lds(
        A, B, H, 0 * A, np.eye(p), D=D, y_offset=lds.y_offset, u_offset=lds.u_offset
    )
