"""`fit`: a cPLG from measured data, with nothing to set."""

from collections.abc import Sequence
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from streamplg.cplg import CPLG
from streamplg.errors import FitError
from streamplg.fitting.ce import fit_ce
from streamplg.fitting.conversion import to_model
from streamplg.fitting.dataset import Dataset, as_records, common_signals, dataset
from streamplg.fitting.effects import doubtful, unseen
from streamplg.fitting.ensemble import fit_ensemble, is_ensemble
from streamplg.fitting.likelihood import affordable, best_system, doubtful_effects
from streamplg.fitting.preparation import prepared
from streamplg.fitting.rest import with_rest
from streamplg.fitting.selection import subspace_system
from streamplg.fitting.subspace import ORDERS, radius
from streamplg.records import Record

MAX_ORDER = ORDERS[-1]
_GLANCE = 400  # ticks


def fit(
    records: Record | Sequence[Record],
    order: int | None = None,
    method: Literal["ml", "subspace", "ce"] = "ml",
    *,
    direct: bool = False,
    rest: ArrayLike | None = None,
    progress: bool = False,
) -> CPLG:
    """Return a model of the plant that made one record, or several.

    Actions whose effect the records cannot show are listed in the model's `unknown_effects`.

    Args:
        order: the number of states, besides those that hold dead time. Left out, it is chosen.
        method: "ml" refines the "subspace" model by likelihood. "ce" is the paper's estimator, for
            many trajectories from the same start.
        direct: lets an action show in its own tick's observation. Never use it under feedback.
        rest: the action that held, with the plant at rest, before each record began: a number, or
            one for each action.
        progress: shows a bar on stderr.
    """
    if method not in ("ml", "subspace", "ce"):
        raise FitError(f"method must be 'ml', 'subspace' or 'ce', not {method!r}")
    if order is not None and not (isinstance(order, Integral) and 1 <= order <= MAX_ORDER):
        raise FitError(f"order must be a whole number from 1 to {MAX_ORDER}, not {order!r}")
    records = as_records(records)
    if method == "ce" and (direct or rest is not None):
        raise FitError("method 'ce' takes neither direct nor rest")
    if method == "ce":
        model = fit_ce(records, order)
    else:
        model = _fit_known_effects(records, order, method, direct, rest, progress)
    model.signals = common_signals(records)
    return model


def _fit_known_effects(
    records: list[Record],
    order: int | None,
    method: str,
    direct: bool,
    rest: ArrayLike | None,
    progress: bool,
) -> CPLG:
    if rest is not None:
        records = [with_rest(record, rest) for record in records]
    data, from_one_start = dataset(records, direct), len(records) * (rest is None)
    model = _fitted(data, order, method, from_one_start, progress)
    unknown = model.unknown_effects
    doubted = [name in unknown for name in data.actions]
    if any(doubted) and radius(model.lds.A) > 1:
        # With too little dither an unstable plant fits as well as any, but would not forecast.
        model = _fitted(data.without(doubted), order, method, from_one_start, progress)
        model.unknown_effects = {**model.unknown_effects, **unknown}
    return model


def _fitted(data: Dataset, order: int | None, method: str, records: int, progress: bool) -> CPLG:
    log = prepared(data, order)
    if method == "subspace":
        system, doubts = subspace_system(log, order), {}
        # More ticks only add information, so a glance at the first often settles the matter.
        glance = log.whole.part(np.arange(len(log.whole.z)) < _GLANCE)
        if not affordable(log.whole, len(system.A)):
            doubts = unseen(log.whole, log.moments, log.lags)
        elif doubtful(glance, system):
            doubts = doubtful(log.whole, system)
        model = to_model(system, log.data)
    elif is_ensemble(log.data, records, order):
        model, doubts = fit_ensemble(log, order, progress)
    else:
        system, delays, doubts = best_system(log, order, progress)
        model = to_model(system, log.data, delays)
    model.unknown_effects = doubts | log.unknown_effects
    return model


def unknown_effects(records: list[Record]) -> dict[str, str]:
    """Return what `fit` would record, for a model of another kind."""
    if not records[0].signals.actions:
        return {}
    try:
        log = prepared(dataset(records), None)
    except FitError as error:
        return dict.fromkeys(records[0].signals.actions, f"{error}; log more of the plant")
    return doubtful_effects(log) | log.unknown_effects
