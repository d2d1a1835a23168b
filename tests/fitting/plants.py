"""Plants with known answers, simulated in plain numpy."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, expm, logm
from scipy.signal import lfilter

from streamplg.cplg import CPLG
from streamplg.records import Record


class Plant(NamedTuple):
    A: np.ndarray
    B: np.ndarray
    H: np.ndarray
    process: float = 0.3  # the std of each state's noise
    sensor: float = 0.3

    def model(self):
        n, p = len(self.A), len(self.H)
        Q, R = self.process**2 * np.eye(n), self.sensor**2 * np.eye(p)
        return CPLG.from_lds(self.A, self.B, self.H, Q, R)

    def sampled_faster(self, factor):
        A = expm(logm(self.A).real / factor)
        return self._replace(A=A, B=self.B / factor**0.5, process=self.process / factor**0.5)

    def log(self, ticks, seed=0, gain=0.0, dither=1.0, u=None, start=0.0):
        """Simulate under u[t] = -gain y[t] + excitation, with the first channel fed back."""
        random = np.random.default_rng([seed, 1])
        (n, l), p = self.B.shape, len(self.H)
        u = (
            dither * random.standard_normal((ticks, l))
            if u is None
            else np.reshape(u, (-1, l)) * 1.0
        )
        y = self.sensor * random.standard_normal((ticks, p))
        w, x = self.process * random.standard_normal((ticks, n)), np.full(n, start)
        for t in range(ticks):
            y[t] += self.H @ x
            u[t] -= gain * y[t, 0]
            x = self.A @ x + self.B @ u[t] + w[t]
        return Record(y, u)


def random_plant(n, p=1, l=1, seed=0):
    random = np.random.default_rng([seed, 2])
    blocks = [[[random.uniform(0.5, 0.95)]]] * (n % 2)
    for _ in range(n // 2):
        radius, angle = random.uniform(0.7, 0.97), random.uniform(0.1, 2.5)
        c, s = radius * np.cos(angle), radius * np.sin(angle)
        blocks.append([[c, s], [-s, c]])
    return Plant(
        block_diag(*blocks), random.standard_normal((n, l)), random.standard_normal((p, n))
    )


def first_order(pole, gain, process=0.1, sensor=0.1):
    """x' = pole x + gain u."""
    return Plant(np.array([[pole]]), np.array([[gain]]), np.eye(1), process, sensor)


def heater(u, noise, seed=0):
    """0.8 °C/%, a time constant of 120 ticks and a dead time of 45, from rest at 20 °C."""
    pole = np.exp(-1 / 120)
    y = 20 + lfilter([0] * 46 + [0.8 * (1 - pole)], [1, -pole], u)
    return Record(y + noise * np.random.default_rng([seed, 4]).standard_normal(len(u)), u)


def heater_figures(model):
    """Return the gain, the slowest time constant and the ticks before any response."""
    A, B, H = model.lds.A, model.lds.B, model.lds.H
    dead = next(k for k in range(model.order) if (H @ np.linalg.matrix_power(A, k) @ B).any())
    return steady_gain(model).item(), -1 / np.log(np.abs(np.linalg.eigvals(A)).max()), dead


def with_gaps(record, share, seed=0):
    lost = np.random.default_rng([seed, 3]).random(record.y.shape) < share
    return Record(np.where(lost, np.nan, record.y), record.u)


def excess(model, plant, record):
    """Return the model's one-step RMS error over the true filter's, for the worst channel."""
    errors = (
        record.y[101:] - each.filter().run(record.y, record.u).mean[100:-1, 0]
        for each in (model, plant.model())
    )
    fitted, true = (np.sqrt(np.nanmean(error**2, axis=0)) for error in errors)
    return float(np.max(fitted / true))


def steady_gain(model):
    lds = model.lds
    return lds.H @ np.linalg.solve(np.eye(model.order) - lds.A, lds.B)
