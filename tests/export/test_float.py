"""In float, forecasts stay within 1% of a standard deviation. `pytest -rP` shows the errors."""

import numpy as np
import pytest

import streamplg as sp
from streamplg.control.simulation import simulate
from streamplg.cplg.model import linear
from streamplg.errors import ModelError
from tests.export.test_double import trained_psim
from tests.models import heater
from tests.oracles import plants

TICKS = 1_000_000


def slow(Q=1e-8, **changes):
    """A pressure with a time constant of 600 s, sampled at 1 kHz with a noise of 0.01."""
    a = np.exp(-1e-3 / 600)
    given = {"P0": 1.0, "y_offset": 101_325.0, "u_offset": 50.0, "dt": 1e-3} | changes
    return sp.CPLG.from_lds(a, 0.8 * (1 - a), 1.0, Q, 1e-4, **given)


MODELS = {
    "heater": lambda: heater(delay=3),
    "slow": slow,
    "slow, with a filter that remembers 100 s": lambda: slow(Q=1e-14),
    "slow, with its level in the state": lambda: slow(y_offset=0.0, x0=800.0, u_offset=0.0),
    "resonant": lambda: sp.CPLG.from_lds(
        **plants.resonant_plant(np.random.default_rng(0), 4, 1e-3)
    ),
    "coupled": lambda: sp.CPLG.from_lds(**plants.random_plant(np.random.default_rng(1), 4, 2, 2)),
}


def spoil(y, std):
    """Add single gaps throughout the first half, a long gap, and spikes."""
    rng = np.random.default_rng(0)
    y[: TICKS // 2][rng.random((TICKS // 2, y.shape[1])) < 0.01] = np.nan
    y[600_000:605_000] = np.nan
    y[5000::10_007] += 30 * std


def assert_close(found, expected):
    mean = np.max(np.abs(found.mean - expected.mean) / expected.std)
    std = np.max(np.abs(found.std / expected.std - 1))
    print(f"worst errors in standard deviations: mean {mean:.1e}, std {std:.1e}")
    assert max(mean, std) < 0.01


@pytest.mark.parametrize("kind", MODELS)
def test_a_filter_holds_for_a_million_ticks(compiled, kind):
    model, rng = MODELS[kind](), np.random.default_rng(2)
    rest = 1000.0 if "level" in kind else model.lds.u_offset
    swing = 3 if kind in ("resonant", "coupled") else 50
    u = rest + swing * rng.uniform(-1, 1, (8, len(model.lds.u_offset))).repeat(TICKS // 8, axis=0)
    y = model.simulate(u, seed=3).y.copy()
    spoil(y, model.filter().run(y[:99], u[:99]).std[-1, 0])
    c = compiled(model, "float", optimised=True)
    assert_close(c.run(y, u), model.filter(robust=True).run(y, u))
    assert not c.call("coarse")
    # A long forecast sums small changes too.
    f, (mean, std) = model.filter(robust=True), np.empty((2, 1000, y.shape[1]))
    c.call("init")
    c.run(y[:999], u[:999]), f.run(y[:999], u[:999])
    c.call("forecast", 1000, None, mean, std)
    assert_close(sp.Forecast(mean, std), f.forecast(1000))


@pytest.mark.parametrize(("model", "step"), [(heater(delay=3), 29.0), (slow(), 15.0)])
def test_a_controller_holds_for_a_million_ticks(compiled, model, step):
    setpoint, limits = model.lds.y_offset + step, (0.1, 99.9)
    controller = sp.PLQG(model, setpoint, limits, rate=model.dt * 5)
    noise = np.sqrt(model.lds.R) * np.random.default_rng(0).standard_normal((TICKS, 1))
    spoil(noise, np.sqrt(model.lds.R[0]))
    loads = np.repeat([[0.0], [-10.0]], TICKS // 2, axis=0)
    loop, setpoints = controller.engine(delivers=True), np.tile(setpoint, (TICKS, 1))
    y, u = simulate(loop, model, setpoints, loads, noise=noise)
    found = compiled(controller, "float", optimised=True).run(y + noise, u)
    assert_close(found, controller.design.observer.filter(robust=True).run(y + noise, u))
    error = np.abs(found.command[:-1] - u[1:]).max()
    print(f"worst command: {error:.1e} of a span of 100")
    assert error < 0.1
    assert limits[0] <= found.command.min() <= found.command.max() <= limits[1]


def test_a_psims_constant_state_does_not_drift(compiled):
    psim = trained_psim()
    model, u = linear(psim), np.random.default_rng(0).standard_normal((20_000, 1))
    y = model.simulate(u, seed=0).y
    assert_close(compiled(psim, "float").run(y, u), model.filter(robust=True).run(y, u))


def test_only_a_large_level_comes_in_as_double(compiled):
    assert compiled(heater(), "float").call("value_size") == 4
    assert compiled(slow(), "float").call("value_size") == 8


def test_the_stated_range_holds_and_the_c_says_when_it_is_left(compiled):
    model = heater()
    c = compiled(model, "float")
    for share, coarse in [(0.99, 0), (1.02, 1)]:
        u = np.full((20_000, 1), share * c.sources.ranges[0] / 0.8)
        y = model.simulate(u, seed=0).y
        c.call("init")
        assert_close(c.run(y, u), model.filter(robust=True).run(y, u))
        assert c.call("coarse") == coarse


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sp.PLQG(slow(), 103_000.0), r"y1 moves 1.68e\+03 from 101325"),
        (lambda: sp.CPLG.from_lds(0.9, 1, 1, 1e-40, 1e-40, P0=1e-40), "beyond float's range"),
        (lambda: sp.CPLG.from_lds(0.9, 1, 1, 1e-6, 1e-6, x0=1e6, P0=1), "y1 moves"),
        (lambda: sp.CPLG.from_lds(0.9, 1, 1, 1e-12, 1e-12, P0=1e12), "narrow P0"),
    ],
)
def test_what_float_cannot_hold_is_refused_with_the_remedy(make, cause):
    source = make()
    with pytest.raises(ModelError, match=f"float cannot hold.*{cause}.*precision double"):
        sp.export_c(source)
    assert sp.export_c(source, precision="double").ranges is None
