"""The refinement: its derivatives against differences, and its models against known plants."""

import numpy as np
import pytest

from streamplg.cplg import CPLG
from streamplg.errors import FitError
from streamplg.fitting import ensemble, fit
from streamplg.fitting.conversion import in_users_units
from streamplg.fitting.criterion import Criterion
from streamplg.fitting.dataset import dataset
from streamplg.fitting.memory import memory_price, memory_slopes
from streamplg.fitting.refinement import free_entries, started
from streamplg.fitting.subspace import Innovations, Subspace
from streamplg.records import Record
from tests.fitting.plants import (
    Plant,
    first_order,
    heater,
    heater_figures,
    random_plant,
    steady_gain,
    with_gaps,
)

PLANT = random_plant(3, 2)


def differences(loss, system, entries):
    def at(entry, change):
        W = system.matrix
        W[*entry] += change
        return loss(Innovations.of(W, system.R))

    return [(at(entry, 1e-6) - at(entry, -1e-6)) / 2e-6 for entry in entries]


@pytest.mark.parametrize("horizon", [1, 4])
def test_the_slopes_are_the_losses_derivatives(horizon):
    data = dataset([PLANT.log(701), PLANT.log(300, seed=1)], direct=True)
    system = Subspace(data.moments(data.z, 2), 2, True).system(3)
    criterion, entries = Criterion(data, horizon), free_entries(system, True)
    _, starts, covariances, _ = started(criterion, system)
    for _ in range(5):  # the slopes hold where the first states are at their best
        starts = starts + criterion.slopes(system, starts, entries, covariances).starts[:, :, -1]
        covariances = criterion.covariances(system, starts)
    gram = criterion.slopes(system, starts, entries, covariances, blocks=3).blocks.sum(axis=0)
    wanted = differences(
        lambda s: criterion.loss(criterion.covariances(s, starts)), system, entries
    )
    np.testing.assert_allclose(2 * gram[-1, :-1], wanted, atol=1e-6)


def test_the_price_of_memory_has_its_slopes():
    data = dataset([PLANT.log(300)])
    system = Subspace(data.moments(data.z, 4), 2).system(3)
    system = system._replace(
        K=system.K / 100, A=system.A * 0.99 / max(abs(np.linalg.eigvals(system.A)))
    )
    criterion, entries = Criterion(data), free_entries(system, False)
    wanted = differences(lambda s: memory_price(criterion, s), system, entries)
    assert np.any(wanted)
    found = 2 * memory_slopes(criterion, system, entries)[-1, :-1]
    np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_the_compressed_likelihood_is_the_filters():
    logs = [PLANT.log(6 + seed % 3, seed) for seed in range(90)]
    data = dataset(logs)
    system = Subspace(data.moments(data.z, 2), 2).system(3)
    at = ensemble._from_system(system)
    none = ensemble._Parameters(*(each[None][:0] for each in at))
    deviance = ensemble._deviance(at, none, ensemble._compressed(data))[0]
    model = in_users_units(system, data, at.L, at.x0[:, 0], at.P @ at.P.T)
    units = len(data.z) * np.log(2 * np.pi * data.scale[:2] ** 2).sum()
    assert deviance + units == pytest.approx(-2 * model.log_likelihood(logs), rel=1e-8)


def test_trajectories_from_one_start_give_that_start():
    A, B, H = random_plant(2)[:3]
    truth = CPLG.from_lds(A, B, H, 0.1 * np.eye(2), 0.1, [3.0, -2.0], 0.01 * np.eye(2))
    random = np.random.default_rng(0)
    logs = [truth.simulate(random.standard_normal(10), random) for _ in range(1000)]
    gap = fit(logs[:500]).log_likelihood(logs[500:]) - truth.log_likelihood(logs[500:])
    assert gap / 500 > -0.06


@pytest.mark.parametrize(("step", "lost"), [(100, 0.0), (20, 0.0), (60, 0.1)])
def test_a_heaters_step_test(step, lost):
    model = fit(with_gaps(heater(50.0 * (np.arange(900) >= step), 0.5), lost))
    np.testing.assert_allclose(heater_figures(model), [0.8, 120, 45], rtol=0.05)
    assert model.order <= 47
    assert not model.unknown_effects


def test_a_given_order_does_not_count_the_dead_time():
    u = np.repeat(50.0 * np.random.default_rng(0).integers(2, size=50), 30)
    model = fit(heater(u, 0.3), 1)
    np.testing.assert_allclose(heater_figures(model), [0.8, 120, 45], rtol=0.02)
    assert model.order == 46


def test_a_step_at_the_first_tick_needs_the_rest_before_it():
    log = heater(np.full(900, 50.0), 0.3)
    assert "rest" in fit(log).unknown_effects["u1"]
    model = fit(log, rest=0)
    np.testing.assert_allclose(heater_figures(model), [0.8, 120, 45], rtol=0.05)
    assert not model.unknown_effects
    for wrong in ([0, 0], np.nan):
        with pytest.raises(FitError, match="rest"):
            fit(log, rest=wrong)


def test_a_lightly_damped_resonance():
    c, s = 0.995 * np.cos(0.2), 0.995 * np.sin(0.2)
    plant = Plant(np.array([[c, s], [-s, c]]), np.array([[0], [0.2]]), np.eye(1, 2), 0.005, 0.2)
    model = fit(plant.log(1500, u=np.repeat(np.random.default_rng(0).choice([-1, 1], 100), 15)))
    np.testing.assert_allclose(
        sorted(np.linalg.eigvals(model.lds.A), key=np.imag), [c - s * 1j, c + s * 1j], atol=1e-3
    )
    assert steady_gain(model) == pytest.approx(steady_gain(plant.model()), rel=0.03)


@pytest.mark.parametrize("method", ["ml", "subspace"])
def test_a_direct_term_only_on_request(method):
    log = first_order(0.8, 0.5).log(3000)
    log = Record(log.y + 2 * log.u, 10 * log.u + 5)
    model = fit(log, 1, method, direct=True)
    np.testing.assert_allclose([model.lds.D, steady_gain(model)], [[[0.2]], [[0.25]]], rtol=0.05)
    assert not fit(log, 1, method).lds.D.any()


def test_a_long_log_is_searched_in_part_and_refined_whole():
    u = 50.0 * (np.arange(60_000) >= 52_000)
    model = fit(heater(u, 0.5), 1, progress=True)
    np.testing.assert_allclose(heater_figures(model), [0.8, 120, 45], rtol=0.03)
