import numpy as np
import pytest

import streamplg as sp
from streamplg.cplg.paper import made_valid
from streamplg.errors import DataError, FitError
from streamplg.fitting.ce import ce_policy, fit_ce
from tests.oracles import kalman, plants


def trajectories(rng, plant, u):
    """Return a record for each of the action series u (K, N, l)."""
    A, B, H, Q, R, x0, P0 = plant.values()
    count, ticks, _ = u.shape
    x, y = rng.multivariate_normal(x0, P0, count), np.empty((count, ticks))
    for t in range(ticks):
        y[:, t] = x @ H[0] + rng.normal(0, np.sqrt(R.item()), count)
        x = x @ A.T + u[:, t] @ B.T + rng.multivariate_normal(np.zeros(len(A)), Q, count)
    return [sp.Record(*each) for each in zip(y, u, strict=True)]


def ringing(l=1):
    """A plant that starts far from rest, which makes it easy for CE."""
    plant = plants.random_plant(np.random.default_rng(1), 2, 1, l)
    return plant | {"A": np.array([[0.6, 0.7], [-0.7, 0.6]]), "x0": np.array([20.0, -10.0])}


def experiment(count, l=1, seed=0):
    rng = np.random.default_rng(seed)
    u = ce_policy(2, count, actions=l, seed=rng) if l else np.empty((count, 10, 0))
    return trajectories(rng, ringing(l), u)


def assert_near_truth(model, l=1):
    for found, true in zip(model.to_paper(), kalman.paper_parameters(ringing(l)), strict=True):
        np.testing.assert_allclose(found, true, atol=0.06 * np.abs(true).max(initial=0))


@pytest.mark.parametrize("l", [0, 1, 2])
def test_every_parameter_converges(l):
    assert_near_truth(fit_ce(experiment(10_000, l), 2), l)


def test_gaps_and_unequal_lengths_leave_it_consistent():
    rng, records = np.random.default_rng(0), experiment(15_000)
    for record in records:
        record.y[rng.random(record.y.shape) < 0.05] = np.nan
    assert_near_truth(fit_ce([r[: rng.integers(5, 14)] for r in records], 2))


@pytest.mark.parametrize("n", [1, 2, 4, 8])
def test_few_trajectories_still_give_a_valid_model(n):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        plant = plants.random_plant(rng, n)
        records = trajectories(rng, plant, ce_policy(n, 40, seed=rng))
        model = fit_ce(records[:20], n)
        record = records[-1]
        for _, Sigma in kalman.paper_recursion(model.to_paper(), record.y, record.u):
            assert np.linalg.eigvalsh(Sigma)[0] > 0
        assert model.log_likelihood(records[20:]) / (20 * len(record)) > -10


def test_valid_parameters_are_left_alone():
    true = sp.CPLG.from_lds(**plants.random_plant(np.random.default_rng(0), 4)).to_paper()
    for after, before in zip(made_valid(true, doubt=0.0), true, strict=True):
        np.testing.assert_allclose(after, before, atol=1e-9)


def test_units_names_and_sample_time_carry_over():
    records = experiment(200)
    named = [
        sp.Record(1e6 * r.y, 1e-3 * r.u, 0.5, observations=["T"], actions=["Q"]) for r in records
    ]
    model, plain = fit_ce(named, 2), fit_ce(records, 2)
    assert model.signals == named[0].signals
    np.testing.assert_allclose(model.to_paper().Gamma, 1e9 * plain.to_paper().Gamma, rtol=1e-7)
    np.testing.assert_allclose(model.to_paper().C, 1e12 * plain.to_paper().C, rtol=1e-7)


def test_the_policy_pulses_each_action_in_turn():
    means = ce_policy(3, 1, 9, actions=2, std=0.0)[0]
    assert np.argwhere(means).tolist() == [[2, 0], [5, 1], [8, 0]]
    assert means.max() == 2
    assert (ce_policy(3, 500, 9, actions=2) - means).std() == pytest.approx(1, abs=0.03)
    with pytest.raises(DataError, match="trajectories"):
        ce_policy(3, 0)


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (3, 1), (3, 0), (0, 0)])
def test_actions_with_a_constant_mean_are_refused(mean, std):
    rng = np.random.default_rng(0)
    records = trajectories(rng, ringing(), rng.normal(mean, std, (500, 10, 1)))
    with pytest.raises(FitError, match=r"not CE-learnable.*u1"):
        fit_ce(records, 2)


def test_other_refusals_name_their_cause():
    records, rng = experiment(50), np.random.default_rng(0)
    for given, order, cause in [
        (records, None, "needs the order"),
        (records[:1], 2, "many records"),
        (records, 4, "records of 12 ticks"),
        ([sp.Record(np.ones((10, 2)))] * 3, 1, "one observation"),
        ([sp.Record(0 * r.y, r.u) for r in records], 2, "rank 2"),
        ([sp.Record(y) for y in rng.normal(size=(50, 10))], 2, "averages to zero"),
    ]:
        with pytest.raises(FitError, match=cause):
            fit_ce(given, order)


def test_an_offset_is_not_taken_for_an_effect():
    records = [sp.Record(record.y + 21, record.u) for record in experiment(3000)]
    with pytest.raises(FitError, match="rests at zero"):
        fit_ce(records, 2)
