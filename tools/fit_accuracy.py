"""Compare `fit` with ARX and SIPPY's N4SID on the measured records, or with simulated truth.

python -m tools.fit_accuracy [DATA_FOLDER] [--without-n4sid]
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np

from streamplg.fitting import fit
from streamplg.records import Record
from tests.fitting.plants import Plant, excess, heater, heater_figures, random_plant, with_gaps
from tools import records
from tools.peers.offline import ARX, N4SID, tuned
from tools.timing import duration, print_table


def accuracy(folder: str, peers: list[type]) -> Iterator[list[object]]:
    ratios = []
    for name in records.NAMES:
        runs = records.load(folder, name)
        training = records.training(runs)
        start = time.process_time()
        model = fit([Record(y, u) for y, u, _ in training])
        seconds = time.process_time() - start
        ours = records.score(model.filter(), runs)
        theirs = [records.score(tuned(peer, training), runs) for peer in peers]
        ratios.append(ours / np.nanmin(theirs))
        scores = (f"{score:.3g}" for score in (ours, *theirs))
        yield [name, model.order, duration(seconds), *scores, f"{ratios[-1]:.2f}"]
    yield ["geometric mean", *[""] * (3 + len(peers)), f"{records.geometric_mean(ratios):.2f}"]


def simulated() -> Iterator[list[object]]:
    """One-step RMS error on a fresh log over the true filter's, for orders 1 to 8."""
    for kind in ("open loop", "feedback", "10% missing", "fast-sampled"):
        ratios, flagged = [], 0
        for n in range(1, 9):
            plant, options = random_plant(n, seed=100 + n), {}
            if kind == "feedback":
                options = {"gain": strong_gain(plant)}
            if kind == "fast-sampled":
                plant = plant.sampled_faster(20)
            log = plant.log(10_000, **options)
            model = fit(with_gaps(log, 0.1) if kind == "10% missing" else log)
            ratios.append(excess(model, plant, plant.log(10_000, seed=1, **options)))
            flagged += bool(model.unknown_effects)
        yield [kind, f"{np.median(ratios):.4f}", f"{max(ratios):.4f}", flagged]


def strong_gain(plant: Plant) -> float:
    """Return half the feedback gain at which the loop turns unstable."""
    gains = np.geomspace(1e-3, 10, 200)
    radii = [np.abs(np.linalg.eigvals(plant.A - g * plant.B @ plant.H)).max() for g in gains]
    return gains[np.argmax(np.append(radii[:-1], 1) >= 1)] / 2


def step_tests() -> Iterator[list[object]]:
    """The worst errors over 10 tests of a heater: 0.8 °C/%, 120 s, and 45 s of dead time."""
    for noise in (0.2, 1.0):
        logs = (heater(50.0 * (np.arange(900) >= 60), noise, seed) for seed in range(10))
        errors = np.abs(np.array([heater_figures(fit(log)) for log in logs]) / [0.8, 120, 45] - 1)
        yield [f"{noise} °C", *(f"{error:.1%}" for error in errors.max(axis=0))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="the measured records; without it, simulations")
    parser.add_argument("--without-n4sid", action="store_true", help="skip the slow peer")
    options = parser.parse_args()
    if options.folder:
        peers = [ARX] if options.without_n4sid else [ARX, N4SID]
        header = ["record", "order", "time", "fit", *(peer.__name__ for peer in peers)]
        print_table([*header, "fit / best"], accuracy(options.folder, peers))
    else:
        print_table(["log", "median", "worst", "with unknown effects"], simulated())
        print()
        print_table(["noise", "gain", "time constant", "dead time"], step_tests())
