"""Time the cPLG beside the fastest other Kalman filters: python -m tools.filter_speed [JOB…]"""

import sys

import numpy as np

import streamplg as sp
from tests.oracles import plants
from tools.peers import kalman as peers
from tools.timing import best_times, duration, print_table

SIZES = {"small": (4, 1, 1), "large": (16, 4, 2)}
STREAMS = 10_000


def step(rng, plant):
    y, u = plants.simulate(rng, plant, 20_000)
    model, samples = sp.CPLG.from_lds(**plant), list(zip(y, u, strict=True))
    f = model.filter()

    def ours():
        f.reset()
        for y_t, u_t in samples:
            f.step(y_t, u_t)
        return f.forecast(1).mean[0]

    jobs = {"streamplg": ours, "OpenCV": peers.opencv(plant, y, u)}
    if model.order <= 8:
        jobs["fast-kalman"] = peers.fast_kalman(plant, y, u)
    return len(y), jobs


def series(rng, plant, missing=0.0):
    y, u = plants.simulate(rng, plant, 100_000, missing)
    model = sp.CPLG.from_lds(**plant)
    jobs = {
        "streamplg": lambda: model.filter().run(y, u).mean[-1, 0],
        "statsmodels": peers.statsmodels(plant, y, u, univariate=False),
        "statsmodels, univariate": peers.statsmodels(plant, y, u, univariate=True),
    }
    if not missing:
        jobs["dynamax"] = peers.dynamax(plant, y[:, None], u[:, None])
    return len(y), jobs


def smooth(rng, plant, missing=0.0, fill=False):
    y, u = plants.simulate(rng, plant, 50_000, missing)
    y[0] = np.nan  # the tick on which the answers are compared
    model, record = sp.CPLG.from_lds(**plant), sp.Record(y, u)
    H = plant["H"]
    whole, each = (peers.statsmodels_smoother(plant, y, u, way, not fill) for way in (False, True))
    return len(y), {
        "streamplg": lambda: (
            model.fill(record).y[0] if fill else model.smooth(record).observation[0]
        ),
        "statsmodels": lambda: H @ whole(),
        "statsmodels, univariate": lambda: H @ each(),
    }


def bank(rng, plant, separate=False):
    """Each tick is a step and a one-step forecast of every stream."""
    ticks = 20  # dynamax, which takes them all at once, slows down with more
    y = rng.standard_normal((ticks, STREAMS, len(plant["H"])))
    u = rng.standard_normal((ticks, STREAMS, plant["B"].shape[1])) * (not separate)
    streams = sp.CPLG.from_lds(**plant).bank(STREAMS)

    def run(y):
        streams.reset()
        for y_t, u_t in zip(y, u, strict=True):
            streams.step(y_t, u_t)
            out = streams.forecast(1)
        return out.mean[:, 0]

    if not separate:
        return ticks * STREAMS, {"streamplg": lambda: run(y), "dynamax": peers.dynamax(plant, y, u)}
    # Only gaps give our streams covariances of their own: here every stream misses its first tick
    # and a tenth of the others. The peers cannot take those gaps, and gain nothing from them.
    gappy = np.where(rng.random((ticks, STREAMS, 1)) < 0.1, np.nan, y)
    gappy[0] = np.nan
    gappy[:, 0] = y[:, 0]  # the stream on which the answers are compared
    dynamax, simdkalman = peers.dynamax(plant, y, u, separate=True), peers.simd_kalman(plant, y)
    return ticks * STREAMS, {
        "streamplg": lambda: run(gappy)[0],
        "dynamax": lambda: dynamax()[0],
        "simdkalman": lambda: simdkalman()[0],
    }


JOBS = {
    "step": step,
    "series": series,
    "series, 5% missing": lambda rng, plant: series(rng, plant, 0.05),
    "smooth": smooth,
    "smooth, 5% missing": lambda rng, plant: smooth(rng, plant, 0.05),
    "fill, 5% missing": lambda rng, plant: smooth(rng, plant, 0.05, fill=True),
    "bank, shared covariance": bank,
    "bank, separate covariances": lambda rng, plant: bank(rng, plant, separate=True),
}


def rows(wanted):
    for name, prepare in JOBS.items():
        if wanted and not any(word in name for word in wanted):
            continue
        for size, shape in SIZES.items():
            rng = np.random.default_rng(0)
            samples, jobs = prepare(rng, plants.random_plant(rng, *shape))
            ours = jobs["streamplg"]()
            for peer, job in jobs.items():
                np.testing.assert_allclose(np.ravel(job()), np.ravel(ours), atol=1e-6, err_msg=peer)
            times = best_times(jobs)
            own = times.pop("streamplg") / samples
            peer = min(times, key=times.get)
            best = times[peer] / samples
            yield name, size, duration(own), f"{peer}, {duration(best)}", f"{best / own:.1f}×"


if __name__ == "__main__":
    print_table(["job", "size", "streamplg", "fastest peer", "speed-up"], rows(sys.argv[1:]))
