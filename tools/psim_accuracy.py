"""Score the default online PSIM beside recursive least squares on the twelve measured records.

    python -m tools.psim_accuracy DATA_FOLDER

Both start untrained. A score is a share of the squared error of repeating the last value.
"""

import argparse

import numpy as np

from streamplg.psim import PSIM
from tools import records
from tools.peers.online import RecursiveLeastSquares
from tools.timing import print_table

Z90 = 1.645  # half the width of a 90% interval, in standard deviations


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
