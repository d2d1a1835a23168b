"""`fit`: a cPLG from measured data, with nothing to set."""

from collections.abc import Sequence
from numbers import Integral
from typing import Literal

import numpy as np

from streamplg.cplg import CPLG
from streamplg.errors import FitError
from streamplg.fitting.autoregression import akaike_window, feedback
from streamplg.fitting.conversion import to_model
from streamplg.fitting.dataset import Dataset, as_records, dataset
from streamplg.fitting.gaps import filled
from streamplg.fitting.moments import Moments
from streamplg.fitting.selection import select
from streamplg.fitting.subspace import HORIZON, SLOWEST, Innovations, Subspace
from streamplg.fitting.trial import Trial
from streamplg.records import Array, Record

MAX_ORDER = 128
MAX_CHANNELS = 128
_MAX_LAGS, _MAX_PAST = 128, 512  # the longest window, in ticks and in numbers
_ROWS_PER_COEFFICIENT = 4
_AMPLE = 1.15  # a one-step variance this close to the ARX model's shows that the order suffices
_FEEDBACK = 0.5  # the share of an action's surprise that marks it as a controller's


def fit(
    records: Record | Sequence[Record],
    order: int | None = None,
    method: Literal["subspace"] = "subspace",
) -> CPLG:
    """Return a model of the plant that made one record, or several.

    `order` is the number of states. Left out, it is chosen by forecasts of held-out ticks.
    """
    if method != "subspace":
        raise FitError(f"method must be 'subspace', not {method!r}")
    if order is not None and not (isinstance(order, Integral) and 1 <= order <= MAX_ORDER):
        raise FitError(f"order must be a whole number from 1 to {MAX_ORDER}, not {order!r}")
    data = dataset(as_records(records))
    shortest = -(-(order or 1) // data.p)
    longest = _longest_window(data, shortest, _MAX_LAGS // 2 if order else _MAX_LAGS)
    z = filled(data, longest)
    moments = data.moments(z, longest)
    lags = max(akaike_window(moments, data.p), shortest)
    # Under feedback the recorded actions give later observations away, and would reward a model
    # of the controller. Only the first step ahead is then a fair test.
    horizon = 1 if _under_feedback(data, moments.shortened(lags)) else HORIZON
    horizon = min(horizon, max(int(data.age.max()) // 3, 1))
    system = _of_ample_order(moments, data.p, order, lags) if order else None
    if system is None:
        powers = {min(2**k, longest) for k in range(8) if 2**k <= 8 * lags}
        windows = sorted({max(w, shortest) for w in powers if order or w > lags / 8})
        system = select(data, z, windows, horizon, order)
    return to_model(_stable_if_possible(system, data, z, horizon), data)


def _of_ample_order(moments: Moments, p: int, order: int, lags: int) -> Innovations | None:
    """Return the model if it predicts nearly as well as the ARX model: no search is then needed."""
    space = Subspace(moments.shortened(min(2 * lags, len(moments.sums) - 1)), p)
    system = space.system(order)
    return system if np.all(np.diag(system.R) < _AMPLE * np.diag(space.noise)) else None


def _longest_window(data: Dataset, shortest: int, most: int) -> int:
    """Return the most lags that the data support, or say why they do not support `shortest`."""
    m = data.z.shape[1]
    if m > MAX_CHANNELS:
        raise FitError(f"there are {m} observations and actions, and the limit is {MAX_CHANNELS}")
    lags = np.arange(max(min(most, _MAX_PAST // m), shortest) + 1)
    counts = []
    for column in data.z.T[: data.p]:
        ages = np.minimum(data.age[~np.isnan(column)], lags[-1])
        counts.append(np.bincount(ages, minlength=len(lags))[::-1].cumsum()[::-1])
    rows, needed = np.min(counts, axis=0), _ROWS_PER_COEFFICIENT * (lags * m + 1) + 8
    if rows[shortest] < needed[shortest]:
        names = np.compress(data.moving, data.signals.observations)
        raise FitError(
            f"too little data: {names[np.argmin(counts, axis=0)[shortest]]} has {rows[shortest]} "
            f"usable values, and this model needs at least {needed[shortest]}"
        )
    longest = lags[(rows >= needed) & (rows >= rows[shortest] / 2)].max()
    # A window must fit before some change of each action, or its newest lags never see one.
    for name, column in zip(data.signals.actions, data.z.T[data.p :], strict=True):
        latest = data.age[1:][np.diff(column) != 0].max()
        if latest == 0:
            raise FitError(
                f"the action {name} never changes within a record, so its effect cannot be known"
            )
        longest = min(longest, latest)
    return max(int(longest), shortest)


def _under_feedback(data: Dataset, moments: Moments) -> bool:
    """Return whether the actions react to the observations, and refuse them if that is all."""
    p, names = data.p, data.signals.actions
    if not names:
        return False
    values, vectors = np.linalg.eigh(data.z[:, p:].T @ data.z[:, p:])
    if values[0] < 1e-10 * values[-1]:
        tied = np.compress(np.abs(vectors[:, 0]) > 0.01, names)
        raise FitError(
            f"the actions {' and '.join(tied)} always move together, so their effects cannot be "
            "told apart; leave one out"
        )
    shares = feedback(moments, p)
    if shares.max() > 1 - 1e-5:
        raise FitError(
            f"the action {names[np.argmax(shares)]} follows from the observations, as under a "
            "controller, so its effect cannot be known; log some setpoint changes or dither"
        )
    return bool(shares.max() > _FEEDBACK)


def _stable_if_possible(system: Innovations, data: Dataset, z: Array, horizon: int) -> Innovations:
    """Keep unstable poles only if the data clearly need them, as from a balanced pendulum."""
    stable = system.stabilised()
    if np.abs(np.linalg.eigvals(system.A)).max() < 1 / SLOWEST:
        return stable
    trial = Trial(data, z, slice(0, len(z)), horizon)
    kept, moved = (np.log(trial.errors(each).sum(0) + 1e-12).mean() for each in (system, stable))
    return system if kept + 0.05 + 30 / len(z) < moved else stable
