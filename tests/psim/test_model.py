import json
import pickle

import numpy as np
import pytest

from streamplg.errors import ModelError
from streamplg.loading import load
from streamplg.psim import PSIM
from tests.psim.plants import errors, lag, rms


@pytest.fixture
def feed():
    rng = np.random.default_rng(2)
    u = 40 + rng.standard_normal(3000)
    return lag(rng, u - 40) + 20, u


@pytest.fixture
def trained(feed):
    f = PSIM(1, 1, dt=0.5).filter()
    f.run(*feed)
    return f


def test_a_saved_model_goes_on_as_its_filter_would(trained, feed, tmp_path):
    trained.to_model().save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    trained.reset()
    assert model.dt == 0.5
    assert np.array_equal(model.filter().run(*feed, 12).mean, trained.run(*feed, 12).mean)


def test_an_untrained_model_saves(tmp_path):
    PSIM(3, 2, horizon=7).save(tmp_path / "model.json")
    assert repr(load(tmp_path / "model.json")) == repr(PSIM(3, 2, horizon=7))


def test_a_frozen_filter_forecasts_and_learns_nothing(trained, feed):
    model = trained.to_model()
    frozen, (y, u) = model.filter(learn=False), feed
    assert rms(errors(frozen.run(y, u), y)[20:]) < 0.11
    frozen.run(-y, u)
    before, after = (each.to_parameters().learned for each in (model, frozen.to_model()))
    assert before[1:] == after[1:]
    assert all(before[0][name] == after[0][name] for name in ("variances", "losses", "favours"))


@pytest.mark.parametrize("robust", [True, False])
def test_a_frozen_filters_intervals_widen_while_the_plant_is_noisier(trained, feed, robust):
    frozen, (y, u) = trained.to_model().filter(learn=False, robust=robust), feed
    y = y + np.repeat([0.0, 0.4, 0.0], 1000) * np.random.default_rng(3).standard_normal(3000)
    out = frozen.run(y, u)
    distances = np.abs(errors(out, y) / out.std[:-1, 0])[:, 0]
    assert np.mean(distances[1100:2000] < 1.645) == pytest.approx(0.9, abs=0.04)
    assert np.median(out.std[500:1000]) == np.median(out.std[2500:]) == out.std[0]
    assert out.score[1500:1520] == pytest.approx(distances[1499:1519])


def test_a_trained_model_starts_at_its_operating_point(trained):
    f = trained.to_model().filter()
    f.run(np.full(20, 20.0))
    assert f.forecast(10).mean == pytest.approx(20, abs=0.5)


def test_warming_ends_and_a_new_trajectory_warms_briefly(feed):
    f, (y, u) = PSIM(1, 1).filter(), feed
    f.run(y[:50], u[:50])
    assert f.warming
    f.run(y[50:100], u[50:100])
    assert not f.warming
    f.reset()
    assert f.warming
    f.run(y[:10], u[:10])
    assert not f.warming


def test_a_pickled_filter_keeps_its_model(trained):
    twin = pickle.loads(pickle.dumps(trained))
    assert twin.to_model().to_parameters() == trained.to_model().to_parameters()


def test_memory_is_bounded():
    assert PSIM(1, 1, features="linear").filter().snapshot().nbytes <= 16_000
    assert PSIM(1, 1).filter().snapshot().nbytes <= 200_000
    assert PSIM(1, 1, horizon=10**6).filter().snapshot().nbytes <= 400_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observations": 0}, "observations must be"),
        ({"observations": ["T1"]}, "observations must be"),
        ({"actions": -1}, "actions must be"),
        ({"features": "cubic"}, "features must be one of"),
        ({"learner": "sgd"}, "learner must be one of"),
        ({"horizon": 2.5}, "horizon must be"),
        ({"observations": 10**9}, "at most 256 channels"),
    ],
)
def test_bad_sizes_are_named(arguments, message):
    with pytest.raises(ModelError, match=message):
        PSIM(**arguments)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda stored: stored["learned"][1]["weights"].pop(), "weights must have"),
        (lambda stored: stored["learned"][2].pop("moments"), "moments must have"),
        (lambda stored: stored["learned"][1].update(counts=[1, -1, 0, 0]), "negative"),
        (lambda stored: stored["learned"].pop(), "parts"),
        (lambda stored: stored["designs"][0].update(lags=10**9), "do not fit"),
        (lambda stored: stored["designs"][0].update(fed=11), "do not fit"),
        (lambda stored: stored["designs"][1]["waves"][3].pop(), "do not fit"),
        (lambda stored: stored.update(maps=[[1.0]]), "maps must have"),
    ],
)
def test_a_damaged_file_is_refused(trained, tmp_path, damage, message):
    path = tmp_path / "model.json"
    trained.to_model().save(path)
    document = json.loads(path.read_text())
    damage(document["parameters"])
    path.write_text(json.dumps(document))
    with pytest.raises(ModelError, match=message):
        load(path)
