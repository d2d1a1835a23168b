"""The twelve measured records, and the score of a forecaster on them.

A record is a CSV file: `u1…` are actions, `y1…` observations, `trajectory` separates runs, and
`test` is 1 on the rows that are scored.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

NAMES = (
    "hair_dryer",
    "robot_arm",
    "glass_furnace",
    "winding",
    "gas_furnace",
    "heat_exchanger",
    "cascaded_tanks",
    "tclab_runs",
    "silverbox",
    "nab_machine_temperature",
    "imu",
    "mocap35_walk",
)
HORIZON = 10
WARM_UP = 20  # rows of each trajectory that are never scored
STILL = 1e-9  # a channel whose changes are smaller than this holds only rounding


class Trajectory(NamedTuple):
    y: np.ndarray  # (T, p)
    u: np.ndarray  # (T, l), where l may be 0
    test: np.ndarray  # (T,) of bool


def load(folder: str | Path, name: str) -> list[Trajectory]:
    """Read one record from the data folder, or from its `records` folder."""
    folder = Path(folder)
    folder = folder / "records" if (folder / "records").is_dir() else folder
    header, *lines = (folder / f"{name}.csv").read_text().splitlines()
    names = header.split(",")

    def columns(pattern: str) -> np.ndarray:
        wanted = [i for i, column in enumerate(names) if re.fullmatch(pattern, column)]
        if not wanted:
            return np.empty((len(lines), 0))
        return np.loadtxt(lines, delimiter=",", usecols=wanted, ndmin=2)

    starts = np.flatnonzero(np.diff(columns("trajectory"), axis=0)) + 1
    parts = columns(r"y\d+"), columns(r"u\d+"), columns("test")[:, 0] == 1
    return [Trajectory(*run) for run in zip(*(np.split(x, starts) for x in parts), strict=True)]


def training(trajectories: list[Trajectory]) -> list[Trajectory]:
    """Return the rows to fit on. They come first in each trajectory that has any."""
    return [Trajectory(*(x[~run.test] for x in run)) for run in trajectories if not run.test.all()]


def score(forecaster, trajectories: list[Trajectory]) -> float:
    """Return the squared error of 10-step forecasts over that of repeating the last value.

    The ratio is averaged over the channels that move. `forecaster` is a filter, or anything with
    its `run(y, u, horizon).mean` and `reset()`. It sees every row in order, so a learner learns.
    """
    error = naive = count = 0
    for y, u, test in trajectories:
        mean = forecaster.run(y, u, HORIZON).mean
        forecaster.reset()
        rows = np.flatnonzero(test)
        rows = rows[(rows >= WARM_UP) & (rows + HORIZON < len(y))]
        future = y[rows[:, None] + 1 + np.arange(HORIZON)]
        error += np.sum((future - mean[rows]) ** 2, axis=(0, 1))
        naive += np.sum((future - y[rows, None]) ** 2, axis=(0, 1))
        count += len(rows) * HORIZON
    moves = naive > count * STILL**2
    return float(np.mean(error[moves] / naive[moves]))


def geometric_mean(ratios: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(ratios)))))
