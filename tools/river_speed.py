"""Time the river adapters beside SNARIMAX, and score river's regressors as a PSIM's learner.

    python -m tools.river_speed [DATA_FOLDER]

The timed streams have one observation and one action. Scores need the folder of records.
"""

import argparse
from collections.abc import Callable

import numpy as np
from river import linear_model, optim

import streamplg as sp
from tools import records
from tools.peers.online import snarimax_job, snarimax_score
from tools.records import HORIZON
from tools.timing import best_times, duration, print_table

TICKS = 1000
RECORDS = ("hair_dryer", "robot_arm", "gas_furnace", "winding", "cascaded_tanks")
REGRESSORS = {
    "SGD": linear_model.LinearRegression(),
    "AdaGrad": linear_model.LinearRegression(optim.AdaGrad()),
    "Bayesian": linear_model.BayesianLinearRegression(),
}


def jobs(model: sp.Model, record: sp.Record) -> dict[str, Callable[[], None]]:
    samples = list(zip(record.y[:, 0].tolist(), record.u[:, 0].tolist(), strict=True))
    dicts = [(y, {"y1": y, "u1": u}, [{"u1": u}] * HORIZON) for y, u in samples]
    f, forecaster, detector = model.filter(), sp.RiverForecaster(model), sp.RiverDetector(model)

    def bare() -> None:
        for y, u in samples:
            f.step(y, u)
            f.forecast(HORIZON)

    def held() -> None:
        for y, x, _ in dicts:
            forecaster.learn_one(y, x)
            forecaster.forecast(HORIZON)

    def planned() -> None:
        for y, x, xs in dicts:
            forecaster.learn_one(y, x)
            forecaster.forecast(HORIZON, xs)

    def scored() -> None:
        for _, x, _ in dicts:
            detector.score_one(x)
            detector.learn_one(x)

    return {"filter": bare, "forecaster": held, "forecaster with xs": planned, "detector": scored}


def speed() -> None:
    cplg = sp.CPLG.from_lds(np.diag([0.9, 0.7, 0.5, -0.4]), [1] * 4, [1] * 4, np.eye(4), 1.0)
    record = cplg.simulate(np.random.default_rng(0).standard_normal(TICKS), seed=0)
    models = {
        "cPLG, 4 states": cplg,
        "PSIM": sp.PSIM(1, 1),
        "RiverPSIM, SGD": sp.RiverPSIM(REGRESSORS["SGD"], 1, 1),
    }
    rows = []
    for name, model in models.items():
        peer = snarimax_job(record.y / record.y.std(), record.u)
        times = best_times(jobs(model, record) | {"SNARIMAX": peer})
        rows.append([name, *(duration(each / TICKS) for each in times.values())])
    print_table(["model", *times], rows)


def accuracy(folder: str) -> None:
    def row(name: str) -> list[str]:
        runs = records.load(folder, name)
        sizes = runs[0].y.shape[1], runs[0].u.shape[1]
        models = [sp.RiverPSIM(regressor, *sizes) for regressor in REGRESSORS.values()]
        scores = [records.score(model.filter(), runs) for model in models]
        return [name, *(f"{each:.3g}" for each in (*scores, snarimax_score(runs)))]

    print_table(["record", *REGRESSORS, "SNARIMAX"], map(row, RECORDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="the folder that holds the records")
    folder = parser.parse_args().folder
    speed()
    if folder:
        print()
        accuracy(folder)


if __name__ == "__main__":
    main()
