"""Compare `fit` with ARX and SIPPY's N4SID: forecasts on the measured records, then speed.

python -m tools.fit_accuracy DATA_FOLDER [--without-n4sid]
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np

from streamplg.fitting import fit
from streamplg.records import Record
from tests.fitting.plants import excess, random_plant
from tools import records
from tools.peers.offline import ARX, N4SID, n4sid, tuned
from tools.timing import best_times, duration, print_table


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


def speed(order: int, p: int, l: int) -> list[object]:
    plant = random_plant(order, p, l)
    log = plant.log(10_000)
    times = best_times(
        {
            "N4SID": lambda: n4sid(log.y, log.u, order),
            "given": lambda: fit(log, order),
            "chosen": lambda: fit(log),
        },
        rounds=3,
    )
    error = excess(fit(log, order), plant, plant.log(10_000, seed=1))
    return [f"{order}, {p}, {l}", *map(duration, times.values()), f"{error:.4f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--without-n4sid", action="store_true", help="skip the slow peer")
    options = parser.parse_args()
    peers = [ARX] if options.without_n4sid else [ARX, N4SID]
    if N4SID in peers:
        header = ["n, p, l", "N4SID", "fit, order given", "order chosen", "error / true filter's"]
        print_table(header, (speed(*size) for size in [(4, 1, 1), (16, 4, 2)]))
        print()
    header = ["record", "order", "time", "fit", *(peer.__name__ for peer in peers), "fit / best"]
    print_table(header, accuracy(options.folder, peers))
