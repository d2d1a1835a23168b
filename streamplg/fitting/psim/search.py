"""Choosing a PSIM's experts on held-out data, and training them on all of it."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Literal

import numpy as np
from msgspec.structs import replace

from streamplg.errors import FitError
from streamplg.fitting.dataset import as_records, common_signals
from streamplg.fitting.default import unknown_effects
from streamplg.fitting.psim.training import collect, dagger, forward, solved
from streamplg.fitting.psim.validation import Fold, blend, errors, folds, overlaps
from streamplg.kernels.psim.layout import Design
from streamplg.progress import tracked
from streamplg.psim import PSIM
from streamplg.psim.designs import direct, fourier, rolled
from streamplg.records import Array, Record

_RIDGES = (0.01, 0.1, 1.0, 10.0)
_MOST_EXPERTS = 5
_MOST_ROUNDS, _PATIENCE = 20, 2
_MOST_MAPS = 40
_LEAST_TRAJECTORIES = 10  # for forward training
_LEAST_WINDOWS = 20
_SEARCHED_VALUES = 60_000  # ticks times channels; a longer log is sampled for the search
_WIDE = 16  # channels, beyond which one fold has to do
_UNWANTED = 1e-8  # the weight of an expert on a channel where it is of no use


def fit_psim(
    records: Record | Sequence[Record],
    *,
    method: Literal["dagger", "forward"] = "dagger",
    horizon: int = 10,
    features: Literal["linear", "rff"] | None = None,
    progress: bool = False,
) -> PSIM:
    """Return a PSIM trained on one record or several.

    Lags, ridge, bandwidth and features are chosen by forecasts of held-out ticks.

    Args:
        method: "dagger" gives a stationary filter, which goes on learning unless it is frozen.
            "forward" gives a map for each tick, and needs many trajectories from a like start.
        features: allows only linear experts, or only those on random Fourier features.
        progress: shows a bar on stderr.
    """
    records = as_records(records)
    signals = common_signals(records)
    if method not in ("dagger", "forward") or features not in (None, "linear", "rff"):
        raise FitError("method must be 'dagger' or 'forward', and features 'linear', 'rff' or None")
    if method == "forward" and len(records) < _LEAST_TRAJECTORIES:
        raise FitError(
            f"forward training needs at least {_LEAST_TRAJECTORIES} trajectories, not "
            f"{len(records)}; DAgger can use one long log"
        )
    blank = PSIM(len(signals.observations), len(signals.actions), horizon, features="linear")
    blank.signals = signals
    search = _by_dagger if method == "dagger" else _by_forward
    model = search(blank, records, features, progress)
    model.unknown_effects = unknown_effects(records)
    return model


def _candidates(blank: PSIM, ways: list[Fold], features: str | None, small: bool) -> list[Design]:
    p, l, steps = blank.layout.p, blank.layout.l, blank.layout.steps
    linear = [direct(p, l, steps, lags) for lags in (0, 2, 8)]
    rff = [fourier(p, l, 2, 64, bandwidth) for bandwidth in (1.5, 4.0)]
    if not small:
        linear += [replace(direct(p, l, steps), squares=True), direct(p, l, steps, 20)]
        linear += [rolled("linear", p, l, lags) for lags in (2, 4, 8, 16, 32)]
        sizes = enumerate(product((8, 24), (1.5, 3.0, 6.0)))
        rff += [fourier(p, l, lags, 160, bandwidth, seed) for seed, (lags, bandwidth) in sizes]
    if p + l > _WIDE:
        linear, rff = [d for d in linear if d.steps == 1 or d.lags == 2], rff[1:5:3]
    designs = [
        design
        for design in dict.fromkeys({None: linear + rff, "linear": linear, "rff": rff}[features])
        if all(_windows(fold.training, steps + design.lags) >= _LEAST_WINDOWS for fold in ways)
    ]
    if not designs or not all(np.any(errors(None, fold, steps) ** 2 > 0) for fold in ways):
        raise FitError(
            f"the records are too short, or change too little, to learn {steps} steps ahead"
        )
    return designs


def _windows(records: Sequence[Record], length: int) -> int:
    return sum(max(len(record) - length, 0) for record in records)


def _relative(products: Array) -> Array:
    """Average over the channels that move, each against the last value's error, which is last."""
    naive = products[:, -1, -1]
    return np.asarray(np.mean(products[naive > 0] / naive[naive > 0, None, None], axis=0))


def _by_dagger(blank: PSIM, records: list[Record], features: str | None, progress: bool) -> PSIM:
    width, steps = blank.layout.p + blank.layout.l, blank.layout.steps
    ways = folds(records, 1 if width > _WIDE else 3, max(_SEARCHED_VALUES // width, 6000))
    found: dict[Design, list[Array]] = {}
    for design in tracked(_candidates(blank, ways, features, False), "Trying experts", progress):
        for fold in ways:
            # The ridges share their windows: those that one round's filter visits.
            model = next(dagger(blank.with_experts([design]), fold.training, 1))
            state = collect(model, fold.training)
            for ridge in _RIDGES:
                model = blank.with_experts([replace(design, ridge=ridge)])
                model = model.with_learning(solved(model, state, 2))
                found.setdefault(model.designs[0], []).append(errors(model, fold, steps))
    designs = list(found)
    held_out = [np.concatenate(found.pop(design)) for design in designs]
    held_out.append(np.concatenate([errors(None, fold, steps) for fold in ways]))
    products = overlaps(held_out)
    overall = _relative(products)
    weights = blend(overall, _MOST_EXPERTS)
    # The first expert serves while the others lack their lags, so it is the best linear one.
    first = min(range(len(designs)), key=lambda i: (bool(designs[i].waves), overall[i, i]))
    chosen = [first, *(int(i) for i in np.flatnonzero(weights[:-1]) if i != first), -1]
    own = [blend(channel[np.ix_(chosen, chosen)], len(chosen)) for channel in products]
    shares = (weights[chosen] + np.array(own)).T / 2

    model = blank.with_experts(_numbered([designs[i] for i in chosen[:-1]]))
    blended = np.einsum("ep,ethp->thp", shares, [held_out[i] for i in chosen])
    rounds = _best_round(model, ways[0], lambda each: _calibrated(each, shares, blended))
    stages = dagger(model, records, rounds)
    for _ in tracked(range(rounds), "Training", progress):
        model = next(stages)
    return _calibrated(model, shares, blended)


def _numbered(designs: list[Design]) -> list[Design]:
    return [replace(design, name=f"{design.name}{i}") for i, design in enumerate(designs, 1)]


def _best_round(model: PSIM, fold: Fold, calibrate: Callable[[PSIM], PSIM]) -> int:
    """Return the number of DAgger's rounds after which the held-out error stops falling."""
    steps, losses = model.layout.steps, []
    naive = errors(None, fold, steps)
    for each in dagger(model, fold.training, _MOST_ROUNDS):
        losses.append(_relative(overlaps([errors(calibrate(each), fold, steps), naive]))[0, 0])
        if len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) > 0.995 * min(losses[:-_PATIENCE]):
            break
    return max(2, 1 + int(np.argmin(losses)))  # the first round's ridge is only a guess


def _by_forward(blank: PSIM, records: list[Record], features: str | None, progress: bool) -> PSIM:
    steps, lengths = blank.layout.steps, sorted(map(len, records))
    ticks = max(1, min(lengths[len(lengths) // 2] - steps, _MOST_MAPS))
    searched = records[:: 1 + sum(lengths) // _SEARCHED_VALUES]
    held_out = [(record, 0) for record in searched[::3]]
    fold = Fold([record for i, record in enumerate(searched) if i % 3], held_out)
    designs = _candidates(blank, [fold], features, small=True)
    designs = [replace(design, ridge=ridge) for design in designs for ridge in _RIDGES[2:]]
    found = [
        errors(forward(blank.with_experts([design]), fold.training, ticks), fold, steps)
        for design in tracked(designs, "Trying experts", progress)
    ]
    best = int(np.argmin(np.diag(_relative(overlaps([*found, errors(None, fold, steps)])))[:-1]))
    model = forward(blank.with_experts([designs[best]]), records, ticks)
    return _calibrated(model, np.array([[1.0], [0.0]]), found[best])


def _calibrated(model: PSIM, shares: Array, held_out: Array) -> PSIM:
    """Return the model with these shares, and with the variances of its held-out errors."""
    m, state = model.layout, model.first_state()
    known = np.maximum(np.sum(~np.isnan(held_out), axis=0), 1)
    variances = np.nansum(held_out**2, axis=0) / known
    losses = variances.mean(axis=0) * (shares.max(axis=0) / np.maximum(shares, _UNWANTED)) ** 0.25
    state[m.losses : m.favours] = losses.ravel()
    state[m.favours : m.record] = 0.0
    state[m.variances : m.samples] = variances.ravel()
    state[m.samples : m.ranges] = known.ravel()
    return model.with_learning(state)
