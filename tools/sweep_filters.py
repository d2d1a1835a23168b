"""Time filters, adapters and controllers on inputs that nothing was tuned to.

    python -m tools.sweep_filters [cplg] [psim] [control] [forms] [growth]

Times are process CPU time, the best of three in turns. Compiling is left out.
"""

import argparse
import gc
from functools import cache, partial

import numpy as np
from numba.core.dispatcher import Dispatcher

import streamplg as sp
from tests.oracles import plants
from tools.peers import online
from tools.timing import best_times, duration, print_table

SHAPES = [(3, 1, 1), (7, 2, 3), (40, 1, 1), (7, 20, 2), (40, 20, 2)]  # states, p and l
MISSING, HORIZON, STREAMS = 0.3, 200, 777


@cache
def case(shape, ticks, missing=0.0):
    """Return a plant, its model, y and u."""
    rng = np.random.default_rng(shape)
    plant = plants.random_plant(rng, *shape)
    model = sp.CPLG.from_lds(**plant)
    record = model.simulate(rng.standard_normal((ticks, shape[2])), rng)
    record.y[rng.random(record.y.shape) < missing] = np.nan
    return plant, model, record.y, record.u


def seconds(jobs):
    return best_times(jobs, rounds=3)


def label(shape):
    return "{} states, {} × {}".format(*shape)


def beside_peers(count, ours, peers):
    """Check that all give one answer. Return our time, and its speed-up on the fastest peer."""
    answer = np.ravel(ours())
    for name, job in peers.items():
        np.testing.assert_allclose(np.ravel(job()), answer, atol=1e-5, err_msg=name)
    times = seconds({"ours": ours} | peers)
    own = times.pop("ours")
    return f"{duration(own / count)}, {min(times.values()) / own:.1f}×"


def stepping(stepper, samples):
    def job():
        stepper.reset()
        for y, u in samples:
            stepper.step(y, u)
        return stepper.forecast(1).mean

    return job


def cplg_jobs(shape):
    """Yield each job's name, its samples, ours, and the peers'."""
    from tools.peers import kalman as peers

    def both_ways(peer, *arguments, **options):
        return {way: peer(*arguments, univariate=way, **options) for way in (False, True)}

    ticks = 60_000 // sum(shape[:2])
    plant, model, y, u = case(shape, ticks)
    gappy, H = case(shape, ticks, MISSING)[2].copy(), plant["H"]
    gappy[0] = np.nan  # the tick on which smoothers are compared
    steppers = {"OpenCV": peers.opencv(plant, y[:1000], u[:1000])}
    if shape[0] <= 8 and shape[1:] == (1, 1):
        steppers["fast-kalman"] = peers.fast_kalman(plant, y[:1000], u[:1000])
    yield "step", 1000, stepping(model.filter(), list(zip(y, u, strict=True))[:1000]), steppers

    # A peer forecasts by filtering a gap.
    f, gap = model.filter(), np.full_like(y[: HORIZON - 1], np.nan)
    ahead = both_ways(peers.statsmodels, plant, gap, u[: HORIZON - 1])
    yield f"forecast({HORIZON})", 1, lambda: f.forecast(HORIZON, u).mean[-1], ahead

    for note, values in {"": y, f", {MISSING:.0%} missing": gappy}.items():
        yield (
            "run" + note,
            ticks,
            lambda values=values: model.filter().run(values, u).mean[-1],
            both_ways(peers.statsmodels, plant, values, u),
        )
    record = sp.Record(gappy, u)
    for name, ours in {
        "smooth": lambda: model.smooth(record).observation[0],
        "fill": lambda: model.fill(record).y[0],
    }.items():
        smoothers = both_ways(
            peers.statsmodels_smoother, plant, gappy, u, covariances=name == "smooth"
        )
        first = {way: lambda job=job: H @ job() for way, job in smoothers.items()}
        yield f"{name}, {MISSING:.0%} missing", ticks, ours, first

    rng, bank = np.random.default_rng(0), model.bank(STREAMS)
    ys, us = (rng.standard_normal((16, STREAMS, width)) for width in shape[1:])
    ours = stepping(bank, list(zip(ys, us, strict=True)))
    yield "bank", len(ys) * STREAMS, ours, {"dynamax": peers.dynamax(plant, ys, us)}


def cplg():
    columns = [{name: beside_peers(*job) for name, *job in cplg_jobs(shape)} for shape in SHAPES]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table(["time, speed-up", *map(label, SHAPES)], rows)


def psim_row(p, l, horizon, missing):
    ticks = 600 // min(p, 3)
    _, _, y, u = case((7, p, l), ticks, missing)
    model = sp.PSIM(p, l, horizon)
    names = model.signals.observations + model.signals.actions
    xs = [dict(zip(names, row, strict=True)) for row in np.hstack([y, u]).tolist()]
    f, forecaster, detector = model.filter(), sp.RiverForecaster(model), sp.RiverDetector(model)

    def stepped():
        for y_t, u_t in zip(y, u, strict=True):
            f.step(y_t, u_t)
            f.forecast(horizon)

    def forecast():
        for x in xs:
            forecaster.learn_one(x, x)
            forecaster.forecast(horizon, [x] * horizon)

    def score():
        for x in xs:
            detector.score_one(x)
            detector.learn_one(x)

    jobs = {"run": partial(model.filter().run, y, u, horizon), "step": stepped}
    jobs |= {"forecaster": forecast, "detector": score}
    # SNARIMAX takes one channel and no gaps, so a tick of p channels costs it p of these.
    _, _, whole, actions = case((7, 1, 1), 100)
    times = seconds(jobs | {"peer": online.snarimax_job(whole / whole.std(), actions, horizon)})
    peer = times.pop("peer") * p / len(whole)
    cells = [duration(each / ticks) for each in times.values()]
    speed_up = f"{peer * ticks / times['forecaster']:.1f}×"
    return f"{p} × {l}", horizon, f"{missing:.0%}", *cells, duration(peer), speed_up


def psim():
    header = ["PSIM", "horizon", "missing", "run", "step and forecast", "forecaster", "detector"]
    cases = [(1, 1, 7, 0), (1, 1, 7, MISSING), (1, 1, HORIZON, 0), (3, 2, 7, MISSING)]
    cases += [(20, 2, 7, MISSING), (20, 2, HORIZON, 0)]
    rows = (psim_row(*each) for each in cases)
    print_table([*header, "SNARIMAX", "forecaster's speed-up"], rows)


def control_row(shape):
    _, model, y, u = case(shape, 1000)
    setpoint = np.where(np.arange(shape[1]) < shape[2], 0.1, np.nan)
    design = partial(sp.PLQG, model, setpoint, (-100.0, 100.0))
    controller, samples = design(), list(zip(y, u, strict=True))
    times = seconds(
        {
            "step": stepping(controller, samples),
            "filter": stepping(model.filter(robust=True), samples),
            "forecast": partial(controller.forecast, HORIZON),
            "export": partial(sp.export_c, controller, precision="double"),
        }
    )
    return (
        label(shape),
        duration(best_times({"design": design}, rounds=1)["design"]),
        duration(times["step"] / len(y)),
        f"{times['step'] / times['filter']:.1f}",
        duration(times["forecast"]),
        duration(times["export"]),
    )


def control():
    header = ["PLQG", "design", "step", "in filter steps", f"forecast({HORIZON})", "export_c"]
    print_table(header, map(control_row, [*SHAPES, (7, 4, 4)]))


def read_only(values):
    return np.frombuffer(values.tobytes()).reshape(values.shape)


FORMS = {
    "float64": np.array,
    "list": lambda values: values.tolist(),
    "list of ints": lambda values: values.astype(int).tolist(),
    "int64": lambda values: values.astype(int),
    "float32": lambda values: values.astype(np.float32),
    "strided": lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
    "read-only": read_only,
}


def compiled_versions():
    return sum(len(each.signatures) for each in gc.get_objects() if type(each) is Dispatcher)


def form_jobs(form):
    """Return jobs of 2,000 samples each."""
    _, model, y, u = case((7, 2, 3), 2000)
    _, scalar, level, action = case((3, 1, 1), 2000)
    y, u, level, action = (form(values.round()) for values in (y, u, level[:, 0], action[:, 0]))
    f, plan = model.filter(), u[:10]
    return {
        "step, numbers": stepping(scalar.filter(), list(zip(level, action, strict=True))),
        "step, rows": stepping(model.filter(), list(zip(y, u, strict=True))),
        "forecast(10, plan)": lambda: [f.forecast(10, plan) for _ in y],
        "run": partial(f.run, y, u),
        "bank": partial(model.bank(len(y)).step, y, u),
        "smooth": lambda: model.smooth(sp.Record(y, u)),
        "PSIM's run": partial(sp.PSIM(2, 3, features="linear").filter().run, y, u),
    }


def forms():
    first = form_jobs(np.array)
    seconds(first)

    def row(name):
        before, times = compiled_versions(), seconds(form_jobs(FORMS[name]))
        cells = (duration(each / 2000) for each in times.values())
        return name, *cells, compiled_versions() - before

    print_table(["input", *first, "new compilations"], map(row, FORMS))


def growth_jobs(scale):
    _, model, y, u = case((7, 2, 3), 5000 * scale, MISSING)
    _, large, ys, us = case((4 * scale, 1, 1), 2000, MISSING)
    _, wide, yw, uw = case((7, 2 * scale, 1), 500, MISSING)
    record, f, bank = sp.Record(y, u), model.filter(), model.bank(len(y))
    learner, few = sp.PSIM(2, 3).filter(), 300 * scale
    return {
        ("run", "ticks", 10): partial(f.run, y, u),
        ("run", "horizon", 10): partial(f.run, y[:500], u[:500], 20 * scale),
        ("run", "states", 1000): partial(large.filter().run, ys, us),
        ("run", "channels", 1000): partial(wide.filter().run, yw, uw),
        ("forecast", "horizon", 10): partial(f.forecast, 2000 * scale),
        ("track", "ticks", 10): partial(f.track, y, u),
        ("smooth", "ticks", 10): partial(model.smooth, record),
        ("bank", "streams", 10): partial(bank.step, y, u),
        ("PSIM's run", "ticks", 10): partial(learner.run, y[:few], u[:few]),
        ("PSIM's run", "channels", 100): partial(sp.PSIM(2 * scale, 1).filter().run, yw, uw),
        ("PSIM's forecast", "horizon", 10): partial(learner.forecast, 200 * scale),
    }


def growth():
    small, large = growth_jobs(1), growth_jobs(10)

    def row(key):
        before, after = seconds({"small": small[key], "large": large[key]}).values()
        return *key[:2], duration(before), duration(after), f"{after / before:.1f}×", f"{key[2]}×"

    header = [f"{MISSING:.0%} missing", "ten times the", "before", "after", "growth", "in theory"]
    print_table(header, map(row, small))


def main():
    tables = {table.__name__: table for table in (cplg, psim, control, forms, growth)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(tables)}")
    for name in parser.parse_args().tables or tables:
        tables[name]()
        print()


if __name__ == "__main__":
    main()
