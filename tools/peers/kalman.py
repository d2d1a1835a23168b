"""Other Kalman filters, each set up for speed.

Each takes a plant and its data, and returns a job. A job filters the data from the start, and
returns the last forecast of y, so that its answer can be checked.
"""

import cv2
import jax
import kalman
import numpy as np
import simdkalman
from dynamax.linear_gaussian_ssm import inference
from statsmodels.tsa.statespace import kalman_filter as sm
from statsmodels.tsa.statespace import kalman_smoother

from tests.oracles.kalman import statsmodels_filter

jax.config.update("jax_enable_x64", True)


def fast_kalman(plant, y, u):
    """It takes no actions, so the effect of one scalar action is added by hand."""
    A, B, H, Q, R, x0, P0 = plant.values()
    flat = [matrix.ravel().tolist() for matrix in (x0, P0, A, Q, H, R)]
    samples = list(zip(y.tolist(), u[:, 0].tolist(), strict=True))
    b = np.linalg.solve(A, B)[:, 0].tolist()  # `update` predicts before it corrects

    def job():
        f = kalman.LinearKalmanFilter(len(A), len(H), *flat)
        for y_t, u_t in samples:
            f.update(y_t)
            f.x = [x + gain * u_t for x, gain in zip(f.x, b)]  # noqa: B905 (strict= is slow)
        return H @ A @ f.x

    return job


def opencv(plant, y, u):
    A, B, H, Q, R, x0, P0 = plant.values()
    samples = list(zip(y[..., None], u[..., None], strict=True))

    def job():
        f = cv2.KalmanFilter(len(A), len(H), B.shape[1], cv2.CV_64F)
        f.transitionMatrix, f.controlMatrix, f.measurementMatrix = A, B, H
        f.processNoiseCov, f.measurementNoiseCov = Q, R
        f.statePre, f.errorCovPre = x0[:, None].copy(), P0.copy()
        for y_t, u_t in samples:
            f.correct(y_t)
            f.predict(u_t)
        return H @ f.statePre[:, 0]

    return job


def statsmodels(plant, y, u, univariate):
    """Its compiled loop alone, storing only the forecasts and free to freeze its covariance."""
    f = statsmodels_filter(plant, y, u)
    f.tolerance, f.filter_univariate = 1e-19, univariate
    f.set_conserve_memory(sm.MEMORY_CONSERVE & ~sm.MEMORY_NO_FORECAST)
    return lambda: plant["H"] @ np.asarray(f._filter().predicted_state)[:, -1]


def statsmodels_smoother(plant, y, u, univariate, covariances):
    """Its compiled loops alone. This job returns the first smoothed state."""
    f = statsmodels_filter(plant, y, u, kalman_smoother.KalmanSmoother)
    f.tolerance, f.filter_univariate = 1e-19, univariate
    f.set_smoother_output(0, smoother_state=True, smoother_state_cov=covariances)

    def job():
        f._filter()
        return np.asarray(f._smooth().smoothed_state)[:, 0]

    return job


def dynamax(plant, y, u, separate=False):
    """Filter y (T, streams, p). Only with `separate` priors does it compute many covariances."""
    A, B, H, Q, R, x0, P0 = map(jax.numpy.asarray, plant.values())

    def one(prior, y, u):
        params = inference.make_lgssm_params(x0, prior, A, Q, H, R, dynamics_input_weights=B)
        return inference.lgssm_filter(params, y, u).filtered_means

    every = jax.jit(jax.vmap(one, in_axes=(0 if separate else None, 1, 1), out_axes=1))
    priors = jax.numpy.tile(P0, (y.shape[1], 1, 1)) if separate else P0
    readout, drive = plant["H"] @ plant["A"], u[-1] @ (plant["H"] @ plant["B"]).T
    y, u = jax.device_put(y), jax.device_put(np.roll(u, 1, axis=0))  # its u[t] acts on x[t]
    return lambda: np.asarray(every(priors, y, u))[-1] @ readout.T + drive


def simd_kalman(plant, y):
    """It takes no actions."""
    A, _, H, Q, R, x0, P0 = plant.values()
    data = np.ascontiguousarray(y.transpose(1, 0, 2))
    means, priors = np.tile(x0[:, None], (len(data), 1, 1)), np.tile(P0, (len(data), 1, 1))

    def job():
        mean, covariance = means, priors
        for t in range(data.shape[1]):
            mean, covariance = simdkalman.primitives.update(
                mean, covariance, H, R, data[:, t, :, None]
            )
            mean, covariance = simdkalman.primitives.predict(mean, covariance, A, Q)
        return mean[..., 0] @ H.T

    return job
