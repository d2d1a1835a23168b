"""Plants and gaps at the edge of what the kernels take."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamplg as sp
from tests.oracles import plants

FENCE = 1e300


def test_an_unstable_state_that_no_sensor_sees_never_touches_the_forecasts():
    y = 3 + np.random.default_rng(0).standard_normal((3000, 2))
    y[::7, 1] = np.nan  # the bank's second stream has a covariance of its own
    seen = sp.CPLG.from_lds(0.9, None, 1.0, 1.0, 1.0, 0.0, 1.0)
    A, eye = [[0.9, 0.0], [1.0, 1.5]], np.eye(2)
    model = sp.CPLG.from_lds(A, None, [[1.0, 0.0]], eye, 1.0, [0, 0], eye)
    bank, banked = model.bank(2), []
    for row in y:
        bank.step(row)
        banked.append(bank.forecast(1).mean)
    for k in range(2):
        out, expected = model.filter().run(y[:, k]), seen.filter().run(y[:, k])
        assert_allclose(out.mean, expected.mean, atol=1e-10)
        assert_allclose(out.std, expected.std, atol=1e-10)
        assert_allclose(np.array(banked)[:, k], expected.mean, atol=1e-10)


@pytest.mark.parametrize("channel", range(3))
def test_any_channel_of_an_unstable_plant_may_be_silent_until_it_overflows(channel):
    eye, y = np.eye(3), np.full((3200, 3), 2.0)
    y[:3000, channel] = np.nan
    A = np.diag(0.5 + eye[channel])
    out = sp.CPLG.from_lds(A, None, eye, eye, 0.01 * eye, np.zeros(3), eye).filter().run(y)
    assert np.isfinite(out.mean).all()
    assert out.std.max() < 1e100
    assert_allclose(out.mean[-1, 0], 2 * np.diag(A), atol=0.05)


def test_a_bank_takes_redundant_and_missing_channels_side_by_side():
    model = sp.CPLG.from_lds(0.5, None, [[1.0], [1.0]], 1.0, np.zeros((2, 2)), 0.0, 1.0)
    rng = np.random.default_rng(0)
    y = rng.standard_normal((30, 11, 1)).repeat(2, axis=2)
    y[rng.random(y.shape) < 0.4] = np.nan
    bank, runs = model.bank(11), [model.filter().run(y[:, k], horizon=2) for k in range(11)]
    for t, rows in enumerate(y):
        bank.step(rows)
        assert_allclose(bank.forecast(2).mean, [run.mean[t] for run in runs], atol=1e-12)
        assert_allclose(bank.forecast(2).std, [run.std[t] for run in runs], atol=1e-12)


@pytest.mark.parametrize("p", [1, 2, 5])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 9])
def test_kernels_stay_inside_their_arrays(n, p):
    fences = []

    def fenced(array, shift):
        """Return a copy that lies between two runs of `FENCE`."""
        before, after = np.full(64 + shift, FENCE), np.full(64, FENCE)
        whole = np.concatenate([before, array.ravel(), after])
        fences.extend([whole[: len(before)], whole[-64:]])
        return whole[len(before) : -64].reshape(array.shape)

    rng = np.random.default_rng(n)
    plant = plants.random_plant(rng, n, p)
    model, (y, u) = sp.CPLG.from_lds(**plant), plants.simulate(rng, plant, 20, 0.3)
    expected = model.filter().run(y, u, 3)
    for shift in range(8):  # every alignment
        f, bank = model.filter(), model.bank(9)
        f._params, f._memory = fenced(f._params, shift), fenced(f._memory, shift)
        bank._arrays = type(bank._arrays)(
            *(fenced(array, shift) if array.dtype == float else array for array in bank._arrays)
        )
        assert np.array_equal(f.run(y, u, 3).std, expected.std)
        for y_t, u_t in zip(y, u, strict=True):
            bank.step(np.tile(y_t, (9, 1)), np.tile(u_t, (9, 1)))
        assert_allclose(bank.forecast(3).mean, [expected.mean[-1]] * 9, atol=1e-10)
    assert np.all(np.concatenate(fences) == FENCE)
