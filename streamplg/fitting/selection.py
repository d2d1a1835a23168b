"""The choice of order and past window, by forecasts of ticks that a candidate was not fitted on."""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamplg.fitting.dataset import Dataset
from streamplg.fitting.moments import Moments
from streamplg.fitting.preparation import Log
from streamplg.fitting.subspace import ORDERS, STATE_COST, Innovations, Subspace, needs_instability
from streamplg.fitting.trial import Trial
from streamplg.fitting.wander import high_pass, with_wander
from streamplg.fitting.windows import shortest_window
from streamplg.records import Array

_AMPLE = 1.15  # a one-step variance this close to the ARX model's shows that the order suffices
_FOLDS = 4
_PATIENCE, _ALWAYS = 3, 12  # beyond order _ALWAYS, this many failures to improve end the search
_NEGLIGIBLE = 1e-10  # of the naive error: on data with no noise, rounding must not buy states
_WANDER_COST = 0.05  # the share of all channels' squared error that a wandering level must remove


class _Candidate(NamedTuple):
    loss: float
    order: int
    wanders: bool
    moments: Moments


def subspace_system(log: Log, order: int | None) -> Innovations:
    data, z, lags, longest = log.data, log.whole.z, log.lags, log.moments.lags
    system = _of_ample_order(log, order) if order else None
    if system is None:
        shortest = shortest_window(data, order)
        powers = {min(2**k, longest) for k in range(8) if 2**k <= 8 * lags}
        windows = sorted({max(w, shortest) for w in powers if order or w > lags / 8})
        best = min(_candidates(data, z, windows, log.horizon, order), key=lambda each: each.loss)
        system = _system(Subspace(best.moments, data.p, data.direct), best.order, best.wanders)
    return _stable_if_possible(system, log)


def _of_ample_order(log: Log, order: int) -> Innovations | None:
    """Return the model if it predicts nearly as well as the ARX model: no search is then needed."""
    moments = log.moments.shortened(min(2 * log.lags, log.moments.lags))
    space = Subspace(moments, log.data.p, log.data.direct)
    system = space.system(order)
    return system if np.all(np.diag(system.R) < _AMPLE * np.diag(space.noise)) else None


def _stable_if_possible(system: Innovations, log: Log) -> Innovations:
    stable, z = system.stabilised(), log.whole.z
    if stable is system:
        return system
    trial = Trial(log.data, z, slice(0, len(z)), log.horizon)
    kept, moved = (np.log(trial.errors(each).sum(0) + 1e-12).mean() for each in (system, stable))
    return system if needs_instability(system.A, moved - kept, len(z), log.reacts) else stable


def _system(space: Subspace, order: int, wanders: bool) -> Innovations:
    return with_wander(space.system(order)) if wanders else space.system(order)


def _candidates(
    data: Dataset, z: Array, windows: list[int], horizon: int, given: int | None
) -> Iterator[_Candidate]:
    bounds = np.linspace(0, len(z), _FOLDS + 1).astype(int).tolist()
    folds, p = [slice(*pair) for pair in pairwise(bounds)], data.p
    trials = [Trial(data, z, fold, horizon) for fold in folds]
    naive = np.sum([trial.naive for trial in trials], axis=0)
    # Nothing could be learned without the fold that holds a step test's one step, so it stays in.
    changes = np.diff(z[:, p:], axis=0, prepend=z[:1, p:]) ** 2 * (data.age[:, None] > 0)
    vital = [np.any(changes[fold].sum(0) > 0.9 * changes.sum(0)) for fold in folds]
    orders = [given] if given else [order for order in ORDERS if order >= p / 4]
    for wanders in (False,) if given else (False, True):
        series = high_pass(z, data.age) if wanders else z
        for lags in windows:
            parts = [data.moments(series, lags, fold) for fold in folds]
            whole = reduce(Moments.plus, parts)
            spaces = [
                Subspace(
                    whole if stays or 2 * part.rows > whole.rows else whole.without(part),
                    p,
                    data.direct,
                )
                for part, stays in zip(parts, vital, strict=True)
            ]
            least, failures = np.inf, 0
            for order in sorted({min(n, lags * p) for n in orders}):
                errors = [
                    trial.errors(_system(space, order, wanders))
                    for trial, space in zip(trials, spaces, strict=True)
                ]
                loss = _loss(np.sum(errors, axis=0), naive)
                loss += STATE_COST * order / p + _WANDER_COST * wanders
                yield _Candidate(loss, order, wanders, whole)
                least, failures = (loss, 0) if loss < least else (least, failures + 1)
                if failures >= _PATIENCE and order >= _ALWAYS:
                    break


def _loss(errors: Array, naive: Array) -> float:
    """Return the log error over all steps ahead, with some weight on the first alone."""
    first, whole = (
        np.log(_NEGLIGIBLE + np.mean(errors[steps].sum(0) / (naive[steps].sum(0) + 1e-12)))
        for steps in (slice(1), slice(None))
    )
    return float(0.2 * first + 0.8 * whole)
