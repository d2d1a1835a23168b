import numpy as np
import pytest
from river.datasets import WaterFlow

from streamplg.psim import PSIM
from tests.oracles import kalman
from tests.oracles.plants import random_plant, simulate
from tests.psim.plants import errors, lag, rms


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_the_other_channels_of_a_partly_missing_row_count():
    f = PSIM(2).filter()
    f.step([1.0, np.nan])
    assert f.forecast(1).mean[0, 0] == 1.0
    f.step([1.0, 5.0])
    assert f.forecast(3).mean.tolist() == [[1.0, 5.0]] * 3


def test_scattered_gaps_cost_little_more_than_they_cost_a_kalman_filter(rng):
    plant = random_plant(rng, 4, p=2)
    y, u = simulate(rng, plant, 10_000)
    seen = np.where(rng.random(y.shape) < 0.2, np.nan, y)
    mean, _ = kalman.forecasts(plant, seen, u)
    ours = errors(PSIM(2, 1).filter().run(seen, u), y)
    assert rms(ours[5000:]) < 1.06 * rms((y[1:] - mean[:-1, 0])[5000:])


def test_a_channel_that_dies_or_starts_late_leaves_the_other_alone(rng):
    u = rng.standard_normal(12_000)
    y = np.c_[lag(rng, u), 1e5 + lag(rng, u, pole=0.5)]
    seen = y.copy()
    seen[:1000, 1] = seen[4000:9000, 1] = np.nan
    ours = errors(PSIM(2, 1).filter().run(seen, u), y)
    assert rms(ours[500:, 0]) < 0.11
    assert rms(ours[3000:, 1]) < 0.12


def test_uncertainty_grows_during_an_outage(rng):
    y = np.cumsum(rng.standard_normal(5000))
    f = PSIM().filter()
    f.run(y)
    f.run(np.full(24, np.nan))
    assert f.forecast(1).std[0, 0] == pytest.approx(5.0, rel=0.3)


def test_a_spike_is_flagged_and_drags_nothing(rng):
    u = rng.standard_normal(2000)
    y = lag(rng, u)
    spiked = y.copy()
    spiked[1000] += 100.0
    clean, out = (PSIM(1, 1).filter().run(each, u, 10) for each in (y, spiked))
    assert out.score[1000] > 500
    assert np.abs(out.mean - clean.mean).max() < 0.1
    assert (out.std / clean.std)[1000:].max() < 1.2


def test_a_lasting_step_is_flagged_and_then_followed(rng):
    y = np.repeat([20.0, 30.0], [200, 400]) + 0.1 * rng.standard_normal(600)
    out = PSIM().filter().run(y, horizon=10)
    assert out.score[200] > 50
    assert np.abs(out.mean[203:, 0] - 30).max() < 3
    assert np.abs(out.mean[203:] - 30).max() < 5
    assert rms(out.mean[300:] - 30) < 0.2


def test_the_flicker_of_a_coarse_sensor_is_no_outlier(rng):
    y = np.full(20_000, 20.0)
    y[2:100:7] = y[5000::3000] = 20.5
    assert PSIM().filter().run(y).score[100:].max() < 6


@pytest.mark.parametrize("options", [{}, {"phi": 2}, {"learner": "ogd"}, {"learner": "adagrad"}])
@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_no_feed_makes_it_diverge(seed, robust, options):
    rng, ticks = np.random.default_rng(seed), np.arange(300.0)

    def column():
        shapes = [
            rng.standard_normal(300),
            np.clip(rng.standard_cauchy(300), -1e3, 1e3) / 1e3,
            np.zeros(300),
            np.full(300, np.nan),
            1.1 ** (ticks - 300),
            ticks / 300,
            (-1) ** ticks,
            np.sin(ticks / 5),
        ]
        sizes = 10.0 ** rng.choice([-200, -100, -5, 0, 0, 5, 99], 20)
        return np.concatenate([size * shapes[rng.integers(len(shapes))] for size in sizes])

    f = PSIM(2, 1, **options).filter(robust=robust)
    out = f.run(np.c_[column(), column()], column(), 25)
    assert np.isfinite([out.mean, out.std]).all()
    assert np.isfinite(out.score).all()
    assert (out.std > 0).all()
    assert np.isfinite(f.forecast(10_000).mean).all()
    learned = f.to_model().to_parameters().learned
    assert all(np.isfinite(block).all() for part in learned for block in part.values())


@pytest.mark.parametrize(("every", "limit"), [(2, 0.5), (5, 0.5), (15, 1.1), (40, 1.1)])
@pytest.mark.parametrize("others", [0, 1])
def test_a_slow_sensor_does_no_worse_than_holding_its_value(rng, every, limit, others):
    u = np.repeat(rng.standard_normal(1500), 20)
    y = lag(rng, u, noise=0.05, pole=0.95, gain=0.1)
    seen = rng.standard_normal((len(y), 1 + others))
    seen[:, 0] = np.where(np.arange(len(y)) % every, np.nan, y)
    ours = errors(PSIM(1 + others, 1).filter().run(seen, u), y)[:, 0]
    held = y[1:] - np.repeat(y[::every], every)[: len(y) - 1]
    assert rms(ours[2000:]) < limit * rms(held[2000:])


@pytest.mark.parametrize("spike", [100.0, 1e9])
@pytest.mark.parametrize("tick", [0, 3, 6, 12])
def test_a_spike_among_the_first_values_is_outgrown(rng, tick, spike):
    u = rng.standard_normal(2000)
    y = lag(rng, u)
    y[tick] = spike
    out = PSIM(1, 1).filter().run(y, u)
    assert rms(errors(out, y)[1000:]) < 0.12
    assert out.std[1000:].max() < 0.15


def test_a_real_feed_with_sudden_outages_stays_near_the_last_values_error():
    y = np.array([value for _, value in WaterFlow()])
    out = PSIM().filter().run(y, horizon=10)
    assert rms(errors(out, y, 10)) < 1.1 * rms(y[10:] - y[:-10])
