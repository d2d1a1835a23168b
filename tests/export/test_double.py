"""In double, the C is the Python filter and the Python controller."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamplg as sp
from streamplg.control.helm import FAULTS
from streamplg.cplg.model import linear
from streamplg.kernels.control.layout import MODES
from tests.models import data, heater, model_of
from tests.oracles import plants


def random(n, p=1, l=1, make=plants.random_plant, **changes):
    return sp.CPLG.from_lds(**make(np.random.default_rng(n), n, p, l) | changes)


def innovations():
    K = np.array([[0.5], [0.2], [-0.1]])
    return random(3, Q=K @ K.T, R=1.0, S=K, D=0.3, y_offset=40.0, u_offset=-2.0)


def trained_psim():
    learner = model_of("psim").filter()
    learner.run(*data(1500, missing=0))
    return learner.to_model()


MODELS = {
    "no actions": lambda: random(1, B=None),
    "several channels": lambda: random(8, 3, 2, P0=None),
    "more channels than states": lambda: random(2, 4, 1),
    "integrating": lambda: random(4, 2, 2, plants.integrating_plant),
    "1 kHz": lambda: sp.CPLG.from_lds(**plants.resonant_plant(np.random.default_rng(0), 6, 1e-3)),
    "innovations form": innovations,
    "dead time": lambda: heater(delay=12),
    "a perfect sensor": lambda: random(3, 2, R=np.diag([0.0, 1.0])),
    "a sensor twice": lambda: random(2, 2, H=[[1, 2], [1, 2]], R=np.ones((2, 2))),
    "psim": trained_psim,
}


def rough(model, ticks):
    """Return a record with gaps, spikes, true steps and unreported actions, and then a calm."""
    rng, early = np.random.default_rng(1), slice(ticks // 2)
    record = model.simulate(rng.standard_normal((ticks, len(model.signals.actions))), seed=2)
    y, u, std = record.y.copy(), record.u.copy(), model.filter().run(record.y, record.u).std[-1, 0]
    y[early][rng.random(y[early].shape) < 0.1] = np.nan
    u[early][rng.random(u[early].shape) < 0.1] = np.nan
    y[100:130] = np.nan
    y[50 : ticks // 2 : 97] += 50 * std
    y[300:310] += 40 * std
    y[330:340] -= 40 * std
    y[-3, 0] = np.nan
    return y, u


def assert_same(found, expected, std, tolerance=1e-9):
    assert np.max(np.abs(found - expected) / std) < tolerance


@pytest.mark.parametrize("kind", MODELS)
def test_a_filter_matches_python(compiled, kind):
    source = MODELS[kind]()
    model, c = linear(source), compiled(source, "double")
    f, (y, u) = model.filter(robust=True), rough(model, 800)
    found = c.run(y, u, horizon=4)
    for t in range(len(y)):
        score, expected = f.step(y[t], u[t]), f.forecast(4)
        assert found.score[t] == pytest.approx(score, rel=1e-9, abs=1e-9)
        assert_same(found.mean[t], expected.mean, expected.std)
        assert_same(found.std[t], expected.std, expected.std)
    plan = np.where(np.arange(200)[:, None] % 7, u[:200], np.nan)
    mean, std = np.empty((2, 200, y.shape[1]))
    c.call("forecast", 200, plan, mean, std)
    expected = f.forecast(200, plan)
    assert_same(mean, expected.mean, expected.std)
    assert_same(std, expected.std, expected.std)


def test_the_self_test_allows_for_pythons_rounding_of_a_broad_prior(compiled):
    assert compiled(random(6, 2, P0=1e16 * np.eye(6)), "double").call("plg_selftest") == 0


@pytest.mark.parametrize("precision", ["float", "double"])
def test_the_covariance_rests_between_gaps(compiled, precision):
    c = compiled(random(4, 2), precision)
    for y, settled in [(np.zeros((200, 2)), 1), ([[0, np.nan]], 0), (np.zeros((200, 2)), 1)]:
        c.run(y, np.zeros((len(y), 1)))
        assert c.call("settled") == settled


@pytest.mark.parametrize("precision", ["float", "double"])
def test_nothing_overflows(compiled, precision):
    """One unstable state goes unobserved for long, and another is never seen."""
    model = sp.CPLG.from_lds(np.diag([1.5, 1.3]), [1, 1], [1, 0], np.eye(2), 1.0, P0=np.eye(2))
    y, u = np.random.default_rng(0).standard_normal((2, 4000, 1))
    y[1500:2500] = np.nan
    expected = model.filter(robust=True).run(y, u)
    y[1600:1603, 0] = np.inf, -np.inf, 1e200  # these count as missing
    found = compiled(model, precision).run(y, u)
    assert np.isfinite([found.mean, found.std]).all()
    for part in (slice(1500), slice(3000, None)):
        tolerance = 0.01 if precision == "float" else 1e-9
        assert_same(found.mean[part], expected.mean[part], expected.std[part], tolerance)


CONTROLLERS = {
    "heater": lambda: sp.PLQG(heater(5), 50, (0, 100), rate=4, safe=0, valid=(0, 150), patience=3),
    "coupled": lambda: sp.PLQG(
        random(4, 2, 3),
        [1, -1],
        (-10, [10, 1.5, 10]),
        rate=0.3,
        safe=0.1,
        valid=(-90, 90),
        mode="shadow",
    ),
    "measured, free and unlimited": lambda: sp.PLQG(random(3, 2, 2), [None, 2], measured=[0]),
}


@pytest.mark.filterwarnings("ignore::streamplg.control.UnreachableWarning")
@pytest.mark.parametrize("kind", CONTROLLERS)
def test_a_controller_matches_python_whatever_it_is_asked(compiled, kind):
    controller, rng = CONTROLLERS[kind](), np.random.default_rng(4)
    c, plant, settings = (
        compiled(controller, "double"),
        controller.design.plant,
        controller.settings,
    )
    lds, first = plant.model.lds, controller.setpoint
    x, u, seen = lds.x0, lds.u_offset.copy(), set()

    def ask(function, argument, change):
        try:
            change()
        except sp.StreamplgError:
            assert c.call(function, argument) == -1
        else:
            assert c.call(function, argument) == 0

    for t in range(2000):
        luck = rng.random()
        if luck < 0.03:
            mode = min(int(rng.integers(7)), 3)
            ask("set_mode", mode, lambda mode=mode: setattr(controller, "mode", MODES[mode]))
        elif luck < 0.04:
            wanted = first * rng.uniform(-0.5, 3)
            ask("set_setpoint", wanted, lambda to=wanted: setattr(controller, "setpoint", to))
        elif luck < 0.05:
            action = rng.uniform(-2, 2, len(u))
            ask("hold", action, lambda action=action: controller.hold(action))
        elif luck < 0.052:
            controller.reset()
            c.call("reset")
        y = lds.y_offset + lds.H @ x + plant.error_std * rng.standard_normal(plant.p)
        y[(rng.random(plant.p) < 0.03) | (t % 300 > 280)] = np.nan
        y += 500 * (rng.random(plant.p) < 0.005)
        reported = np.where(rng.random(len(u)) < 0.2, np.nan, u)
        command, found = controller.step(y, reported), c.run(y, reported, horizon=5)
        expected = controller.forecast(5)
        assert_allclose(found.command[0], command, rtol=0, atol=1e-9)
        assert_same(found.mean[0], expected.mean, expected.std)
        assert_same(found.std[0], expected.std, expected.std)
        assert FAULTS[c.call("fault")] == controller.fault
        seen |= {controller.mode, controller.fault, bool(np.any(command == settings.upper))}
        x = lds.A @ x + lds.B @ (u - lds.u_offset)
        applied = u if controller.mode == "shadow" else command.round(2)
        u = np.where(settings.commanded, applied, rng.standard_normal(len(u)))
    assert seen >= ({*MODES, *FAULTS, True} if np.isfinite(settings.safe).all() else {*MODES[1:]})
