"""Offline training of a PSIM."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import streamplg as sp
from streamplg.errors import FitError
from tests.oracles import kalman
from tests.oracles.plants import random_plant, simulate
from tests.psim.plants import errors, lag, rms


def nonlinear(seed, ticks):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-2, 2, ticks)
    y = 300 + lag(rng, u**2 + u, noise=0.05)
    return sp.Record(y, u, 0.5, observations=["level"], actions=["pump"])


@pytest.fixture(scope="module")
def trained():
    record = nonlinear(0, 1500)
    record.y[::50] = np.nan
    return sp.fit_psim(record, horizon=5)


def test_dagger_learns_a_nonlinear_plant_from_one_log_with_honest_intervals(trained):
    fresh = nonlinear(1, 2000)
    out = trained.filter(learn=False).run(fresh.y, fresh.u, 5)
    for ahead in (1, 5):
        missed = errors(out, fresh.y, ahead)[50:]
        assert rms(missed) < 0.085
        assert 0.85 < np.mean(np.abs(missed) < 1.645 * out.std[50:-ahead, ahead - 1]) < 0.98
    assert trained.signals == fresh.signals


def test_a_saved_model_is_ready_at_once_and_goes_on_learning(trained, tmp_path):
    trained.save(tmp_path / "model.json")
    model, changed = sp.load(tmp_path / "model.json"), nonlinear(2, 6000)
    y, u = 2 * changed.y - 300, changed.u
    frozen, learning = model.filter(learn=False), model.filter()
    learning.run(y[:40], u[:40])
    assert not learning.warming
    out = frozen.run(y, u)
    assert_array_equal(out.mean, trained.filter(learn=False).run(y, u).mean)
    assert rms(errors(learning.run(y[40:], u[40:]), y[40:])[5000:]) < 0.3 * rms(errors(out, y))


@pytest.mark.parametrize("method", ["dagger", "forward"])
def test_short_trajectories_give_nearly_the_kalman_filter(method, tmp_path):
    rng = np.random.default_rng(3)
    plant = random_plant(rng, 3, p=2, l=0)
    records = [sp.Record(simulate(rng, plant, 15)[0]) for _ in range(600)]
    sp.fit_psim(records, method=method, horizon=2, features="linear").save(tmp_path / "model.json")
    f, ours, best = sp.load(tmp_path / "model.json").filter(learn=False), [], []
    for _ in range(100):
        y, u = simulate(rng, plant, 40)  # longer than any that it was trained on
        ours.append(errors(f.run(y), y)[3:])
        best.append(y[4:] - kalman.forecasts(plant, y, u)[0][3:-1, 0])
        f.reset()
    assert rms(ours) < 1.03 * rms(best)


def test_forward_training_learns_a_map_for_each_tick():
    rng = np.random.default_rng(4)
    gains = np.array([2.0, -1.0, 0.5, 0.5, 0.5, 0.5])
    runs = rng.standard_normal((200, 1)) * np.cumprod(np.r_[1, gains])
    records = [sp.Record(y + 0.001 * rng.standard_normal(7)) for y in runs]
    f = sp.fit_psim(records, method="forward", horizon=1, features="linear").filter()
    y = np.cumprod(np.r_[0.7, gains, 0.5])
    assert f.run(y).mean[:-1, 0, 0] == pytest.approx(y[1:], abs=0.05)


@pytest.mark.parametrize(
    ("record", "options", "complaint"),
    [
        (sp.Record(np.arange(25.0)), {}, "too short"),
        (sp.Record(np.ones(500)), {}, "change too little"),
        (sp.Record(np.arange(500.0)), {"method": "forward"}, "10 trajectories"),
        (sp.Record(np.arange(500.0)), {"method": "backprop"}, "method must be"),
    ],
)
def test_what_cannot_be_trained_is_explained(record, options, complaint):
    with pytest.raises(FitError, match=complaint):
        sp.fit_psim(record, **options)
