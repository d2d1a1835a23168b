"""Score the PSIM beside its peers on the twelve measured records.

    python -m tools.psim_accuracy online|offline DATA_FOLDER

A score is a share of the squared error of repeating the last value. Online, all start untrained.
Offline, all are fitted on the training rows and then frozen.
"""

import argparse
import time

import numpy as np

import streamplg as sp
from tools import records
from tools.peers import offline, online
from tools.timing import duration, print_table

Z90 = 1.645  # half the width of a 90% interval, in standard deviations


def coverage(stream: sp.Filter, trajectories: list[records.Trajectory]) -> str:
    """Return the share of scored values, in channels that move, inside their 90% intervals."""
    inside = []
    moves = np.ptp(np.vstack([run.y for run in trajectories]), axis=0) > records.STILL
    for y, u, test in trajectories:
        out = stream.run(y, u, records.HORIZON)
        stream.reset()
        rows = np.flatnonzero(test)
        rows = rows[(rows >= records.WARM_UP) & (rows + records.HORIZON < len(y))]
        future = y[rows[:, None] + 1 + np.arange(records.HORIZON)]
        inside.append(np.abs(future - out.mean[rows]) <= Z90 * out.std[rows])
    return f"{np.concatenate(inside)[..., moves].mean():.0%}"


def score_online(runs):
    model = sp.PSIM(runs[0].y.shape[1], runs[0].u.shape[1], records.HORIZON)
    scores = {
        "PSIM": records.score(model.filter(), runs),
        "RLS": records.score(online.RecursiveLeastSquares(records.training(runs)), runs),
        "SNARIMAX": online.snarimax_score(runs),
    }
    return scores, scores["RLS"], {"in 90% intervals": coverage(model.filter(), runs)}


def score_offline(runs):
    training, start = records.training(runs), time.process_time()
    model = sp.fit_psim([sp.Record(run.y, run.u) for run in training])
    notes = {"time": duration(time.process_time() - start)}
    scores = {"PSIM": records.score(model.filter(learn=False), runs)}
    for peer in (offline.ARX, offline.N4SID):
        scores[peer.__name__] = records.score(offline.tuned(peer, training), runs)
    notes["in 90% intervals"] = coverage(model.filter(learn=False), runs)
    return scores, min(scores["ARX"], scores["N4SID"]), notes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", choices=["online", "offline"])
    parser.add_argument("folder", help="the folder that holds the records")
    options, rows, ratios = parser.parse_args(), [], []
    for name in records.NAMES:
        run = score_online if options.mode == "online" else score_offline
        scores, peer, notes = run(records.load(options.folder, name))
        ratios.append(scores["PSIM"] / peer)
        cells = [f"{score:.3g}" if score < 1e3 else "diverged" for score in scores.values()]
        rows.append([name, *cells, f"{ratios[-1]:.3f}", *notes.values()])
    print_table(["record", *scores, "ratio", *notes], rows)
    print(f"\nGeometric mean of the ratios: {records.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
