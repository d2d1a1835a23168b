"""Linear systems to test on, each a dict of the arguments A, B, H, Q, R, x0 and P0."""

import numpy as np
import scipy.linalg


def covariance(rng, size):
    root = rng.standard_normal((size, size))
    return root @ root.T / size + 0.1 * np.eye(size)


def random_plant(rng, n, p=1, l=1, radius=0.9):
    A = rng.standard_normal((n, n))
    return {
        "A": A * radius / np.abs(np.linalg.eigvals(A)).max(),
        "B": rng.standard_normal((n, l)),
        "H": rng.standard_normal((p, n)),
        "Q": covariance(rng, n),
        "R": covariance(rng, p),
        "x0": rng.standard_normal(n),
        "P0": covariance(rng, n),
    }


def integrating_plant(rng, n, p=1, l=1):
    """A stable plant whose last state feeds an integrator."""
    plant = random_plant(rng, n, p, l)
    A = np.eye(n)
    if n > 1:
        A[:-1, :-1], A[-1, -2] = random_plant(rng, n - 1)["A"], 1.0
    return plant | {"A": A}


def resonant_plant(rng, n, dt, p=1, l=1):
    """Modes from 1 to 4 rad/s with damping 0.05, sampled every dt seconds."""
    modes = [[[0, 1], [-(w**2), -0.1 * w]] for w in np.linspace(1, 4, n // 2)]
    plant = random_plant(rng, n, p, l)
    A = scipy.linalg.expm(scipy.linalg.block_diag(*modes) * dt)
    return plant | {"A": A, "B": plant["B"] * dt, "Q": plant["Q"] * dt, "R": plant["R"] * 0.01}


def simulate(rng, plant, ticks, missing=0.0):
    """Return y and u, with this share of y's entries missing."""
    A, B, H = plant["A"], plant["B"], plant["H"]
    n, p = len(A), len(H)
    S = plant.get("S", np.zeros((n, p)))
    noise = np.block([[plant["R"], S.T], [S, plant["Q"]]])
    draws = rng.multivariate_normal(np.zeros(p + n), noise, ticks)
    x = rng.multivariate_normal(plant["x0"], plant["P0"])
    y, u = np.empty((ticks, p)), rng.standard_normal((ticks, B.shape[1]))
    for t in range(ticks):
        y[t] = H @ x + draws[t, :p]
        x = A @ x + B @ u[t] + draws[t, p:]
    y[rng.random(y.shape) < missing] = np.nan
    return y, u
