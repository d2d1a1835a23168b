"""Missing observations, filled in by stochastic EM.

An interpolated value is smoother than a measured one, and a model fitted to it trusts the sensor
too much. So each gap is instead drawn from what the long ARX model allows, given the samples on
both sides; the ARX model is fitted again; and so on. A draw is one banded least-squares problem.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solveh_banded

from streamplg.fitting.autoregression import Autoregression, akaike_window, autoregression
from streamplg.fitting.dataset import Dataset
from streamplg.records import Array

_BAND = 2**22  # numbers in one banded system
_ANCHOR = 0.01  # the precision that ties a draw to the interpolation, where nothing else does


def filled(data: Dataset, longest: int) -> Array:
    """Return z with no NaN. The draws are seeded, so the same data give the same model."""
    missing = np.isnan(data.z)
    if not missing.any():
        return data.z
    anchor = _interpolated(data.z, data.age)
    z, random = anchor.copy(), np.random.default_rng(0)
    lags = longest
    # EM closes less of the distance in each round as more is missing.
    for _ in range(4 + int(30 * missing.mean(axis=0).max())):
        moments = data.moments(z, min(2 * lags + 8, longest))  # a round changes the lags little
        lags = akaike_window(moments, data.p)
        arx = autoregression(moments.shortened(lags), data.p)
        step = max(_BAND // (lags * data.p**2), 2 * lags)
        for first in range(0, len(z), step):
            near = slice(max(first - lags, 0), first + step + lags)
            ticks, channels = np.nonzero(missing[first : first + step])
            if len(ticks):
                gaps = ticks + first - near.start, channels
                _draw(z[near], anchor[near], data.age[near], gaps, arx, random)
    return z


def _interpolated(z: Array, age: NDArray[np.intp]) -> Array:
    # Stretches are placed far apart, so that a gap at the end of one takes nothing from the next.
    time = np.arange(len(z)) + len(z) * np.cumsum(age == 0, dtype=float)
    known = ~np.isnan(z)
    return np.column_stack(
        [np.interp(time, time[k], column[k]) for column, k in zip(z.T, known.T, strict=True)]
    )


def _draw(
    z: Array,
    anchor: Array,
    age: NDArray[np.intp],
    gaps: tuple[NDArray[np.intp], NDArray[np.intp]],
    arx: Autoregression,
    random: np.random.Generator,
) -> None:
    """Replace z[gaps] by the values that bring the whitened errors closest to fresh noise."""
    (T, m), p, (ticks, channels) = z.shape, len(arx.noise), gaps
    whiten = np.linalg.inv(np.linalg.cholesky(arx.noise))
    taps = (whiten @ np.hstack([np.eye(p, m), -arx.coefficients])).reshape(p, -1, m).swapaxes(0, 1)
    lags = len(taps) - 1

    errors = random.standard_normal((T - lags, p)) - whiten @ arx.constant
    for k, tap in enumerate(taps):
        errors += z[lags - k : T - k] @ tap.T
    errors = np.pad(errors * (age[lags:, None] >= lags), [(lags, lags), (0, 0)])
    gradient = _ANCHOR * (z[gaps] - anchor[gaps])
    for k, tap in enumerate(taps):
        gradient += np.einsum("ij,ji->i", errors[ticks + k], tap[:, channels])

    # overlap[d, k] sums taps[r]' taps[r + d] over r < k: the coupling of two gaps d ticks apart.
    overlap = np.zeros((lags + 2, lags + 2, p, p))
    for d in range(lags + 1):
        terms = taps[: lags + 1 - d, :, :p].swapaxes(1, 2) @ taps[d:, :, :p]
        overlap[d, 1 : len(terms) + 1] = terms
    overlap = overlap.cumsum(axis=1)
    # A gap enters the errors from `low` to before `high` ticks later, within its stretch.
    ends = np.append(np.flatnonzero(age == 0), T)
    end = ends[np.searchsorted(ends, ticks, side="right")]
    high = np.minimum(end - ticks, lags + 1)
    low = np.clip(lags - np.minimum(age[ticks], ticks), 0, high)
    count = len(ticks)
    width = np.max(np.searchsorted(ticks, ticks + lags, side="right") - np.arange(count))
    band = np.zeros((width, count))
    for b in range(width):
        d = np.minimum(ticks[b:] - ticks[: count - b], lags + 1)
        pair = channels[b:], channels[: count - b]
        band[b, : count - b] = overlap[d, high[b:], *pair] - overlap[d, low[b:], *pair]
    band[0] = band[0] * (1 + 1e-12) + _ANCHOR
    z[gaps] -= solveh_banded(band, gradient, lower=True, check_finite=False)
