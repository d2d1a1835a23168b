"""Whether a plant can rest at a setpoint, within the limits on its actions."""

import numpy as np
from scipy.optimize import lsq_linear

from streamplg.control.plant import Plant
from streamplg.control.settings import Settings
from streamplg.records import Array

_NEAR_REST = 1 + 1e-9  # in place of 1, so that an integrator's gain is vast and not infinite


def unreachable(plant: Plant, settings: Settings, setpoint: Array) -> str | None:
    """Say which observation falls short and which limit holds it back, or return None."""
    form, lds, signals = plant.form, plant.model.lds, plant.model.signals
    commanded, controlled = settings.commanded, settings.controlled
    gain = form.H @ np.linalg.solve(_NEAR_REST * np.eye(plant.n) - form.A, form.B) + lds.D
    gain, ranges = gain[np.ix_(controlled, commanded)], plant.ranges[controlled]
    # A state that never decays, such as a constant, stays where the model starts it.
    kept = (_NEAR_REST - 1) * np.linalg.solve(_NEAR_REST * np.eye(plant.n) - form.A, form.mean)
    wanted = (setpoint - lds.y_offset - form.H @ kept)[controlled]
    lower, upper = (np.array([settings.lower, settings.upper]) - lds.u_offset)[:, commanded]
    bounds = lower / plant.spans, upper / plant.spans
    best = lsq_linear(gain * plant.spans / ranges[:, None], wanted / ranges, bounds, method="bvls")
    worst = int(np.argmax(np.abs(best.fun)))
    if abs(best.fun[worst]) < 1e-3:
        return None
    held = [
        f"{name} at its {'upper' if side > 0 else 'lower'} limit"
        for name, side in zip(
            np.compress(commanded, signals.actions), best.active_mask, strict=True
        )
        if side
    ]
    name, goal = np.compress(controlled, signals.observations)[worst], setpoint[controlled][worst]
    rest = goal + best.fun[worst] * ranges[worst]
    cause = f"with {' and '.join(held)}" if held else "whatever the actions"
    return f"by the model, {name} cannot rest at {goal:g}: {cause}, it rests at {rest:.4g}"
