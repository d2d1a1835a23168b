import tracemalloc

import numpy as np
import pytest

import streamplg as sp
from streamplg.cplg import smoother
from streamplg.errors import DataError
from tests.oracles import kalman, plants


def assert_equals_statsmodels(plant, y, u, tolerance=1e-8):
    model, record, H = sp.CPLG.from_lds(**plant), sp.Record(y, u), plant["H"]
    n = model.order
    means, joint = kalman.smoothed(plant, y, u)
    x, P = means[:, :n], joint[:, :n, :n]
    found, filled = model.smooth(record), model.fill(record)
    np.testing.assert_allclose(found.state, x, atol=tolerance, rtol=1e-10)
    np.testing.assert_allclose(found.covariance, P, atol=tolerance, rtol=1e-10)
    np.testing.assert_allclose(found.observation, x @ H.T, atol=tolerance, rtol=1e-10)
    variances = np.einsum("ij,tjk,ik->ti", H, P, H)
    np.testing.assert_allclose(found.observation_std**2, variances, atol=tolerance, rtol=1e-10)
    np.testing.assert_allclose(filled.y, x @ H.T + means[:, n:], atol=tolerance, rtol=1e-10)
    np.testing.assert_array_equal(filled.y[~np.isnan(y)], y[~np.isnan(y)])


def innovations_plant(rng, n, p):
    plant = plants.random_plant(rng, n, p, radius=0.7)
    K, R = 0.05 * rng.standard_normal((n, p)), plant["R"]
    return plant | {"Q": K @ R @ K.T, "S": K @ R}


def delayed_plant(rng):
    """Its middle states hold past actions, so they are known exactly."""
    first = np.diag([1.0, 0, 0, 0, 1])
    A = np.diag([1.0, 1, 1, 0], k=1) + np.diag([0.9, 0, 0, 0, 0.5])
    A[0, 4] = 0.3
    known = {"A": A, "B": np.eye(5)[:, [3]], "H": np.eye(5)[:1], "Q": first, "P0": first}
    return plants.random_plant(rng, 5) | known


PLANTS = {
    "scalar": lambda rng: plants.random_plant(rng, 1),
    "no actions": lambda rng: plants.random_plant(rng, 3, 2, 0),
    "more sensors than states": lambda rng: plants.random_plant(rng, 2, 5),
    "large": lambda rng: plants.random_plant(rng, 17, 4, 2),
    "integrating": lambda rng: plants.integrating_plant(rng, 4, 2),
    "1 kHz": lambda rng: plants.resonant_plant(rng, 8, 1e-3),
    "innovations": lambda rng: innovations_plant(rng, 4, 1),
    "innovations, three sensors": lambda rng: innovations_plant(rng, 5, 3),
    "dead time": delayed_plant,
    "known start": lambda rng: plants.random_plant(rng, 4) | {"P0": np.zeros((4, 4))},
    "no process noise": lambda rng: plants.random_plant(rng, 4) | {"Q": np.zeros((4, 4))},
    "no sensor noise": lambda rng: plants.random_plant(rng, 4, 2) | {"R": np.zeros((2, 2))},
}


@pytest.mark.parametrize("missing", [0.0, 0.003, 0.3])
@pytest.mark.parametrize("name", PLANTS)
def test_it_equals_statsmodels(name, missing, monkeypatch):
    monkeypatch.setattr(smoother, "_TAPE", 2**16)  # several stretches
    rng = np.random.default_rng(3)
    plant = PLANTS[name](rng)
    assert_equals_statsmodels(plant, *plants.simulate(rng, plant, 1500, missing))


def test_gaps_at_both_ends_and_a_dead_channel():
    rng = np.random.default_rng(0)
    plant = plants.random_plant(rng, 3, 2)
    y, u = plants.simulate(rng, plant, 400)
    y[:30] = y[-30:] = y[:, 1] = np.nan
    assert_equals_statsmodels(plant, y, u)


def test_a_prior_nineteen_orders_broader_than_the_result():
    """With no process noise, the first state is a least-squares estimate."""
    rng = np.random.default_rng(0)
    plant = plants.resonant_plant(rng, 4, 0.01) | {"Q": np.zeros((4, 4)), "R": np.eye(1) * 1e-4}
    y, _ = plants.simulate(rng, plant | {"B": np.zeros((4, 0))}, 2000)
    A, H = plant["A"], plant["H"]
    model = sp.CPLG.from_lds(A, None, H, plant["Q"], 1e-4, P0=1e12 * np.eye(4))
    M = np.vstack([H @ np.linalg.matrix_power(A, t) for t in range(len(y))])
    found = model.smooth(sp.Record(y))
    np.testing.assert_allclose(found.state[0], np.linalg.lstsq(M, y[:, 0])[0], atol=1e-7)
    P = 1e-4 * np.linalg.inv(M.T @ M)
    for covariance in found.covariance[:10]:
        np.testing.assert_allclose(covariance, P, atol=1e-4 * P[0, 0])
        P = A @ P @ A.T


def test_a_repeated_noise_free_sensor_fills_its_twin():
    model = sp.CPLG.from_lds(0.9, None, [[1.0], [2.0]], 1.0, np.zeros((2, 2)), P0=1.0)
    filled = model.fill(sp.Record([[1.0, 2.0], [np.nan, 6.0], [2.0, np.nan]]))
    np.testing.assert_allclose(filled.y, [[1, 2], [3, 6], [2, 4]])


def test_offsets_a_direct_term_and_held_actions():
    rng = np.random.default_rng(0)
    plant = plants.random_plant(rng, 3, 2)
    y, u = plants.simulate(rng, plant, 100, 0.2)
    u[0], u[10:20] = 0.0, u[9]
    D, shift = np.array([[2.0], [-1.0]]), np.array([20.0, 30.0])
    model = sp.CPLG.from_lds(**plant, D=D, y_offset=shift, u_offset=5.0)
    record = sp.Record(y + shift + u @ D.T, u + 5, 0.5, observations=["a", "b"], actions=["q"])
    record.u[0] = record.u[10:20] = np.nan
    filled, plain = model.fill(record), sp.CPLG.from_lds(**plant).fill(sp.Record(y, u))
    np.testing.assert_allclose(filled.y, plain.y + shift + u @ D.T)
    np.testing.assert_array_equal(filled.u, record.u)
    assert filled.signals == record.signals
    assert np.isnan(record.y).any()
    last = model.filter().track(record.y, record.u).observation[-1]
    np.testing.assert_allclose(model.smooth(record).observation[-1], last)


def test_an_unstable_state_that_no_sensor_sees_does_no_harm():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(3000) < 0.1, np.nan, rng.standard_normal(3000))
    both = sp.CPLG.from_lds(np.diag([0.9, 2.0]), None, [1.0, 0.0], np.eye(2), 1.0, P0=np.eye(2))
    seen = sp.CPLG.from_lds(0.9, None, 1.0, 1.0, 1.0, P0=1.0)
    found, wanted = (model.smooth(sp.Record(y)) for model in (both, seen))
    np.testing.assert_allclose(found.observation, wanted.observation, atol=1e-10)
    np.testing.assert_allclose(found.observation_std, wanted.observation_std)


def test_an_unstable_plant_is_smoothed_across_a_gap_or_refused():
    model, y = sp.CPLG.from_lds(1.1, None, 1.0, 1.0, 1.0, P0=1.0), np.ones(5000)
    y[100:250] = np.nan
    assert np.abs(model.fill(sp.Record(y)).y).max() < 2
    for end in (1000, 5000):
        y[100:end] = np.nan
        with pytest.raises(DataError, match="too long to smooth"):
            model.fill(sp.Record(y))


def test_filling_keeps_no_matrix_for_each_tick():
    rng = np.random.default_rng(0)
    plant = plants.random_plant(rng, 24)
    model, record = sp.CPLG.from_lds(**plant), sp.Record(*plants.simulate(rng, plant, 20_000, 0.1))
    model.fill(record[:50])
    tracemalloc.start()
    model.fill(record)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * len(record) * 24**2 / 4


def test_odd_and_wrong_input():
    model = sp.CPLG.from_lds(**plants.random_plant(np.random.default_rng(0), 3))
    assert model.smooth(model.simulate(0)).covariance.shape == (0, 3, 3)
    with pytest.raises(DataError, match="give one Record"):
        model.smooth(np.zeros(5))
    with pytest.raises(DataError, match="y must have shape"):
        model.fill(sp.Record(np.zeros((5, 2)), np.zeros(5)))
    wide = sp.CPLG.from_lds(0.5 * np.eye(64), None, np.ones(64), np.eye(64), 1.0)
    with pytest.raises(DataError, match="in parts"):
        wide.smooth(sp.Record(np.zeros(300_000)))


def test_observations_alone_need_no_room_for_states():
    model = sp.CPLG.from_lds(**plants.random_plant(np.random.default_rng(0), 5, 2))
    record = model.simulate(300, seed=0)
    record.y[100:120] = np.nan
    whole, light = model.smooth(record), model.smooth(record, states=False)
    assert light.covariance.size == light.state.size == 0
    assert np.array_equal(light.observation, whole.observation)
    assert np.array_equal(light.observation_std, whole.observation_std)
