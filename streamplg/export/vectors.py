"""A short run of the Python filter or controller, through everything that the C must handle."""

from typing import NamedTuple

import numpy as np

from streamplg.control import PLQG
from streamplg.control.helm import FAULTS, SteeredFilter
from streamplg.cplg import CPLG
from streamplg.export.origin import Centred, CentredLaw, rounded
from streamplg.export.precision import Scales
from streamplg.filtering import Filter
from streamplg.records import Array

HORIZON = 3
_SWING = 20  # standard deviations: of a spike, a step, and the effect of a filter's actions
_WATCHED = 40  # the most ticks spent waiting for the watchdog
# Each scene is its note in the C source, and its ticks.
_FILTER_SCENES = {
    "ordinary samples": 8,
    "one channel missing": 2,
    "a gap": 3,
    "no action reported": 2,
    "a spike": 1,
    "after the spike": 3,
    "a true step": 3,
    "after the step": 10,
}
_LOOP_SCENES = {
    "shadow mode": 3,
    "the loop closes on an action beyond its upper limit": 3,
    "a new setpoint": 6,
    "manual mode, towards the lower limit": 3,
    "the loop closes again": 3,
    "a value out of range": 1,
    "silence": _WATCHED,
    "samples return": 3,
    "off, if there is a safe action": 2,
}


class Request(NamedTuple):
    setpoint: Array | None = None
    mode: str | None = None
    action: Array | None = None


class Tick(NamedTuple):
    note: str
    request: Request
    y: Array
    u: Array
    mean: Array
    std: Array
    command: Array
    fault: int


def vectors(
    model: CPLG,
    about: Centred,
    sizes: Scales,
    value: str,
    control: tuple[PLQG, CentredLaw] | None,
) -> list[Tick]:
    """Feed the filter its own forecasts plus noise. The run ends early if the plant runs away."""
    rng, p, l = np.random.default_rng(0), len(about.y0), len(about.u0)
    scenes, law, helm = dict(_FILTER_SCENES), None, None
    running: Filter
    if control:
        controller, law = control
        running = SteeredFilter(controller.design, controller.settings)
        helm = running.helm
        helm.steer(controller.setpoint, controller.mode)
        scenes |= _LOOP_SCENES | {"silence": min(law.patience + 2, _WATCHED)}
    else:
        running = model.filter(robust=True)
    ticks: list[Tick] = []
    for scene, age in [(scene, age) for scene, count in scenes.items() for age in range(count)]:
        ahead = running.forecast(1)
        if np.any(np.abs(ahead.mean[0] - about.y0) > max(sizes.reach, 1e3) * sizes.std) and ticks:
            break
        y = ahead.mean[0] + sizes.std * rng.standard_normal(p)
        u = about.u0 + _SWING * sizes.actions * rng.uniform(-1, 1, l)
        request = Request()
        if law and helm:
            last = ticks[-1].command if ticks else about.u0
            u[law.columns] = last[law.columns]
            if age == 0:
                request = _stage(scene, law, sizes, value, y, u)
                helm.steer(*request)
        if scene == "one channel missing":
            y[0] = np.nan
        elif scene in ("a gap", "silence"):
            y[:] = np.nan
        elif scene == "no action reported":
            u[:] = np.nan
        elif scene == "a spike" or (scene == "a true step" and age < 2):
            y[-1] += _SWING * min(ahead.std[0, -1], 3 * sizes.std[-1])
        y, u = rounded(y, value), rounded(u, value)
        running.step(y, u)
        out = running.forecast(HORIZON)
        command, fault = (helm.command.copy(), FAULTS.index(helm.fault)) if helm else (u, 0)
        note = scene if age == 0 else ""
        ticks.append(Tick(note, request, y, u, out.mean.ravel(), out.std.ravel(), command, fault))
    return ticks


def _stage(scene: str, law: CentredLaw, sizes: Scales, value: str, y: Array, u: Array) -> Request:
    """Return what a controller is asked as a scene opens, and alter that sample to suit."""
    match scene:
        case "shadow mode":
            return Request(mode="shadow")
        case "the loop closes on an action beyond its upper limit":
            beyond = law.upper + 0.02 * law.spans[law.columns]
            u[law.columns] = np.where(np.isfinite(beyond), beyond, u[law.columns])
            return Request(mode="automatic")
        case "a new setpoint":
            wanted = rounded(law.setpoint - _SWING * sizes.std, value)
            if np.all((wanted > law.lowest) | np.logical_not(law.controlled)):
                return Request(setpoint=np.where(law.controlled, wanted, np.nan))
        case "manual mode, towards the lower limit":
            action = rounded(u - 0.1 * law.spans, value)
            inside = np.minimum(action[law.columns], law.upper)
            action[law.columns] = np.where(np.isfinite(law.lower), law.lower, inside)
            return Request(action=action)
        case "the loop closes again":
            return Request(mode="automatic")
        case "a value out of range":
            above = law.highest + _SWING * sizes.std + 1e-3 * np.abs(law.highest)
            y[:] = np.where(np.isfinite(above), above, y)
        case "off, if there is a safe action" if not np.isnan(law.safe).any():
            return Request(mode="off")
    return Request()
