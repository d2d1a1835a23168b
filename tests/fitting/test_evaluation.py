import numpy as np
import pytest

from streamplg.errors import DataError
from streamplg.fitting import evaluate, evaluate_fit, evaluation, fit
from streamplg.records import Record
from tests.fitting.plants import random_plant, with_gaps

PLANT = random_plant(3, 2)


@pytest.mark.parametrize("chunk", [1, 1000, 10**6])
def test_figures_equal_a_plain_loop_for_any_chunking(monkeypatch, chunk):
    monkeypatch.setattr(evaluation, "_CHUNK", chunk)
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
