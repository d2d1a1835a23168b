import numpy as np
import pytest

import streamplg as sp
from streamplg.errors import DataError
from tests.models import heater

every_kind = pytest.mark.parametrize("kind", ["prbs", "steps", "multisine"])
LOWER, UPPER = np.array([0.1, -5.0, 1e6]), np.array([0.7, 5.0, 2e6])


@every_kind
@pytest.mark.parametrize("time_constant", [0.01, 1.7, 60])
def test_it_rests_and_then_spans_the_limits_uncorrelated(kind, time_constant):
    for seed in range(3):
        u = sp.excitation((LOWER, UPPER), time_constant, dt=0.5, kind=kind, seed=seed)
        assert (u[: max(round(6 * time_constant), 6)] == (LOWER + UPPER) / 2).all()
        np.testing.assert_array_equal([u.min(axis=0), u.max(axis=0)], [LOWER, UPPER])
        assert np.abs(np.corrcoef(u.T) - np.eye(3)).max() < 0.06


@every_kind
def test_a_rate_limit_holds_from_the_rest_on(kind):
    rate = np.array([0.01, np.inf, 1e5])
    u = sp.excitation((LOWER, UPPER), 10, dt=0.5, kind=kind, rate=rate, rest=LOWER)
    np.testing.assert_array_equal(u[0], LOWER)
    assert (np.abs(np.diff(u, axis=0)) <= rate * 0.5 * (1 + 1e-9)).all()
    assert ((u >= LOWER) & (u <= UPPER)).all()
    assert (np.ptp(u, axis=0) > 0.9 * (UPPER - LOWER)).all()


@every_kind
@pytest.mark.parametrize("time_constant", [2, 5, 200])
def test_it_moves_a_plant_of_that_time_constant(kind, time_constant):
    u = sp.excitation((-1, 1), time_constant, kind=kind)[:, 0]
    response = np.convolve(u, np.exp(-np.arange(len(u)) / time_constant) / time_constant)
    assert 0.35 < response[: len(u)].std() / u.std() < 0.95


@every_kind
def test_the_seed_and_the_duration_decide_it(kind):
    first, again, other = (
        sp.excitation((0, [1, 2]), 1, dt=0.1, duration=23, kind=kind, seed=seed)
        for seed in (0, 0, 1)
    )
    assert first.shape == (230, 2)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@every_kind
def test_a_heater_is_identified_from_it(kind):
    record = heater().simulate(sp.excitation((0, 100), 120, kind=kind, rest=0), seed=0)
    lds = sp.fit(record, order=1).lds
    assert (lds.H @ lds.B / (1 - lds.A)).item() == pytest.approx(0.8, rel=0.05)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"limits": 5}, "a pair"),
        ({"limits": (1, 1)}, "below its upper"),
        ({"limits": (0, np.inf)}, "finite"),
        ({"limits": ([0, 0], [1, 1, 1])}, "lower must be one number"),
        ({"time_constant": 0}, "time_constant"),
        ({"dt": np.nan}, "dt"),
        ({"duration": 100}, "at least 130 s"),
        ({"duration": 1e12}, "the limit is"),
        ({"rate": -1}, "rate"),
        ({"rest": 2}, "within the limits"),
        ({"kind": "chirp"}, "kind must be"),
    ],
)
def test_refusals_name_their_cause(change, cause):
    with pytest.raises(DataError, match=cause):
        sp.excitation(**{"limits": (0, 1), "time_constant": 10} | change)
