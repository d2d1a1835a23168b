"""Compare `fit` with ARX and SIPPY's N4SID: forecasts on the measured records, then speed.

python -m tools.fit_accuracy DATA_FOLDER [--without-n4sid]
"""

import argparse
import time
import timeit
from collections.abc import Callable

import numpy as np

from streamplg.fitting import fit
from streamplg.records import Record
from tests.fitting.plants import excess, random_plant
from tools import records
from tools.peers.offline import ARX, N4SID, n4sid, tuned


def accuracy(folder: str, peers: list[type]) -> None:
    names = "".join(f"{peer.__name__:>10}" for peer in peers)
    print(f"{'record':24}{'order':>6}{'seconds':>8}{'fit':>10}{names}{'ratio':>7}")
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
        scores = "".join(f"{score:10.3g}" for score in (ours, *theirs))
        print(f"{name:24}{model.order:6}{seconds:8.1f}{scores}{ratios[-1]:7.2f}", flush=True)
    print(f"Over the better peer: {records.geometric_mean(ratios):.3f}, at worst {max(ratios):.2f}")


def milliseconds(job: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(job, timer=time.process_time, number=1, repeat=5))


def speed(order: int, p: int, l: int) -> None:
    plant = random_plant(order, p, l)
    log = plant.log(10_000)
    ours = milliseconds(lambda: fit(log, order))
    theirs = milliseconds(lambda: n4sid(log.y, log.u, order))
    error = excess(fit(log, order), plant, plant.log(10_000, seed=1))
    print(
        f"{order} states, {p} observations, {l} actions, 10,000 ticks: fit {ours:.1f} ms, "
        f"N4SID {theirs:.0f} ms ({theirs / ours:.1f}×); with no order given "
        f"{milliseconds(lambda: fit(log)):.0f} ms; one-step error {error:.4f} of the true filter's"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--without-n4sid", action="store_true", help="skip the slow peer")
    options = parser.parse_args()
    accuracy(options.folder, [ARX] if options.without_n4sid else [ARX, N4SID])
    if not options.without_n4sid:
        speed(4, 1, 1)
        speed(16, 4, 2)
