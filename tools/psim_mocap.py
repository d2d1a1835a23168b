"""Score linear and random-feature PSIMs beside a small recurrent network, on walking motion.

    python -m tools.psim_mocap DATA_FOLDER

All are trained on the same walks and then frozen. A score is a share of the squared error of
repeating the last value, over 10-step forecasts of the other walks.
"""

import argparse
import sys
import time
from collections.abc import Iterator

import numpy as np

import streamplg as sp
from tools import records
from tools.peers import rnn
from tools.peers.offline import ARX, tuned
from tools.timing import duration, print_table

SEEDS = 3  # of the network, with its chosen settings


def rows(runs: list[records.Trajectory]) -> Iterator[tuple[str, str, str]]:
    training = records.training(runs)
    walks = [sp.Record(run.y) for run in training]
    for features in ("linear", "rff"):
        start = time.process_time()
        model = sp.fit_psim(walks, horizon=records.HORIZON, features=features)
        spent = duration(time.process_time() - start)
        yield f"PSIM, {features}", f"{records.score(model.filter(learn=False), runs):.3f}", spent

    start = time.process_time()
    arx = tuned(ARX, training)
    spent = duration(time.process_time() - start)
    yield f"AR({arx.size})", f"{records.score(arx, runs):.3f}", spent

    start, trials, scores = time.process_time(), {}, []
    for settings in rnn.GRID:
        trials[settings] = loss, updates = rnn.validated(training, settings)
        print(f"{settings}: {loss:.3f} on validation, after {updates} updates", file=sys.stderr)
    best = min(trials, key=trials.get)
    for seed in range(SEEDS):
        network = rnn.RNN(training, best, seed)
        network.train(trials[best][1])
        scores.append(records.score(network, runs))
    result = f"{np.median(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})"
    yield f"GRU, {best.units} units", result, duration(time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="the folder that holds the records")
    runs = records.load(parser.parse_args().folder, "mocap35_walk")
    print_table(("model", "score", "CPU time to train, with validation"), rows(runs))


if __name__ == "__main__":
    main()
