"""Simple feeds, and errors on them."""

import numpy as np
from scipy.signal import lfilter


def lag(rng, u, noise=0.1, pole=0.9, gain=0.5):
    """A first-order plant behind a noisy sensor."""
    return lfilter([0, gain], [1, -pole], u) + noise * rng.standard_normal(len(u))


def errors(out, y, ahead=1):
    """Return the error of the forecast made at each tick, (T − ahead, p)."""
    return y.reshape(len(y), -1)[ahead:] - out.mean[:-ahead, ahead - 1]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
