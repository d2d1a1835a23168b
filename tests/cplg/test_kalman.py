"""A cPLG's filter is a Kalman filter."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import streamplg as sp
from tests.oracles import kalman, plants

seeds = st.integers(0, 2**32).map(np.random.default_rng)
orders, channels, actions = st.integers(1, 32), st.integers(1, 4), st.integers(0, 3)
shares = st.sampled_from([0.0, 0.02, 0.3])


def assert_kalman(plant, y, u, horizon=3):
    mean, std = kalman.forecasts(plant, y, u, horizon)
    out = sp.CPLG.from_lds(**plant).filter().run(y, u, horizon)
    assert np.max(np.abs(out.mean - mean) / std) < 1e-8
    assert np.max(np.abs(out.std - std) / std) < 1e-8


@given(seeds, orders, channels, actions, shares)
def test_stable_plants(rng, n, p, l, missing):
    plant = plants.random_plant(rng, n, p, l)
    assert_kalman(plant, *plants.simulate(rng, plant, 300, missing))


@pytest.mark.parametrize(("n", "p"), [(1, 9), (7, 20), (13, 5), (40, 1), (41, 18)])
def test_many_states_and_channels_far_ahead(n, p):
    rng = np.random.default_rng(n)
    plant = plants.random_plant(rng, n, p, 2)
    assert_kalman(plant, *plants.simulate(rng, plant, 30, 0.3), horizon=45)


@given(seeds, orders, channels, actions, shares)
def test_integrating_plants(rng, n, p, l, missing):
    plant = plants.integrating_plant(rng, n, p, l)
    assert_kalman(plant, *plants.simulate(rng, plant, 300, missing))


@given(seeds, orders, channels, shares)
def test_unstable_plants_up_to_a_million_deviations(rng, n, p, missing):
    plant = plants.random_plant(rng, n, p, radius=1.05)
    y, u = plants.simulate(rng, plant, 400, missing)
    _, std = kalman.forecasts(plant, y, u)
    end = np.argmax(np.any(np.abs(y) > 1e6 * std[:, 0], axis=1)) or len(y)
    assert_kalman(plant, y[:end], u[:end])


@pytest.mark.parametrize(("n", "dt"), [(4, 0.001), (6, 0.01), (8, 0.05), (32, 0.001)])
@pytest.mark.parametrize(("p", "missing"), [(1, 0.0), (1, 0.1), (3, 0.1)])
def test_fast_sampled_plants(n, dt, p, missing):
    rng = np.random.default_rng(n)
    plant = plants.resonant_plant(rng, n, dt, p)
    assert_kalman(plant, *plants.simulate(rng, plant, 3000, missing))


def test_a_slow_plant_does_not_settle_early():
    rng = np.random.default_rng(0)
    plant = plants.random_plant(rng, 1) | {"A": np.eye(1) * np.exp(-1e-3 / 600)}
    plant |= {"Q": np.eye(1) * 1e-8, "B": np.eye(1) * 1e-4, "H": np.eye(1), "R": np.eye(1)}
    assert_kalman(plant, *plants.simulate(rng, plant, 200_000), horizon=1)


@given(seeds, st.integers(1, 12), channels)
def test_the_units_of_states_and_channels_do_not_matter(rng, n, p):
    plant = plants.random_plant(rng, n, p)
    y, u = plants.simulate(rng, plant, 100, 0.1)
    mean, std = kalman.forecasts(plant, y, u, 3)
    x, c = 10 ** rng.uniform(-8, 8, (n, 1)), 10 ** rng.uniform(-8, 8, (p, 1))
    A, B, H, Q, R, x0, P0 = plant.values()
    model = sp.CPLG.from_lds(
        x * A / x.T, x * B, c * H / x.T, x * Q * x.T, c * R * c.T, x[:, 0] * x0, x * P0 * x.T
    )
    out = model.filter().run(y * c.T, u, 3)
    assert np.max(np.abs(out.mean / c.T - mean) / std) < 1e-8
    assert_allclose(out.std / c.T, std, rtol=1e-8)


@given(seeds, st.integers(1, 12), channels, shares, st.booleans())
def test_correlated_noise(rng, n, p, missing, innovations_form):
    plant = plants.random_plant(rng, n, p)
    noise = plants.covariance(rng, p + n)
    if innovations_form:
        loading = np.vstack([np.eye(p), 0.1 * rng.standard_normal((n, p))])
        noise = loading @ noise[:p, :p] @ loading.T
    plant |= {"R": noise[:p, :p], "S": noise[p:, :p], "Q": noise[p:, p:]}
    y, u = plants.simulate(rng, plant, 150, missing)
    mean, std = kalman.correlated_forecasts(plant, y, u)
    out = sp.CPLG.from_lds(**plant).filter().run(y, u)
    assert np.max(np.abs(out.mean[:, 0] - mean) / std) < 1e-8
    assert_allclose(out.std[:, 0], std, rtol=1e-8)


def test_offsets_and_a_direct_term():
    rng = np.random.default_rng(1)
    plant = plants.random_plant(rng, 3, 2, 2)
    y, u = plants.simulate(rng, plant, 100, 0.1)
    mean, _ = kalman.forecasts(plant, y, u)
    D, y_offset, u_offset = rng.standard_normal((2, 2)), [101325.0, -4.0], [50.0, 3.0]
    model = sp.CPLG.from_lds(**plant, D=D, y_offset=y_offset, u_offset=u_offset)
    out = model.filter().run(y + u @ D.T + y_offset, u + u_offset)
    assert_allclose(out.mean[:-1, 0], mean[:-1, 0] + u[1:] @ D.T + y_offset, rtol=0, atol=1e-8)


@given(seeds, st.integers(1, 12), channels, shares)
def test_likelihood_latent_state_and_denoised_observation(rng, n, p, missing):
    plant = plants.random_plant(rng, n, p)
    if n > 1:  # a state that no sensor sees, though the others drive it
        plant["A"][:, 0], plant["H"][:, 0] = 0.5 * np.eye(n)[0], 0.0
    y, u = plants.simulate(rng, plant, 120, missing)
    result = kalman.statsmodels_filter(plant, y, u).filter()
    x, P, H = result.filtered_state.T, result.filtered_state_cov.transpose(2, 0, 1), plant["H"]
    model = sp.CPLG.from_lds(**plant)
    assert model.log_likelihood(sp.Record(y, u)) == pytest.approx(result.llf, rel=1e-9)
    f = model.filter()
    out = f.track(y, u)
    assert_allclose(out.state, x, rtol=1e-8, atol=1e-8)
    assert_allclose(out.covariance, P, rtol=1e-8, atol=1e-8)
    assert_allclose(out.observation, x @ H.T, rtol=1e-8, atol=1e-8)
    assert_allclose(out.observation_std**2, np.diagonal(H @ P @ H.T, axis1=1, axis2=2), atol=1e-8)
    assert_allclose(f.estimate().state, x[-1], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("process_noise", [0.0, 1e-12, 1.0])
def test_variances_stay_positive_from_a_vast_prior_with_two_exact_sensors(process_noise):
    A, H = [[1.0, 1.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 0.0]]
    eye = np.eye(2)
    f = sp.CPLG.from_lds(A, None, H, process_noise * eye, 1e-12 * eye, [0, 0], 1e12 * eye).filter()
    ramp = 0.001 * np.arange(1e6)
    out = f.run(np.column_stack([ramp, ramp]))
    assert np.all((out.std >= 1e-6) & np.isfinite(out.std))
    assert_allclose(out.mean[1:-1, 0, 0], ramp[2:], rtol=0, atol=1e-6)
    assert np.all(np.diag(f.estimate().covariance) > 0)


def test_noise_free_duplicate_sensors():
    f = sp.CPLG.from_lds(0.5, None, [[1.0], [1.0]], 1.0, np.zeros((2, 2)), 0.0, 1.0).filter()
    out = f.run([[2.0, 2.0], [np.nan, 4.0], [6.0, 6.0]])
    assert_allclose(out.mean[:, 0, 0], [1, 2, 3])
    assert_allclose(out.std, 1)


def test_an_unstable_plant_is_found_again_after_a_gap_that_overflows():
    f = sp.CPLG.from_lds(1.5, None, 1.0, 1.0, 0.01, 0.0, 1.0).filter()
    out = f.run(np.r_[np.full(5000, np.nan), np.full(200, 2.0)])
    assert np.isfinite(out.mean).all()
    assert out.mean[-1].item() == pytest.approx(3.0, abs=0.05)


def test_simulations_have_the_models_law():
    rng = np.random.default_rng(2)
    plant = plants.random_plant(rng, 3, 2)
    record = sp.CPLG.from_lds(**plant).simulate(rng.standard_normal(20_000), seed=3)
    mean, std = kalman.forecasts(plant, record.y, record.u)
    errors = (record.y[1:] - mean[:-1, 0]) / std[:-1, 0]
    assert_allclose(errors.mean(axis=0), 0, atol=0.03)
    assert_allclose(errors.std(axis=0), 1, atol=0.03)
    assert_allclose(np.mean(errors[1:] * errors[:-1], axis=0), 0, atol=0.03)
