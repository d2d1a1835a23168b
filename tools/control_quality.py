"""The default controller beside PI control, on models fitted to noisy tests.

    python -m tools.control_quality

Each loop takes a step in its setpoint, and then one in its load.
"""

import contextlib
import io
import warnings
from itertools import product

import control
import numpy as np

import streamplg as sp
from tests.oracles.loops import CASES, PI, closed_loop, logged_test
from tools.records import geometric_mean
from tools.timing import print_table

SAMPLING = 1.5  # ticks of dead time that every controller here has: its own tick and the hold


def simc(gain, lag, dead_time):
    """Skogestad's rule with the closed loop's time equal to the dead time, for ticks of 1 s."""
    dead_time += SAMPLING
    return lag / (gain * 2 * dead_time), min(lag, 8 * dead_time)


def searched(case, sensitivity):
    """Return the PI with the least error among those whose peak sensitivity is no higher."""
    z = np.exp(1j * np.geomspace(1e-4, np.pi, 4000))
    plant = control.ss(case.system).sample(case.dt)(z) * z ** -(1 + round(case.dead_time / case.dt))
    robust = []
    for integral, ratio in product(np.geomspace(0.01, 1, 41), [1e-6, *np.geomspace(0.01, 3, 8)]):
        loop = plant * integral * (ratio + case.dt / (1 - 1 / z))
        turns = np.unwrap(np.angle(1 + loop))
        if np.abs(1 / (1 + loop)).max() <= sensitivity and abs(turns[-1]) < 1:
            robust.append((integral * ratio, ratio))
    firmest = sorted(robust, key=lambda each: -each[0] / each[1])[:12]
    return min(firmest, key=lambda each: outcome(case, PI(case, *each))[0])


# From the true plants. A second lag is shared out by the half rule, and the coupled plant gets a
# loop for each of its main paths. The emulator's lags are 140 s and 17 s, and its gain is 0.6.
TUNINGS = {
    "heater": simc(0.8, 120, 45),
    "tank": simc(0.004 * 1e9, 1e9, 10 + 8),
    "coupled": np.transpose([simc(1.0, 60, 8), simc(0.8, 50, 8)]),
    "tclab": simc(0.6, 140 + 17 / 2, 17 / 2),
}


def outcome(case, controller, **errors):
    """Return the integrated absolute error, the travel, the errors and the actions."""
    e, u = closed_loop(case, controller, **errors)
    travel = np.abs(np.diff(u[1:].reshape(-1, u.shape[2]), axis=0)).sum()
    return np.abs(e[1:]).sum() * case.dt, travel, e, u


def row(name, case, ratios):
    model = sp.fit(sp.Record(*logged_test(case), case.dt))
    c = sp.PLQG(model, case.rest_y, case.limits)
    ours, travel, e, u = outcome(case, c)
    tuning = TUNINGS[name] if name in TUNINGS else searched(case, c.margins.sensitivity)
    theirs, their_travel, *_ = outcome(case, PI(case, *tuning))
    ratios.append(ours / theirs)
    size, last, left = case.step.max(), -case.ticks // 5, []
    kept = case.limits[0] <= u.min() and u.max() <= case.limits[1]
    for gain, delay in product((0.7, 1.3), repeat=2):
        c.reset()
        left.append(np.abs(outcome(case, c, gain=gain, delay=delay)[2][2, last:]).max() / size)
    return (
        name,
        f"{ratios[-1]:.2f}",
        f"{travel / their_travel:.2g}",
        f"{e[1].max() / size:.1%}",
        f"{np.abs(e[1:, last:].mean(axis=1)).max() / size:.2%}",
        "yes" if kept else "NO",
        f"{c.margins.sensitivity:.2f}",
        f"{max(left):.1%}",
    )


if __name__ == "__main__":
    ratios = []
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        rows = [row(name, case, ratios) for name, case in CASES.items()]  # tclab prints a banner
    header = ["plant", "error over PI's", "travel over PI's", "overshoot", "offset", "in limits"]
    print_table([*header, "sensitivity", "last error, 30% off"], rows)
    print(f"\nGeometric mean of the errors' ratios: {geometric_mean(ratios):.2f}")
