"""The shortcuts, each against the slow and obvious computation."""

from types import SimpleNamespace

import numpy as np

from streamplg.fitting.autoregression import autoregression
from streamplg.fitting.conversion import to_model
from streamplg.fitting.dataset import dataset
from streamplg.fitting.gaps import _ANCHOR, _draw
from streamplg.fitting.moments import window_moments
from streamplg.fitting.subspace import Subspace
from streamplg.fitting.trial import Trial
from tests.fitting.plants import random_plant

PLANT = random_plant(3, 2)


def test_window_moments_equal_the_stacked_windows():
    random = np.random.default_rng(0)
    z, used = random.standard_normal((30_000, 3)), random.random(30_000) < 0.6
    used[:5] = False
    windows = np.hstack([z[np.flatnonzero(used) - k] for k in range(6)])
    moments = window_moments(z, used, 5)
    np.testing.assert_allclose(moments.products, windows.T @ windows, atol=1e-8)
    np.testing.assert_allclose(moments.mean, windows.mean(axis=0), atol=1e-12)


def test_a_draw_with_no_noise_is_the_least_squares_filling():
    data = dataset([PLANT.log(60), PLANT.log(40, seed=1)])
    arx = autoregression(data.moments(data.z, 3), 2)
    gaps = np.nonzero(np.random.default_rng(0).random((100, 2)) < 0.4)

    def errors(values):
        z = data.z.copy()
        z[gaps] = values
        ticks = np.flatnonzero(data.age >= 3)
        past = np.hstack([z[ticks - k] for k in (1, 2, 3)])
        e = z[ticks, :2] - past @ arx.coefficients.T - arx.constant
        white = np.linalg.solve(np.linalg.cholesky(arx.noise), e.T)
        return np.append(white, _ANCHOR**0.5 * (values - data.z[gaps]))

    base = errors(np.zeros(len(gaps[0])))
    slopes = np.column_stack([errors(unit) - base for unit in np.eye(len(gaps[0]))])
    z = data.z.copy()
    _draw(z, data.z, data.age, gaps, arx, SimpleNamespace(standard_normal=np.zeros))
    np.testing.assert_allclose(z[gaps], np.linalg.lstsq(slopes, -base)[0], atol=1e-7)


def test_a_trial_gives_the_filters_errors():
    log = PLANT.log(1000)
    data = dataset([log])
    system = Subspace(data.moments(data.z, 8), 2).system(3)
    mean = to_model(system, data).filter().run(log.y, log.u, 3).mean
    rows = np.arange(500, 900)
    errors = (log.y[rows[:, None] + [1, 2, 3]] - mean[rows]) / data.scale[:2]
    found = Trial(data, data.z, slice(500, 900), 3).errors(system)
    np.testing.assert_allclose(found, np.sum(errors**2, axis=0), rtol=1e-7)
