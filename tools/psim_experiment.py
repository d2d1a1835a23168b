"""Repeat the synthetic experiment of Sun, Venkatraman, Boots and Bagnell's PSIM slides.

    python -m tools.psim_experiment [--plot docs/images/psim-experiment.png]

Each method learns a random linear system from more and more trajectories. It is scored by how far
its squared error on the next K observations lies above that of the true Kalman filter.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.linalg
from matplotlib import colormaps
from matplotlib.figure import Figure

import streamplg as sp
from tools.peers.offline import ARX, N4SID
from tools.records import Trajectory
from tools.timing import print_table

STATES, OBSERVATIONS, K = 3, 2, 2
RADIUS = 0.97  # of the slowest mode. With weak process noise, the best filter has a long memory
LAGS = (5, 10, 20, 30, 35)
TICKS = 100  # in a trajectory
COUNTS = (10, 30, 100, 300, 1000)  # of training trajectories
SYSTEMS, TESTS = 5, 50


class System:
    """x[t+1] = A x[t] + w and y[t] = H x[t] + v, with x[0] from the stationary distribution."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        A = self.rng.standard_normal((STATES, STATES))
        self.A = A * RADIUS / np.abs(np.linalg.eigvals(A)).max()
        self.H = self.rng.standard_normal((OBSERVATIONS, STATES))
        self.Q, self.R = 0.02 * np.eye(STATES), np.eye(OBSERVATIONS)
        self.P0 = scipy.linalg.solve_discrete_lyapunov(self.A, self.Q)

    def simulate(self, count: int, ticks: int) -> list[Trajectory]:
        def noise(covariance: np.ndarray, *shape: int) -> np.ndarray:
            return self.rng.multivariate_normal(np.zeros(len(covariance)), covariance, shape)

        x = noise(self.Q, ticks, count)
        x[0] = noise(self.P0, count)
        for t in range(1, ticks):
            x[t] += x[t - 1] @ self.A.T
        y = x.swapaxes(0, 1) @ self.H.T + noise(self.R, count, ticks)
        return [Trajectory(each, np.empty((ticks, 0)), np.zeros(ticks, bool)) for each in y]

    def kalman(self) -> sp.Filter:
        return sp.CPLG.from_lds(self.A, None, self.H, self.Q, self.R, P0=self.P0).filter()


def fitted(runs: list[Trajectory], unbroken: Trajectory) -> Iterator[tuple[str, object]]:
    records = [sp.Record(run.y) for run in runs]
    for name, method in (("PSIM, forward", "forward"), ("PSIM, DAgger", "dagger")):
        model = sp.fit_psim(records, method=method, horizon=K, features="linear")
        yield name, model.filter(learn=False)
    # SIPPY takes one series. Joined trajectories would mislead it, so it gets an unbroken one.
    yield "N4SID", N4SID([Trajectory(*(x[: len(runs) * TICKS] for x in unbroken))], STATES)
    for lags in LAGS:
        yield f"AR({lags})", ARX(runs, lags)


def forecasts(forecaster, runs: list[Trajectory]) -> np.ndarray:
    """Return the forecasts from the ticks at which every autoregression has all its lags."""
    means = []
    for y, u, _ in runs:
        means.append(forecaster.run(y, u, K).mean[max(LAGS) - 1 : -K])
        forecaster.reset()
    return np.array(means)


def excesses(system: System) -> dict[str, list[float]]:
    """Return each method's error over the Kalman filter's, less one, for each count."""
    runs, tests = system.simulate(max(COUNTS), TICKS), system.simulate(TESTS, TICKS)
    [unbroken] = system.simulate(1, max(COUNTS) * TICKS)
    best = forecasts(system.kalman(), tests)
    least = np.mean(system.kalman().run(tests[0].y, None, K).std[max(LAGS) - 1 : -K] ** 2)
    results: dict[str, list[float]] = {}
    for count in COUNTS:
        for name, forecaster in fitted(runs[:count], unbroken):
            # The Kalman filter's error is uncorrelated with any forecast, so this is the excess,
            # without the test noise of a difference between two errors.
            excess = np.mean((forecasts(forecaster, tests) - best) ** 2) / least
            results.setdefault(name, []).append(excess)
    return results


def plot(medians: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    colours = ["#e69f00", "#d55e00", "#000000", *colormaps["Blues"](np.linspace(0.35, 1, 5))]
    for (name, values), colour in zip(medians.items(), colours, strict=True):
        style = {"linestyle": "--", "linewidth": 1.2} if "AR" in name else {"marker": "o"}
        axes.loglog(COUNTS, 100 * values, color=colour, label=name, **style)
    axes.set_xticks(COUNTS, map(str, COUNTS))
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.set_xlabel(f"training trajectories of {TICKS} ticks")
    axes.set_ylabel("squared error above the Kalman filter's")
    axes.minorticks_off()
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", type=Path, default="docs/images/psim-experiment.png")
    path = parser.parse_args().plot
    results = [excesses(System(seed)) for seed in range(SYSTEMS)]
    medians = {name: np.median([each[name] for each in results], axis=0) for name in results[0]}
    rows = ([name, *(f"{100 * x:.3g}%" for x in values)] for name, values in medians.items())
    print_table(["trajectories", *map(str, COUNTS)], rows)
    plot(medians, path)


if __name__ == "__main__":
    main()
