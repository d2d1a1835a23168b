"""Plants to control, as python-control simulates them, and the PI controllers to compare with."""

import random
from dataclasses import dataclass

import control
import numpy as np


class Linear:
    """A continuous plant behind a zero-order hold, with dead time and a noisy sensor."""

    def __init__(self, case, seed=0, gain=1.0, delay=1.0):
        system = control.ss(case.system).sample(case.dt)
        self.A, self.B, self.C = system.A, gain * system.B, system.C
        self.x, self.case, self.rng = np.zeros(len(self.A)), case, np.random.default_rng(seed)
        self.on_the_way = [np.zeros(self.B.shape[1])] * round(delay * case.dead_time / case.dt)

    def true(self):
        return self.case.rest_y + self.C @ self.x

    def measure(self):
        return self.true() + self.case.noise * self.rng.standard_normal(len(self.C))

    def apply(self, u):
        self.on_the_way.append(u - self.case.rest_u)
        self.x = self.A @ self.x + self.B @ self.on_the_way.pop(0)


class Lab:
    """The first heater of the tclab package's emulator, whose sensor is coarse."""

    def __init__(self, case, seed=0, gain=1.0, delay=1.0):
        import tclab

        random.seed(seed)
        self.lab, self.t = tclab.TCLabModel(synced=False), 0
        self.lab.P1 = 200 * gain if gain < 1 else 200
        self.boost = max(gain, 1.0)
        # It has no dead time of its own. A late sensor's error is a share of its short lag.
        self.on_the_way = [0.0] * round(max(delay - 1, 0) * 20)

    def true(self):
        return np.array([self.lab._T1 - 0.3223 / 2])  # its sensor rounds down

    def measure(self):
        return np.array([self.lab.T1])

    def apply(self, u):
        self.on_the_way.append(float(u[0]))
        self.lab._Q1 = max(self.on_the_way.pop(0), 0.0) * self.boost
        self.t += 1
        self.lab.update(self.t)


@dataclass
class Case:
    system: object
    dt: float
    dead_time: float
    noise: float
    limits: tuple
    rest_u: np.ndarray
    rest_y: np.ndarray
    step: np.ndarray  # of the setpoint
    load: np.ndarray  # added to the actions
    ticks: int  # of each phase
    hold: int  # ticks of a level in the test
    make: type = Linear


def _case(system, dt, dead_time, noise, limits, *vectors, **rest):
    return Case(
        system,
        dt,
        dead_time,
        noise,
        limits,
        *(np.array(v, float, ndmin=1) for v in vectors),
        **rest,
    )


s = control.tf("s")
_LAGS = np.diag([1 / 60, 1 / 80, 1 / 90, 1 / 50])
_COUPLED = control.ss(
    -_LAGS, _LAGS @ [[1, 0], [0, 1], [1, 0], [0, 1]], [[1, 0.6, 0, 0], [0, 0, 0.5, 0.8]], 0
)
CASES = {
    "heater": _case(
        0.8 / (120 * s + 1), 1, 45, 0.1, (0, 100), 20, 37, 20, -15, ticks=1500, hold=200
    ),
    "tank": _case(
        0.004 / s / (8 * s + 1), 1, 10, 0.05, (0, 100), 40, 50, 10, -15, ticks=1000, hold=60
    ),
    "resonance": _case(
        4 / (s**2 + 0.2 * s + 4), 0.02, 0.06, 0.005, (-5, 5), 0, 0, 1, -1, ticks=3000, hold=50
    ),
    "coupled": _case(
        _COUPLED, 1, 8, 0.05, (0, 100), [40, 40], [30, 30], [10, 2], [-10, 0], ticks=1000, hold=80
    ),
    "tclab": _case(None, 1, 0, 0.1, (0, 100), 0, 20.84, 20, -15, ticks=1200, hold=150, make=Lab),
}


def logged_test(case, seed=0):
    """Return y and u of an open-loop test: a rest, then 20 random levels."""
    rng, plant, (low, high) = np.random.default_rng(seed), case.make(case, seed), case.limits
    swing = 0.3 * (high - low)
    levels = rng.uniform(-swing, swing, (20, len(case.rest_u)))
    levels += np.clip(case.rest_u, low + swing, high - swing)
    u, y = np.repeat(np.vstack([case.rest_u, levels]), case.hold, axis=0), []
    for u_t in u:
        y.append(plant.measure())
        plant.apply(u_t)
    return np.array(y), u


def closed_loop(case, controller, seed=1, **errors):
    """Rest, step the setpoint, then the load. Return the true errors and the actions by phase."""
    plant, u, log = case.make(case, seed, **errors), case.rest_u, []
    for phase in range(3):
        setpoint = controller.setpoint = case.rest_y + case.step * (phase > 0)
        for _ in range(case.ticks):
            log.append((plant.true() - setpoint, u))
            command = controller.step(plant.measure(), u)
            plant.apply(u + case.load * (phase == 2))
            u = command
    return (np.array(column).reshape(3, case.ticks, -1) for column in zip(*log, strict=True))


class PI:
    """One loop for each action, whose integral stops while the action is at a limit."""

    def __init__(self, case, gain, reset_time):
        self.case, self.gain, self.rate = case, np.asarray(gain), case.dt / np.asarray(reset_time)
        self.integral, self.setpoint = case.rest_u.copy(), case.rest_y

    def step(self, y, _):
        push = self.gain * (self.setpoint - y)
        wanted = self.integral + push * (1 + self.rate)
        u = np.clip(wanted, *self.case.limits)
        self.integral += np.where((wanted - u) * push > 0, 0, push * self.rate)
        return u
