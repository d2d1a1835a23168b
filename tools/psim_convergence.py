"""How the online PSIM nears the best that can be done: python -m tools.psim_convergence

On random linear systems it compares one-step errors with the true Kalman filter's, and each
learner's loss with that of the best fixed weights in hindsight, on the features that it really saw.
"""

import numpy as np

import streamplg as sp
from tests.oracles import kalman, plants
from tests.psim.plants import average_regret
from tools.timing import print_table

SYSTEMS = 12
SETTINGS = {
    "default": {},
    "linear": {"features": "linear"},
    "linear, AdaGrad": {"features": "linear", "learner": "adagrad"},
    "linear, gradient descent": {"features": "linear", "learner": "ogd"},
}


def systems():
    for seed in range(SYSTEMS):
        rng = np.random.default_rng(100 + seed)
        plant = plants.random_plant(rng, 4)
        yield plant, *plants.simulate(rng, plant, 50_000)


def against_kalman():
    for name, options in SETTINGS.items():
        ratios = []
        for plant, y, u in systems():
            best = (y[1:] - kalman.forecasts(plant, y, u)[0][:-1, 0]) ** 2
            ours = (y[1:] - sp.PSIM(1, 1, **options).filter().run(y, u).mean[:-1, 0]) ** 2
            spans = slice(2000, 5000), slice(40_000, None)
            ratios.append([ours[span].sum() / best[span].sum() for span in spans])
        cells = zip(np.median(ratios, axis=0), np.max(ratios, axis=0), strict=True)
        yield name, *(f"{median:.4f}, {worst:.3f}" for median, worst in cells)


def regrets(ticks):
    for learner in ("leader", "adagrad", "ogd"):
        model = sp.PSIM(1, 1, features="linear", learner=learner)
        each = [average_regret(model, y, u, ticks) for _, y, u in systems()]
        yield learner, *(f"{value:.3f}" for value in np.median(each, axis=0))


if __name__ == "__main__":
    header = ["median, worst", "samples 2,000–5,000", "samples 40,000–50,000"]
    print_table(header, against_kalman())
    print()
    ticks = (500, 5000, 50_000)
    print_table(["average regret", *(f"{count:,} samples" for count in ticks)], regrets(ticks))
