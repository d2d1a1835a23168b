import numpy as np
import pytest

from streamplg.fitting import evaluate, fit, fit_psim
from streamplg.records import Record
from tests.fitting.plants import first_order, random_plant

PLANT = first_order(0.9, 0.2)
LOG = PLANT.log(1000)
UNSOUND = {
    "u1 is 50 throughout": Record(LOG.y, np.full(1000, 50.0)),
    "u1 and u2 always move together": Record(LOG.y, np.hstack([LOG.u, 3 - 2 * LOG.u])),
    "u1 follows from the observations": PLANT.log(1000, gain=0.5, dither=0.0),
    "effect of u1 uncertain": PLANT.log(1000, gain=2.0, dither=0.02),
}


@pytest.mark.parametrize("method", ["ml", "subspace"])
@pytest.mark.parametrize("reason", UNSOUND)
def test_an_unsound_log_gives_a_model_that_forecasts_and_says_so(reason, method):
    log = UNSOUND[reason]
    model = fit(log, method=method)
    assert tuple(model.unknown_effects) == log.signals.actions
    assert reason in model.unknown_effects["u1"]
    assert evaluate(model, log, 1).score < 1
    assert np.abs(np.linalg.eigvals(model.lds.A)).max() <= 1


@pytest.mark.parametrize("seed", range(6))
def test_weak_dither_never_passes(seed):
    assert fit(PLANT.log(2000, seed, gain=2.0, dither=[0.01, 0.03][seed % 2])).unknown_effects


@pytest.mark.parametrize("pole", [0.9, 1.0, 1.1])
def test_enough_dither_passes(pole):
    assert not fit(first_order(pole, 0.2).log(2000, gain=2.0)).unknown_effects


@pytest.mark.parametrize("dither", [0.01, 1.0])
def test_many_short_records_are_judged_too(dither):
    logs = [PLANT.log(20, seed, gain=2.0, dither=dither) for seed in range(50)]
    assert bool(fit(logs).unknown_effects) == (dither < 1)


def test_only_the_idle_action_is_named():
    model = fit(Record(LOG.y, np.hstack([np.zeros((1000, 1)), LOG.u])))
    assert list(model.unknown_effects) == ["u1"]
    assert pytest.approx(np.array([[0, 0.2]]), abs=0.02) == model.lds.H @ model.lds.B


@pytest.mark.parametrize("method", ["ml", "subspace"])
@pytest.mark.parametrize("strength", [0.0, 0.005])
def test_a_model_of_many_channels_is_judged_too(method, strength):
    plant = random_plant(5, 30, 2)
    log = plant._replace(B=plant.B * [1, strength]).log(1000)
    assert list(fit(log, 32, method).unknown_effects) == ["u2"]


def test_a_psim_gets_the_same_record():
    log = UNSOUND["u1 follows from the observations"][:300]
    assert fit_psim(log, features="linear").unknown_effects == fit(log).unknown_effects != {}


@pytest.mark.parametrize("method", ["ml", "subspace"])
def test_an_unstable_plant_under_control_is_found_or_else_doubted(method):
    weak, strong = (
        fit(first_order(1.3, 0.2).log(1000, gain=4.0, dither=dither), method=method)
        for dither in (0.1, 0.3)
    )
    assert "u1" in weak.unknown_effects
    assert not strong.unknown_effects
    assert np.abs(np.linalg.eigvals(strong.lds.A)).max() == pytest.approx(1.3, abs=0.1)


def test_a_doubted_action_cannot_drive_an_unstable_model():
    log = first_order(1.1, 0.2).log(1000, gain=2.0)
    model = fit(Record(log.y, np.hstack([log.u, np.random.default_rng(0).random((1000, 1))])))
    assert list(model.unknown_effects) == ["u2"]
    assert model.lds.B[:, 0].any()
    assert not model.lds.B[:, 1].any()
