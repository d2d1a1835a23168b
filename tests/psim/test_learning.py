import numpy as np
import pytest

from streamplg.psim import PSIM
from tests.oracles import kalman
from tests.oracles.plants import random_plant, simulate
from tests.psim.plants import average_regret, errors, lag, rms


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_it_approaches_the_kalman_filter():
    early, late = [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        plant = random_plant(rng, 4, p=1 + seed % 2)
        y, u = simulate(rng, plant, 50_000)
        best = kalman.statsmodels_filter(plant, y, u).filter().forecasts_error.T[1:]
        ours = errors(PSIM(y.shape[1], 1).filter().run(y, u), y)
        early.append((rms(ours[2000:5000]) / rms(best[2000:5000])) ** 2)
        late.append((rms(ours[40_000:]) / rms(best[40_000:])) ** 2)
    assert np.median(early) < 1.03
    assert np.median(late) < 1.005
    assert max(late) < 1.01


@pytest.mark.parametrize("horizon", [1, 3, 10])
def test_means_and_stds_match_the_kalman_filter_past_the_horizon(rng, horizon):
    plant = random_plant(rng, 3, p=2, l=2, radius=0.8)
    y, u = simulate(rng, plant, 10_000)
    mean, std = kalman.forecasts(plant, y, u, 25)
    out = PSIM(2, 2, horizon).filter().run(y, u, 25)
    assert rms((out.mean - mean)[8000:] / std[8000:]) < 0.25
    ratio = (out.std / std)[8000:].mean(axis=0)
    assert ratio[:horizon] == pytest.approx(1, abs=0.1)
    assert ratio.min() > 0.9


def test_the_state_remembers_more_than_the_lags_do(rng):
    drift = np.cumsum(0.05 * rng.standard_normal(50_000))
    y = drift + rng.standard_normal(50_000)
    ours = errors(PSIM().filter().run(y), y)[30_000:]
    windows = np.lib.stride_tricks.sliding_window_view(y[30_000:], 10)
    _, residual, *_ = np.linalg.lstsq(windows[:, :-1], windows[:, -1])
    assert rms(ours) ** 2 < 0.97 * residual[0] / len(windows)


@pytest.mark.parametrize("feedback", [0.5, 2.0])
def test_feedback_with_dither_gives_the_plants_response(rng, feedback):
    y, u = np.zeros(20_001), np.zeros(20_000)
    for t, (noise, dither) in enumerate(rng.standard_normal((20_000, 2))):
        u[t] = -feedback * y[t] + 0.5 * dither
        y[t + 1] = 0.9 * y[t] + 0.5 * u[t] + 0.2 * noise
    f = PSIM(1, 1).filter()
    f.run(y[:-1], u)
    response = f.forecast(20, u=[1.0]).mean - f.forecast(20, u=[0.0]).mean
    assert response[:, 0] == pytest.approx(5 * (1 - 0.9 ** np.arange(20)), rel=0.1)


def test_a_forecast_depends_on_no_later_action_or_observation(rng):
    u = rng.standard_normal(600)
    y = lag(rng, u)
    base = PSIM(1, 1).filter().run(y, u, 25).mean
    for h in (0, 4, 9, 10, 17):
        later_y, later_u = y.copy(), u.copy()
        later_y[501:] += 1.0
        later_u[501 + h :] += 1.0
        changed = PSIM(1, 1).filter().run(later_y, later_u, 25).mean
        assert np.array_equal(changed[500, : h + 1], base[500, : h + 1])
        assert changed[500, h + 1] != base[500, h + 1]


@pytest.mark.parametrize(("shift", "scale"), [(101_325.0, 1.0), (0.0, 1e-6), (-3e40, 1e40)])
def test_units_do_not_matter(rng, shift, scale):
    y, u = simulate(rng, random_plant(rng, 3, p=2), 2000, missing=0.05)
    y[0] = 0.0
    base = PSIM(2, 1).filter().run(y, u, 12)
    shifts, scales = np.array([shift, 0.0]), np.array([scale, 1.0])
    out = PSIM(2, 1).filter().run(y * scales + shifts, u / scale + 7 / scale, 12)
    assert (out.mean - shifts) / scales == pytest.approx(base.mean, abs=1e-4)
    assert out.std[20:] / scales == pytest.approx(base.std[20:], rel=1e-4)


@pytest.mark.parametrize("features", ["mixed", "linear"])  # the second has no forgetful expert
def test_a_doubled_gain_is_relearned(rng, features):
    u = rng.standard_normal(102_500)
    y = lag(rng, u * np.where(np.arange(len(u)) < 100_000, 1, 2))
    f = PSIM(1, 1, features=features).filter()
    f.run(y[:101_500], u[:101_500])
    assert rms(errors(f.run(y[101_500:], u[101_500:], 10), y[101_500:], 10)) < 1.15 * 0.1


def test_the_states_feedback_is_stable_at_every_tick(rng):
    model, radii = PSIM(features="linear"), []
    (e,) = model.experts
    for _ in range(10):
        f = model.filter()
        for y_t in rng.standard_normal(150):
            f.run([y_t])
            weights = f.snapshot()[e.weights : e.noise].reshape(-1, e.outputs)
            radii.append(np.abs(np.linalg.eigvals(weights[1 : 1 + e.fed, : e.fed])).max())
    assert 0.5 < max(radii) < 1


def test_an_action_that_wakes_up(rng):
    u = np.r_[np.zeros(2000), np.tile(np.repeat([50.0, 0.0], 100), 5)]
    y = 20 + lag(rng, u, pole=0.95, gain=0.04)
    ours, naive = errors(PSIM(1, 1).filter().run(y, u, 10), y, 10), y[10:] - y[:-10]
    assert rms(ours[1990:2050]) < 1.25 * rms(naive[1990:2050])
    assert rms(ours[2500:]) < 0.05 * rms(naive[2500:])


@pytest.mark.parametrize(("moved", "still", "horizon"), [(0, 1_000_000, 2), (1000, 100_000, 10)])
def test_a_constant_feed_winds_nothing_up(rng, moved, still, horizon):
    u = np.r_[rng.standard_normal(moved), np.zeros(still), rng.standard_normal(3000)]
    y = 20 + lag(rng, u, noise=0.1 * (u != 0))
    ours = errors(PSIM(1, 1, horizon).filter().run(y, u), y)[-3000:]
    assert np.abs(ours).max() < 2 * np.ptp(y)
    assert rms(ours[300:]) < 0.12


def test_intervals_follow_the_noise(rng):
    u = rng.standard_normal(12_000)
    y = lag(rng, u, noise=np.repeat([0.1, 1.0, 0.3], 4000))
    out = PSIM(1, 1).filter().run(y, u, 10)
    for ahead in (1, 10):
        inside = np.abs(errors(out, y, ahead)) < 1.645 * out.std[:-ahead, ahead - 1]
        for start in (1000, 5000, 9000):
            assert 0.86 < inside[start : start + 2900].mean() < 0.94


def test_fifty_channels(rng):
    plant = random_plant(rng, 6, p=50)
    y, u = simulate(rng, plant, 1500)
    mean, _ = kalman.forecasts(plant, y, u)
    ours = errors(PSIM(50, 1, horizon=3).filter().run(y, u), y)
    assert rms(ours[1200:]) < 1.15 * rms((y[1:] - mean[:-1, 0])[1200:])


@pytest.mark.parametrize("features", ["mixed", "rff"])
def test_waves_learn_a_nonlinear_plant(rng, features):
    u = rng.uniform(-2, 2, 4000)
    y = lag(rng, u**2 + np.tanh(3 * u), noise=0.02)
    linear, ours = (
        PSIM(1, 1, features=each).filter().run(y, u, 5) for each in ("linear", features)
    )
    assert rms(errors(ours, y, 5)[3000:]) < 0.2 * rms(errors(linear, y, 5)[3000:])


@pytest.mark.parametrize("learner", ["ogd", "adagrad"])
@pytest.mark.parametrize("l", [0, 1])
def test_first_order_learners_approach_the_kalman_filter_in_any_units(rng, learner, l):
    plant = random_plant(rng, 3, l=l, radius=0.8)
    y, u = simulate(rng, plant, 30_000)
    best = kalman.statsmodels_filter(plant, y, u).filter().forecasts_error.T[20_001:]
    f = PSIM(1, l, features="linear", learner=learner).filter()
    ours = errors(f.run(1e-6 * y + 5, 1e4 * u), 1e-6 * y + 5)[20_000:] / 1e-6
    assert rms(ours) < 1.03 * rms(best)


def test_squares_give_deviations_that_follow_the_streams_state(rng):
    variance, y = np.ones(30_001), np.zeros(30_000)
    for t, draw in enumerate(rng.standard_normal(30_000)):  # a GARCH process
        y[t] = np.sqrt(variance[t]) * draw
        variance[t + 1] = 0.1 + 0.2 * y[t] ** 2 + 0.7 * variance[t]
    plain, ours = (
        PSIM(features="linear", phi=phi).filter().run(y).std[20_000:, 0, 0] for phi in (1, 2)
    )
    truth = np.sqrt(variance[20_001:])
    assert rms(np.log(ours / truth)) < 0.4 * rms(np.log(plain / truth))


@pytest.mark.parametrize("learner", ["leader", "ogd", "adagrad"])
def test_average_regret_falls_toward_zero(rng, learner):
    y, u = simulate(rng, random_plant(rng, 3, radius=0.8), 20_000)
    model = PSIM(1, 1, features="linear", learner=learner)
    early, middle, late = average_regret(model, y, u, (200, 2000, 20_000))
    assert early > 2 * middle > 4 * late > 0
