"""What every kind of filter promises."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamplg as sp
from streamplg.errors import DataError
from tests.models import KINDS, data, model_of

pytestmark = pytest.mark.parametrize("kind", KINDS)


def warmed(kind, p=2, l=1):
    f = model_of(kind, p, l).filter(robust=True)
    f.run(*data(300, p, l))
    return f


@pytest.mark.parametrize(("p", "l"), [(1, 0), (1, 1), (3, 2)])
def test_step_equals_run_for_any_chunking(kind, p, l):
    model, (y, u) = model_of(kind, p, l), data(400, p, l, missing=0.01)
    u[np.random.default_rng(0).random(u.shape) < 0.1] = np.nan
    whole, stepped, chunked = (model.filter() for _ in range(3))
    out = whole.run(y, u, horizon=7)
    for t in range(len(y)):
        assert stepped.step(y[t], u[t]) == out.score[t]
        forecast = stepped.forecast(7, u=u[t + 1 :])
        assert_array_equal(forecast.mean, out.mean[t])
        assert_array_equal(forecast.std, out.std[t])
    for part in np.split(np.arange(len(y)), [0, 1, 50, 333]):
        chunked.run(y[part], u[part], horizon=7)
    assert_array_equal(chunked.forecast(9).mean, whole.forecast(9).mean)


def test_every_form_of_a_sample_means_the_same(kind):
    forms = [
        2.0,
        2,
        [2],
        (2.0,),
        np.float32(2),
        np.array([2.0]),
        np.array([2]),
        np.array([2.0], ">f8"),
        np.array([[2]]),
        np.full(4, 2.0)[::4],
    ]
    means = []
    for form in forms:
        f = warmed(kind, 1, 1)
        f.step(form, form)
        means.append(f.forecast(2).mean)
    assert_array_equal(means, [means[0]] * len(forms))


def test_every_form_of_a_series_means_the_same(kind):
    y, u = (values.astype(np.float32).astype(float) for values in data(50))
    frozen = y.copy()
    frozen.flags.writeable = False
    expected = model_of(kind).filter().run(y, u).mean
    for form in (y.tolist(), y.astype(np.float32), np.asfortranarray(y), frozen):
        assert_array_equal(model_of(kind).filter().run(form, u[:, 0]).mean, expected)


def test_a_restored_or_copied_filter_continues_bit_for_bit(kind):
    f, restored = warmed(kind), model_of(kind).filter(robust=True)
    restored.restore(f.snapshot())
    copied, (y, u) = copy.deepcopy(f), data(100, seed=1)
    for t in range(100):
        assert f.step(y[t], u[t]) == restored.step(y[t], u[t]) == copied.step(y[t], u[t])
    assert_array_equal(f.snapshot(), restored.snapshot())


@pytest.mark.parametrize(
    "misuse",
    [
        lambda f: f.step([1.0, np.inf], 0.0),
        lambda f: f.step([1.0, 1.0], -1e200),
        lambda f: f.step(1.0, 0.0),
        lambda f: f.step([1.0, 2.0, 3.0], 0.0),
        lambda f: f.step([1.0, 2.0], [0.0, 0.0]),
        lambda f: f.step([1.0, "warm"], 0.0),
        lambda f: f.run([[1.0, 1.0], [np.inf, 1.0]], [0.0, 0.0]),
        lambda f: f.run(np.ones((2, 2)), [0.0, 1e200]),
        lambda f: f.run(np.ones((3, 2)), np.ones(2)),
        lambda f: f.run(np.ones((2, 3))),
        lambda f: f.run(np.ones((10_000, 2)), horizon=1_000_000),
        lambda f: f.forecast(0),
        lambda f: f.forecast(2.5),
        lambda f: f.forecast(3, u=[1.0, np.inf]),
        lambda f: f.restore([1.0]),
    ],
)
def test_a_refusal_changes_nothing(kind, misuse):
    f = warmed(kind)
    before = f.snapshot()
    with pytest.raises(DataError):
        misuse(f)
    assert_array_equal(f.snapshot(), before)


def test_forecasts_change_neither_the_filter_nor_earlier_results_nor_inputs(kind):
    f, plan = warmed(kind), np.array([1.0, np.nan, 3.0])
    before, first = f.snapshot(), f.forecast(40, u=plan)
    kept = first.mean.copy()
    assert_array_equal(f.snapshot(), before)
    y, u = data(20)
    u[3] = np.nan
    given = y.copy(), u.copy()
    f.run(y, u, 3)
    f.forecast(40)
    assert_array_equal(first.mean, kept)
    assert_array_equal(plan, [1.0, np.nan, 3.0])
    assert_array_equal(np.hstack([y, u]), np.hstack(given))


def test_an_action_holds_and_first_shows_one_tick_later(kind):
    f = warmed(kind)
    f.step([0.0, 0.0], 2.0)
    held, changed = f.forecast(4).mean, f.forecast(4, u=[2.0, 9.0]).mean
    assert_allclose(f.forecast(4, u=[2.0]).mean, held, atol=1e-12)
    assert_allclose(changed[:2], held[:2], atol=1e-12)
    assert np.abs(changed[2] - held[2]).max() > 1


def test_the_last_action_of_a_run_holds(kind):
    f = warmed(kind)
    f.run(np.zeros((2, 2)), [5.0, np.nan])
    assert_allclose(f.forecast(4).mean, f.forecast(4, u=[5.0]).mean, atol=1e-12)


def test_a_spike_is_flagged_and_ignored(kind):
    y, u = data(100, missing=0, seed=2)
    clean = warmed(kind).run(y, u)
    y[50, 0] += 1000 * clean.std[49, 0, 0]
    spiked = warmed(kind).run(y, u)
    assert spiked.score[50] > 900
    assert np.max(np.abs(spiked.mean - clean.mean) / clean.std) < 2


def test_a_true_step_is_flagged_and_then_followed(kind):
    walk = sp.CPLG.from_lds(1.0, None, 1.0, 1e-4, 0.01)
    f = (walk if kind == "cplg" else sp.PSIM()).filter(robust=True)
    out = f.run(np.repeat([20.0, 30.0], 200) + 0.1 * np.random.default_rng(0).standard_normal(400))
    assert out.score[200] > 50
    assert_allclose(out.mean[280:], 30.0, atol=0.5)


def test_a_saved_model_is_the_same_model(kind, tmp_path):
    model_of(kind).save(tmp_path / "model.json")
    y, u = data(100)
    expected = model_of(kind).filter().run(y, u, 3)
    assert_array_equal(sp.load(tmp_path / "model.json").filter().run(y, u, 3).mean, expected.mean)
