"""A PSIM that learns with river regressors."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import dummy, linear_model, optim, preprocessing, stats, tree

import streamplg as sp
from streamplg.errors import DataError, ModelError
from streamplg.fitting import replay
from tests.models import data, plant
from tests.oracles import kalman


def psim(p=1, l=1, horizon=3, regressor=None):
    return sp.RiverPSIM(regressor or linear_model.BayesianLinearRegression(), p, l, horizon)


@pytest.fixture(scope="module")
def trained():
    f = psim(2, 1).filter()
    f.run(*data(400))
    return f


@pytest.fixture
def f(trained):
    return copy.deepcopy(trained)


def test_means_and_stds_near_the_kalman_filters_also_past_the_horizon():
    y, u = data(1500, 1, 1, missing=0)
    out = psim().filter().run(y, u, 5)
    best, std = kalman.forecasts(plant(1, 1), y, u, 5)
    for h in range(5):
        future = y[1001 + h : 1491 + h]
        error, least = ((future - mean[1000:1490, h]) ** 2 for mean in (out.mean, best))
        assert error.mean() < 1.15 * least.mean()
    assert_allclose(out.std[1000:].mean(axis=0), std[-1], rtol=0.25)


@pytest.mark.parametrize(
    "regressor",
    [
        linear_model.LinearRegression(),
        preprocessing.StandardScaler() | linear_model.LinearRegression(optim.AdaGrad()),
        tree.HoeffdingTreeRegressor(),
    ],
    ids=str,
)
def test_any_regressor_learns_and_its_intervals_hold(regressor):
    result = sp.evaluate(
        psim(regressor=regressor), sp.Record(*data(600, 1, 1)), horizon=3, warm_up=300
    )
    assert result.score < 0.6
    assert 0.85 < result.coverage.mean() < 0.97


def test_intervals_hold_for_a_regressor_that_chases_the_last_target():
    chaser = dummy.StatisticRegressor(stats.EWMean(0.9))
    walk = sp.Record(np.random.default_rng(0).standard_normal(900).cumsum())
    result = sp.evaluate(psim(1, 0, 6, chaser), walk, horizon=6, warm_up=300)
    assert result.coverage.min() > 0.83


def test_feedback_with_dither_gives_the_plants_response():
    rng, f, y = np.random.default_rng(0), psim().filter(), 0.0
    for noise, dither in rng.standard_normal((2000, 2)):
        u = -0.6 * y + dither
        f.step(y, u)
        y = 0.8 * y + u + noise
    response = f.forecast(3, u=[u + 1]).mean - f.forecast(3).mean
    assert_allclose(response[:, 0], [0, 1, 1.8], rtol=0.15)


def test_the_state_remembers_more_than_the_lags_do():
    noise = np.random.default_rng(0).standard_normal(2501)
    y = noise[1:] - 0.95 * noise[:-1]  # its best forecast from 5 lags has a variance of 1.115
    out = psim(1, 0).filter().run(y)
    assert np.mean((y[1500:] - out.mean[1499:-1, 0, 0]) ** 2) < 1.08 * np.mean(noise[1501:] ** 2)


def test_step_equals_run(f):
    (y, u), stepped = data(30, seed=1), copy.deepcopy(f)
    u[::7] = np.nan
    out = f.run(y, u, 7)
    for t in range(30):
        assert stepped.step(y[t], u[t]) == out.score[t]
        forecast = stepped.forecast(7, u=u[t + 1 :])
        assert_array_equal([forecast.mean, forecast.std], [out.mean[t], out.std[t]])


def test_an_action_holds_and_first_shows_one_tick_later(f):
    f.step([0.0, 0.0], 2.0)
    held = f.forecast(8).mean
    assert_array_equal(f.forecast(8, u=[2.0, np.nan]).mean, held)
    for h in range(7):
        changed = f.forecast(8, u=[2.0] * h + [4.0]).mean
        assert_array_equal(changed[: h + 1], held[: h + 1])
        assert np.abs(changed[h + 1] - held[h + 1]).max() > 0.5


@pytest.mark.parametrize(("shift", "scale"), [(101_325.0, 1.0), (0.0, 1e-6), (0.0, 1e90)])
def test_units_do_not_matter(shift, scale):
    y, u = data(150)
    model = psim(2, 1, regressor=linear_model.LinearRegression())
    plain = model.filter().run(y, u, 4)
    other = model.filter().run(y * scale + shift, u * scale - shift, 4)
    assert_allclose((other.mean[5:] - shift) / scale, plain.mean[5:], atol=1e-6)
    assert_allclose(other.std[5:] / scale, plain.std[5:], atol=1e-6)


def test_a_spike_is_flagged_and_ignored(f):
    y, u = data(60, missing=0, seed=2)
    clean = copy.deepcopy(f).run(y, u)
    y[30, 0] += 1000 * clean.std[29, 0, 0]
    spiked = f.run(y, u)
    assert spiked.score[30] > 900
    assert np.max(np.abs(spiked.mean - clean.mean) / clean.std) < 2


@pytest.mark.parametrize("tick", [0, 9])
def test_a_spike_among_the_first_values_counts_as_missing(tick):
    y, u = data(60, 1, 1, missing=0)
    spiked, without = y.copy(), y.copy()
    spiked[tick], without[tick] = 65535.0, np.nan
    ours, clean = (psim().filter().run(each, u) for each in (spiked, without))
    assert_array_equal(ours.mean[30:], clean.mean[30:])
    assert_array_equal(ours.std[30:], clean.std[30:])


def test_a_true_step_is_flagged_and_then_followed():
    y = np.repeat([20.0, 30.0], 200) + 0.1 * np.random.default_rng(0).standard_normal(400)
    out = psim(1, 0, regressor=linear_model.LinearRegression()).filter().run(y)
    assert out.score[200] > 50
    assert_allclose(out.mean[202:], 30.0, atol=0.5)


def test_an_action_that_wakes_up():
    u = np.concatenate([np.zeros(600), np.tile(np.repeat([50.0, 0.0], 20), 10)])
    y = 0.1 * np.random.default_rng(0).standard_normal(len(u))
    y[1:] += np.convolve(u, 0.1 * 0.9 ** np.arange(100))[: len(u) - 1]
    model = psim(regressor=linear_model.LinearRegression())
    assert sp.evaluate(model, sp.Record(y, u), horizon=3, warm_up=600).score < 1


def test_a_dead_channel_leaves_the_other_alone_and_its_std_grows():
    y, u = data(500, missing=0)
    y[:100, 1] = y[400:, 1] = np.nan
    out = psim(2, 1).filter().run(y, u)
    assert np.isfinite(out.mean).all()
    assert np.mean((y[401:, 0] - out.mean[400:-1, 0, 0]) ** 2) < 0.6 * np.var(np.diff(y[:, 0]))
    assert np.isinf(out.std[50, 0, 1])
    assert out.std[-1, 0, 1] > out.std[399, 0, 1]


def test_a_constant_feed_and_a_diverging_regressor_give_finite_forecasts():
    f = psim(regressor=linear_model.LinearRegression(optim.SGD(1e3))).filter()
    assert_array_equal(f.run(np.full(120, 7.0), np.ones(120), 5).mean, 7.0)
    out = f.run(*data(150, 1, 1), 5)
    assert np.isfinite([out.mean, out.std]).all()


@pytest.mark.parametrize(("rate", "limit"), [(0.01, 0.7), (10.0, 1.1)])
def test_a_wide_stream_is_learned_or_else_the_last_value_is_repeated(rate, limit):
    model = psim(10, 3, 2, linear_model.LinearRegression(optim.SGD(rate)))
    assert sp.evaluate(model, sp.Record(*data(400, 10, 3)), horizon=2, warm_up=200).score < limit


@pytest.mark.parametrize("every", [3, 20])
def test_a_slow_sensor_does_no_worse_than_holding_its_value(every):
    y = np.where(np.arange(700) % every, np.nan, np.sin(np.arange(700) / 30))
    model = psim(1, 0, 6, linear_model.LinearRegression())
    result = sp.evaluate(model, sp.Record(y), horizon=6, warm_up=300)
    assert result.score < 1.01
    assert result.coverage.mean() > 0.8


def test_warming_ends_and_reset_keeps_what_was_learned(f):
    assert psim().filter().warming
    assert not f.warming
    f.reset()
    assert f.warming
    y, u = data(60, missing=0, seed=3)
    out = f.run(y[:10], u[:10])
    assert not f.warming
    out = f.run(y[10:], u[10:])
    assert np.mean((y[11:] - out.mean[:-1, 0]) ** 2) < 0.5 * np.mean(np.diff(y, axis=0) ** 2)


def test_a_restored_or_pickled_filter_continues_bit_for_bit(f):
    restored, pickled = psim(2, 1).filter(), pickle.loads(pickle.dumps(f))
    restored.restore(f.snapshot())
    first, *others = (each.run(*data(20, seed=1), 4).mean for each in (f, restored, pickled))
    assert_array_equal(others, [first, first])


def test_evaluation_in_chunks_equals_one_run(monkeypatch):
    record = sp.Record(*data(70, 1, 1))
    whole = sp.evaluate(psim(), record, horizon=3)
    monkeypatch.setattr(replay, "_CHUNK", 60)
    assert_allclose(sp.evaluate(psim(), record, horizon=3).rms, whole.rms)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda f: f.step([1.0, np.inf], 0.0),
        lambda f: f.step([1.0, 1.0], -1e200),
        lambda f: f.step([1.0, "warm"], 0.0),
        lambda f: f.step(1.0, 0.0),
        lambda f: f.run([[1.0, 1.0], [np.inf, 1.0]], [0.0, 0.0]),
        lambda f: f.forecast(0),
        lambda f: f.forecast(3, u=[1.0, np.inf]),
        lambda f: f.restore(psim().filter().snapshot()),
    ],
)
def test_a_refusal_changes_nothing(f, misuse):
    before = pickle.dumps(f)
    with pytest.raises(DataError):
        misuse(f)
    assert pickle.dumps(f) == before


def test_what_it_cannot_do_is_named(tmp_path):
    with pytest.raises(ModelError, match="cannot be saved as JSON"):
        psim().save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ModelError, match="Python only"):
        psim().engine()
    with pytest.raises(ModelError, match="must be a river regressor"):
        psim(regressor=preprocessing.StandardScaler() | linear_model.LogisticRegression())
    with pytest.raises(ModelError, match="horizon must be"):
        psim(horizon=0)
