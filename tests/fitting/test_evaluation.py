import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.stattools import acovf, q_stat

from streamplg import CPLG, PSIM
from streamplg.errors import DataError
from streamplg.fitting import evaluate, evaluate_fit, fit, replay
from streamplg.records import Record
from tests.fitting.plants import random_plant, with_gaps

PLANT = random_plant(3, 2)


@pytest.mark.parametrize("chunk", [1, 1000, 10**6])
def test_figures_equal_a_plain_loop_for_any_chunking(monkeypatch, chunk):
    monkeypatch.setattr(replay, "_CHUNK", chunk)
    model, terms = PLANT.model(), {}
    logs = [with_gaps(PLANT.log(ticks, seed), 0.2, seed) for seed, ticks in enumerate([301, 50])]
    for log in logs:
        run = model.filter().run(log.y, log.u, 4)
        for t, h, i in np.ndindex(run.mean.shape):
            if 20 <= t < len(log) - 1 - h and not np.isnan(actual := log.y[t + 1 + h, i]):
                last = next(value for value in log.y[t::-1, i] if not np.isnan(value))
                error = actual - run.mean[t, h, i]
                inside = abs(error) < 1.6448536 * run.std[t, h, i]
                terms.setdefault((h, i), []).append([error**2, (actual - last) ** 2, inside])
    result = evaluate(model, logs, 4)
    for at, rows in terms.items():
        found = result.rms[at] ** 2, result.naive_rms[at] ** 2, result.coverage[at]
        np.testing.assert_allclose(found, np.mean(rows, axis=0))
        assert result.count[at] == len(rows)


def test_the_true_models_intervals_cover_nine_in_ten():
    result = evaluate(PLANT.model(), PLANT.log(10_000))
    np.testing.assert_allclose(result.coverage, 0.9, atol=0.02)
    assert result.score < 0.2


def test_held_out_figures_come_from_a_model_that_never_saw_them():
    log = PLANT.log(800)
    expected = evaluate(fit(log[:600]), log, warm_up=600)
    np.testing.assert_array_equal(evaluate_fit(log, fit).rms, expected.rms)


def test_records_that_do_not_suit_are_refused():
    log = PLANT.log(100)
    with pytest.raises(DataError, match="2 observations and 1 actions"):
        evaluate(PLANT.model(), Record(log.y))
    with pytest.raises(DataError, match="no forecast can be checked"):
        evaluate(PLANT.model(), log[:5])
    with pytest.raises(DataError, match="1 s apart"):
        evaluate(fit(Record(log.y, log.u, 1.0), 1), Record(log.y, log.u, 2.0))


@pytest.mark.parametrize("chunk", [70, 10**6])
def test_whiteness_agrees_with_statsmodels(monkeypatch, chunk):
    monkeypatch.setattr(replay, "_CHUNK", chunk)
    log, model = PLANT.log(5000), PLANT.model()
    run = model.filter().run(log.y, log.u)
    errors = ((log.y[1:] - run.mean[:-1, 0]) / run.std[:-1, 0])[20:]
    result = evaluate(model, log)
    for i, column in enumerate(errors.T):
        covariance = acovf(column, demean=False, nlag=20)
        np.testing.assert_allclose(result.correlation[:, i], covariance[1:] / covariance[0])
        chance = q_stat(covariance[1:] / covariance[0], len(column))[1][-1]
        assert result.whiteness[i] == pytest.approx(chance, abs=0.05)


def test_only_the_true_models_errors_are_white():
    logs = [with_gaps(PLANT.log(500, seed), 0.2, seed) for seed in range(50)]
    chances = np.array([evaluate(PLANT.model(), log, 1).whiteness for log in logs])
    assert 0.02 < np.mean(chances < 0.1) < 0.2
    assert np.all(evaluate(random_plant(2, 2).model(), logs).whiteness < 1e-6)


def test_a_free_run_sees_only_the_actions():
    model = CPLG.from_lds(0.9, 1.0, 1.0, Q=0.0, R=0.25, x0=0.0, P0=0.0)
    u = np.random.default_rng(0).standard_normal(1000)
    log, clean = with_gaps(model.simulate(u, seed=1), 0.1, 0), lfilter([0, 1], [1, -0.9], u)
    result, y = evaluate(model, log), log.y[100:, 0]
    np.testing.assert_allclose(result.traces[0].free[:, 0], clean[100:], atol=1e-9)
    np.testing.assert_allclose(result.traces[0].mean[10:, 0], clean[110:], atol=1e-9)
    expected = 1 - np.sqrt(np.nanmean((y - clean[100:]) ** 2) / np.nanvar(y))
    assert result.free_run == pytest.approx([expected])


@pytest.mark.parametrize("trained", [False, True])
def test_a_psim_learns_while_judged_only_if_untrained(trained):
    log, model = PLANT.log(400), PSIM(2, 1, features="linear")
    if trained:
        (learner := model.filter()).run(log.y[:100], log.u[:100])
        model = learner.to_model()
    mean = model.filter(learn=not trained).run(log.y, log.u).mean[20:-1, 0]
    expected = np.sqrt(np.mean((log.y[21:] - mean) ** 2, axis=0))
    np.testing.assert_allclose(evaluate(model, log).rms[0], expected)
