"""Time the online PSIM beside river's SNARIMAX: python -m tools.psim_speed"""

import resource
import time

import numpy as np

import streamplg as sp
from tests.oracles import plants
from tools.peers.online import snarimax_job
from tools.timing import best_times, duration, print_table

SETTINGS = {"linear": {"features": "linear"}, "default": {}}


def job(f, y, u):
    def run():
        for y_t, u_t in zip(y, u, strict=True):
            f.step(y_t, u_t)
            f.forecast(10)

    return run


def beside_snarimax(y, u):
    filters = {name: sp.PSIM(1, 1, **options).filter() for name, options in SETTINGS.items()}
    jobs = {name: job(f, y[:, 0].tolist(), u[:, 0].tolist()) for name, f in filters.items()}
    times = best_times(jobs | {"SNARIMAX": snarimax_job(y / y.std(), u)})
    for name, seconds in times.items():
        size = f"{filters[name].snapshot().nbytes / 1000:.0f} kB" if name in filters else ""
        yield name, duration(seconds / len(y)), f"{times['SNARIMAX'] / seconds:.1f}×", size


def over_ten_million_ticks(rng, model):
    for name, options in SETTINGS.items():
        f, marks = sp.PSIM(1, 1, **options).filter(), []
        for _ in range(100):
            record = model.simulate(rng.standard_normal(100_000), rng)
            start = time.process_time()
            f.run(record.y, record.u)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            marks.append(((time.process_time() - start) / len(record), peak))
        first, last = np.median(marks[:10], axis=0), np.median(marks[-10:], axis=0)
        yield name, duration(first[0]), duration(last[0]), f"{last[1] - first[1]:.0f} MB"


def fifty_channels(rng):
    y, u = plants.simulate(rng, plants.random_plant(rng, 8, 50, 1), 1000)
    for name, options in SETTINGS.items():
        f = sp.PSIM(50, 1, **options).filter()
        seconds = best_times({name: job(f, y, u)}, rounds=3)[name]
        yield name, duration(seconds / len(y)), f"{f.snapshot().nbytes / 1e6:.1f} MB"


def main():
    rng = np.random.default_rng(0)
    plant = plants.random_plant(rng, 4)
    rows = beside_snarimax(*plants.simulate(rng, plant, 10_000))
    print_table(["step and forecast(10)", "time", "speed-up", "state"], rows)
    print()
    print_table(["50 observations", "step and forecast(10)", "state"], fifty_channels(rng))
    print()
    header = ["a tick of `run`", "first million", "tenth million", "growth of peak memory"]
    print_table(header, over_ten_million_ticks(rng, sp.CPLG.from_lds(**plant)))


if __name__ == "__main__":
    main()
