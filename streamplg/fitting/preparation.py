"""A log made ready for fitting: gaps filled, and actions that it cannot explain set aside."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplg.fitting.autoregression import akaike_window, feedback, opposition
from streamplg.fitting.dataset import Dataset
from streamplg.fitting.effects import controlled, independent, redundant
from streamplg.fitting.gaps import filled
from streamplg.fitting.moments import Moments
from streamplg.fitting.subspace import HORIZON
from streamplg.fitting.windows import longest_window, shortest_window

_FEEDBACK = 0.1  # the share of an action's surprise that marks it as a controller's


class Log(NamedTuple):
    data: Dataset
    whole: Dataset  # the same with its gaps filled
    moments: Moments  # of the longest window
    lags: int  # that an ARX model needs
    reacts: bool  # whether the actions answer the observations, as under a controller
    horizon: int  # of forecasts that are a fair test
    unknown_effects: dict[str, str]  # so far as they show without a model


def prepared(data: Dataset, order: int | None) -> Log:
    unknown, p = redundant(data), data.p
    data, shortest = independent(data), shortest_window(data, order)
    while True:
        longest = longest_window(data, order)
        z = filled(data, longest)
        moments = data.moments(z, longest)
        lags = max(akaike_window(moments, p), shortest)
        found = controlled(data, moments.shortened(lags))
        if not found:
            break
        unknown |= found
        data = data.without(name in found for name in data.actions)
    # Under feedback the recorded actions give later observations away, and would reward a model
    # of the controller. Only the first step ahead is then a fair test.
    reacts = z.shape[1] > p and _under_feedback(moments.shortened(lags), p)
    horizon = 1 if reacts else min(HORIZON, max(int(data.age.max()) // 3, 1))
    whole = replace(data, z=z, scored=_measured(data))
    return Log(data, whole, moments, lags, reacts, horizon, unknown)


def _measured(data: Dataset) -> NDArray[np.bool_] | None:
    """Return the ticks to score. Drawn values feed the filter, but would reward their ARX model."""
    missing = np.isnan(data.z[:, : data.p])
    if not missing.any():
        return None
    complete = ~missing.any(axis=1)
    return np.asarray(complete if complete.mean() > 0.5 else ~missing.all(axis=1))


def _under_feedback(moments: Moments, p: int) -> bool:
    if feedback(moments, p, first_lag=1).max() > _FEEDBACK:
        return True
    shares = feedback(moments, p)
    return bool(shares.max() > _FEEDBACK and opposition(moments, p)[np.argmax(shares)])
