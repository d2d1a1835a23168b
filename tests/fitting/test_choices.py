"""The parts that choose among models. A fault in one still gives a model, only a worse one."""

import numpy as np
import pytest
from scipy.signal import lfilter

from streamplg.errors import DataError, FitError
from streamplg.fitting import evaluate, fit, preparation
from streamplg.fitting.conversion import to_model
from streamplg.fitting.criterion import Criterion
from streamplg.fitting.dataset import dataset
from streamplg.fitting.psim import validation
from streamplg.fitting.refinement import free_entries, held_out_loss, refined, started
from streamplg.fitting.subspace import Subspace
from streamplg.records import Record
from tests.fitting.plants import first_order, random_plant


def start(data, order):
    return Subspace(data.moments(data.z, 6), data.p, data.direct).system(order)


@pytest.mark.parametrize(("gain", "horizon"), [(0.0, 10), (3.0, 1)])
def test_under_feedback_only_one_step_is_judged(gain, horizon):
    log = first_order(0.9, 0.2, 0.3, 0.3).log(1000, gain=gain)
    assert preparation.prepared(dataset([log]), None).horizon == horizon


def test_the_held_out_loss_charges_about_two_for_each_unknown():
    charges = []
    for seed in range(6):
        data = dataset([random_plant(4).log(1000, seed)])
        criterion, system = Criterion(data), start(data, 4)
        entries = free_entries(system, False)
        found = refined(criterion, started(criterion, system), entries)
        charge = held_out_loss(criterion, criterion, found, entries) - found.loss
        charges.append(charge * criterion.count / len(entries))
    assert np.mean(charges) == pytest.approx(2, abs=0.6)


def test_a_model_that_is_too_simple_is_refined_for_far_forecasts(monkeypatch):
    u, w = np.random.default_rng(0).standard_normal((2, 3000))
    u = np.repeat(u[:300], 10)
    log = Record(lfilter([0, 1], np.poly([0.9, 0.8]), u + 0.3 * w), u)
    far = evaluate(fit(log, 1), log).score
    monkeypatch.setattr(preparation, "HORIZON", 1)
    assert far < 0.95 * evaluate(fit(log, 1), log).score


def test_a_descent_gives_up_only_on_a_goal_beyond_its_pace():
    data = dataset([random_plant(4).log(500)])
    criterion, system = Criterion(data), start(data, 2)
    first, entries = started(criterion, system), free_entries(system, False)
    one, least = (refined(criterion, first, entries, steps).loss for steps in (1, 30))
    assert least < one
    assert refined(criterion, first, entries, goal=one).loss == least
    assert refined(criterion, first, entries, goal=-1e3).loss == one


def test_dead_time_delays_the_direct_term_too():
    log = first_order(0.8, 0.5).log(500)
    data = dataset([Record(log.y + 2 * log.u, log.u)], direct=True)

    def response(delays):
        stream = to_model(start(data, 1), data, delays).filter()
        return stream.forecast(8, np.ones(8)).mean - stream.forecast(8, np.zeros(8)).mean

    np.testing.assert_allclose(
        response([3]), np.vstack([np.zeros((3, 1)), response([0])[:5]]), atol=1e-9
    )


def test_overlaps_are_mean_products_in_blocks_of_any_size(monkeypatch):
    monkeypatch.setattr(validation, "_STACKED", 100)
    errors = np.random.default_rng(0).standard_normal((3, 50, 4, 2))
    errors[:, 7] = np.nan
    wanted = np.nansum(errors[:, None] * errors, axis=(2, 3)).transpose(2, 0, 1) / 200
    np.testing.assert_allclose(validation.overlaps(list(errors)), wanted)


def test_logs_of_different_ticks_or_too_many_channels_are_refused():
    y = np.random.default_rng(0).standard_normal((600, 129))
    with pytest.raises(DataError, match="ticks differ"):
        fit([Record(y[:, 0], dt=1.0), Record(y[:, 1], dt=1.1)])
    with pytest.raises(FitError, match="the limit is 128"):
        fit(Record(y))
