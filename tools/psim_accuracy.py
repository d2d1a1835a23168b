"""Score the default online PSIM beside recursive least squares on the twelve measured records.

    python -m tools.psim_accuracy DATA_FOLDER

Both start untrained. A score is a share of the squared error of repeating the last value.
"""

import argparse

import numpy as np

from streamplg.psim import PSIM
from tools import records
from tools.timing import print_table

Z90 = 1.645  # half the width of a 90% interval, in standard deviations


class RecursiveLeastSquares:
    """A one-step autoregression with actions, rolled forward, on data standardised beforehand."""

    def __init__(self, training: list[records.Trajectory], lags: int = 6) -> None:
        samples = np.vstack([np.hstack([run.y, run.u]) for run in training])
        spread = samples.std(axis=0)
        self.centre, self.scale = samples.mean(axis=0), np.where(spread > records.STILL, spread, 1)
        self.lags = lags
        features = lags * samples.shape[1] + 1
        self.weights = np.zeros((features, training[0].y.shape[1]))
        self.covariance = 100.0 * np.eye(features)

    def run(self, y: np.ndarray, u: np.ndarray, horizon: int) -> "RecursiveLeastSquares":
        """Learn from one whole trajectory, and leave its forecasts in `mean`."""
        (ticks, p), lags = y.shape, self.lags
        z = (np.hstack([y, u]) - self.centre) / self.scale
        z = np.pad(z, ((lags - 1, horizon), (0, 0)), mode="edge")
        weights = np.empty((ticks, *self.weights.shape))
        for t in range(ticks):
            if t >= lags:
                x = np.append(z[t - 1 : t - 1 + lags], 1.0)
                direction = self.covariance @ x
                total = 1.0 + x @ direction
                self.weights += np.outer(direction / total, z[t - 1 + lags, :p] - x @ self.weights)
                self.covariance -= np.outer(direction, direction) / total
            weights[t] = self.weights
        windows = z[np.arange(ticks)[:, None] + np.arange(lags + horizon)]
        for h in range(horizon):
            x = windows[:, h : h + lags].reshape(ticks, -1)
            windows[:, lags + h, :p] = np.einsum("tf,tfp->tp", x, weights[:, :-1]) + weights[:, -1]
        self.mean = windows[:, lags:, :p] * self.scale[:p] + self.centre[:p]
        return self

    def reset(self) -> None:
        """Each `run` already begins a new trajectory."""


def coverage(model: PSIM, trajectories: list[records.Trajectory]) -> float:
    """Return the share of scored values, in channels that move, inside their 90% intervals."""
    stream, inside = model.filter(), []
    moves = np.ptp(np.vstack([run.y for run in trajectories]), axis=0) > records.STILL
    for y, u, test in trajectories:
        out = stream.run(y, u, records.HORIZON)
        stream.reset()
        rows = np.flatnonzero(test)
        rows = rows[(rows >= records.WARM_UP) & (rows + records.HORIZON < len(y))]
        future = y[rows[:, None] + 1 + np.arange(records.HORIZON)]
        inside.append(np.abs(future - out.mean[rows]) <= Z90 * out.std[rows])
    return float(np.concatenate(inside)[..., moves].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="the folder that holds the records")
    folder, ratios = parser.parse_args().folder, []

    def row(name: str) -> list[str]:
        runs = records.load(folder, name)
        model = PSIM(runs[0].y.shape[1], runs[0].u.shape[1], records.HORIZON)
        ours = records.score(model.filter(), runs)
        theirs = records.score(RecursiveLeastSquares(records.training(runs)), runs)
        ratios.append(ours / theirs)
        scores = f"{ours:.3g}", f"{theirs:.3g}", "1", f"{ours / theirs:.2f}"
        return [name, *scores, f"{coverage(model, runs):.0%}"]

    header = "record", "PSIM", "RLS", "last value", "PSIM / RLS", "inside 90% intervals"
    print_table(header, map(row, records.NAMES))
    print(f"\nGeometric mean of PSIM / RLS: {records.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
