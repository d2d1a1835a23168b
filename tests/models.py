"""Small models of each kind, and data for them."""

import numpy as np

import streamplg as sp
from tests.oracles import plants

KINDS = ("cplg", "psim")


def plant(p, l):
    return plants.random_plant(np.random.default_rng(7), 3, p, l)


def model_of(kind, p=2, l=1):
    if kind == "cplg":
        return sp.CPLG.from_lds(**plant(p, l), dt=1.0)
    return sp.PSIM(observations=p, actions=l, horizon=5)


def data(ticks, p=2, l=1, missing=0.05, seed=0):
    return plants.simulate(np.random.default_rng(seed), plant(p, l), ticks, missing)


def heater(delay=0, gain=0.8, noise=0.1):
    """Return a plant with a time constant of 120 ticks, at rest at 21 °C."""
    a, n = np.exp(-1 / 120), 1 + delay
    A, B, first = np.eye(n, k=1), np.eye(n)[-1] * gain * (1 - a), np.eye(n)[0]
    A[0, 0] = a
    Q, P0 = 1e-5 * np.diag(first), np.diag(first)
    return sp.CPLG.from_lds(A, B, first, Q, noise**2, P0=P0, y_offset=21.0, dt=1.0)
