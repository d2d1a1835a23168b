"""Plants made by scipy from continuous time, whose numbers are known."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import signal

import streamplg as sp

DT = 0.5


def plant(numerator, denominator, delay=0):
    A, B, H, _, _ = signal.cont2discrete(signal.tf2ss(numerator, denominator), DT)
    n = len(A)
    chain = np.eye(n + delay, k=1)
    chain[:n] = 0
    chain[:n, :n] = A
    if delay:
        chain[:n, n], B = B[:, 0], np.eye(n + delay)[-1]
    H, noise = np.pad(H[0], (0, delay)), 1e-8 * np.diag(np.arange(n + delay) < n)
    return sp.CPLG.from_lds(chain, B, H, noise, 0.01, P0=noise, y_offset=300.0, dt=DT)


def shape(*arguments, ticks=2000):
    rng = np.random.default_rng(0)
    record = sp.Record(300 + rng.standard_normal(ticks), rng.uniform(0, 100, ticks))
    (response,) = sp.evaluate(plant(*arguments), record).responses
    return response.shape


@pytest.mark.parametrize("delay", [0, 1, 30])
@pytest.mark.parametrize(
    ("gain", "lags"),
    [(0.8, [120]), (-3e-5, [1.0]), (2, [100, 20]), (1e4, [8, 8]), (5, [900]), (2, [0.01])],
)
def test_lags(gain, lags, delay):
    denominator = np.poly(-1 / np.array(lags)) * np.prod(lags)
    found = shape([gain], denominator, delay)
    assert (found.kind, found.gain) == ("settles", approx(gain, rel=0.005))
    assert found.time_constants == approx([lag for lag in lags if lag > DT], rel=0.02)
    assert found.dead_time == approx(delay * DT, abs=0.05)


@pytest.mark.parametrize("damping", [0, 0.01, 0.2, 0.7])
@pytest.mark.parametrize("frequency", [0.05, 1.5])
def test_oscillation(frequency, damping):
    found = shape([3 * frequency**2], [1, 2 * damping * frequency, frequency**2], 6)
    assert (found.kind, found.gain) == ("oscillates", approx(3, rel=0.01))
    assert found.period == approx(2 * np.pi / frequency / np.sqrt(1 - damping**2), rel=0.01)
    assert (found.damping, found.dead_time) == approx((damping, 3), abs=0.01)


@pytest.mark.parametrize("leak", [0, 1e-5, -1e-5])
@pytest.mark.parametrize("lags", [[], [10]])
def test_an_integrator_has_a_rate(lags, leak):
    found = shape([0.02], np.polymul([1, leak], [*lags, 1]), 8)
    assert (found.kind, found.gain) == ("integrates", approx(0.02, rel=0.01))
    assert found.time_constants == approx(lags, rel=0.02)
    assert found.dead_time == approx(4, abs=0.1)


@pytest.mark.parametrize(
    ("numerator", "denominator", "kind"),
    [
        ([1], [1, -0.01], "unstable"),
        ([1], [1, -3], "unstable"),
        ([1], [1, -0.05, 1], "unstable"),
        ([1], [1, 0, 0], "unstable"),
        ([1, 0], [1, 0.1, 1], "returns"),
    ],
)
def test_plants_with_no_gain_to_give(numerator, denominator, kind):
    assert shape(numerator, denominator).kind == kind


def test_a_shape_that_the_numbers_miss_says_so():
    assert shape([30, 1], [50, 15, 1]).misfit > 0.1 > 0.001 > shape([1], [50, 15, 1]).misfit


def test_each_pair_has_its_own_response_unless_its_effect_is_unknown():
    model = sp.CPLG.from_lds(0.5 * np.eye(2), [[1, 0], [2, 3]], np.eye(2), np.eye(2), np.eye(2))
    record = model.simulate(np.random.default_rng(0).standard_normal((100, 2)), seed=0)
    gains = {(r.action, r.observation): r.shape.gain for r in sp.evaluate(model, record).responses}
    expected = {("u1", "y1"): 2, ("u1", "y2"): 4, ("u2", "y1"): 0, ("u2", "y2"): 6}
    assert gains == approx(expected, abs=0.01)
    model.unknown_effects = {"u1": "it never changes"}
    assert {r.action for r in sp.evaluate(model, record).responses} == {"u2"}
