"""The default method: the simplest likely system, unless another clearly forecasts better."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from streamplg.fitting.autoregression import autoregression
from streamplg.fitting.criterion import Criterion
from streamplg.fitting.dataset import Dataset
from streamplg.fitting.effects import doubtful, unseen
from streamplg.fitting.ladder import Delays, Ladder, Rung
from streamplg.fitting.moments import window_moments
from streamplg.fitting.preparation import Log
from streamplg.fitting.refinement import (
    Estimate,
    assessed,
    free_entries,
    held_out_loss,
    refined,
    started,
)
from streamplg.fitting.selection import subspace_system
from streamplg.fitting.subspace import (
    ORDERS,
    RUNAWAY,
    STATE_COST,
    Innovations,
    needs_instability,
    radius,
)
from streamplg.progress import tracked
from streamplg.records import Array

_MOST_STATES = 32  # that are refined
_SAMPLE, _PIECE = 20_000, 5000  # ticks on which candidates are compared, and of each part of them
_STRETCHES = 64  # among those ticks, at most
_SEARCHED, _REFINED = 3e8, 1e10  # multiplications in one step: of the search, and of one system
_PATIENCE = 4  # orders in a row that bring nothing, while the ARX model is still ahead
_AMPLE = 0.003  # how far ahead it may be, as a share of the one-step variance
_HOPELESS = 0.5  # a loss this far above the least rules a low order out
_MARGIN = 0.02  # the share of the forecasts' squared error that a less simple system must remove


class Candidate(NamedTuple):
    system: Innovations
    delays: Delays
    horizon: int  # of the criterion that refined it, or 0 if it is too large to refine
    loss: float  # on the ticks that it was fitted to
    held_out: Callable[[], float]  # on other ticks: costly, and seldom needed


def best_system(
    log: Log, order: int | None, progress: bool
) -> tuple[Innovations, Delays, dict[str, str]]:
    """Return the system, its dead times, and the actions whose effect stays in doubt."""
    sample = _sample(log.whole)
    if not (affordable(sample, order) if order else _searched(sample)):
        return subspace_system(log, order), (), unseen(log.whole, log.moments, log.lags)
    ladder, ample = Ladder(log, sample), _ample_spread(log, sample)
    found: list[Candidate] = []
    climbed, plain = _climb(ladder, [order] if order else _searched(sample), ample, progress)
    least = min(rung.estimate.loss for rung in climbed)
    for rung in tracked(climbed, "Comparing forecasts", progress):
        if rung is plain or rung.estimate.loss < least + _HOPELESS or rung.order >= 8:
            found += _candidates(log, sample, rung)
    if not order and _spread(plain.estimate.system.R) >= ample:
        found += _from_subspace(log, sample, ladder)
    best = _chosen(found, plain, sample)
    system = _finished(log, best, len(sample.z) < len(log.whole.z), progress)
    doubts = _doubts(log, plain.estimate.system, plain.delays)
    if radius(system.A) < RUNAWAY < radius(best.system.A):
        # A runaway's response is judged over its first ticks alone, which say little of this one's.
        doubts |= _doubts(log, system, best.delays)
    return system, best.delays, doubts


def doubtful_effects(log: Log) -> dict[str, str]:
    """Return the doubts of `best_system`, without its search for the best forecasts."""
    sample = _sample(log.whole)
    if not (orders := _searched(sample)):
        return unseen(log.whole, log.moments, log.lags)
    _, plain = _climb(Ladder(log, sample), orders, _ample_spread(log, sample), False)
    return _doubts(log, plain.estimate.system, plain.delays)


def _climb(
    ladder: Ladder, orders: list[int], ample: float, progress: bool
) -> tuple[list[Rung], Rung]:
    """Return the rungs up to where more states bring nothing, and the one of most merit."""
    climbed: list[Rung] = []
    plain, failures = None, 0
    for _, rungs in zip(
        tracked(orders, "Comparing orders", progress), ladder.rungs(orders), strict=True
    ):
        climbed += rungs
        if plain is None or rungs[-1].merit < plain.merit:
            plain, failures = rungs[-1], 0
            continue
        failures += 1
        if failures >= (2 if _spread(plain.estimate.system.R) < ample else _PATIENCE):
            break
    return climbed, min(climbed, key=lambda rung: rung.merit)


def _ample_spread(log: Log, sample: Dataset) -> float:
    """Return the spread of a system that predicts one step as well as the long ARX model.

    Luck would outweigh the difference, unless both are scored on the same ticks.
    """
    moments, used = log.moments.shortened(log.lags), sample.age >= log.lags
    if sample.scored is not None:
        used &= sample.scored
    if 2 * moments.sums.size < used.sum() < moments.rows:
        moments = window_moments(sample.z, used, log.lags)
    return _spread(autoregression(moments, sample.p).noise) + _AMPLE


def _spread(noise: Array) -> float:
    return float(np.linalg.slogdet(noise)[1] / len(noise))


def affordable(data: Dataset, order: int, budget: float = _REFINED) -> bool:
    entries = (order + 1) * data.unknowns_per_state
    work = min(len(data.z), _SAMPLE) * entries * ((order + data.p) ** 2 + data.p * entries)
    return order <= _MOST_STATES and work <= budget


def _searched(sample: Dataset) -> list[int]:
    values = len(sample.z) * sample.p
    fitting = [n for n in ORDERS if n <= sample.p or 4 * n * sample.unknowns_per_state < values]
    return [n for n in fitting if n >= sample.p / 2 and affordable(sample, n, _SEARCHED)]


def _sample(data: Dataset) -> Dataset:
    """Return the parts of a long log in which the actions move most."""
    begins = np.flatnonzero(data.age % _PIECE == 0)
    if len(data.z) <= _SAMPLE and len(begins) <= _STRETCHES:
        return data
    lengths, u = np.diff(begins, append=len(data.z)), data.z[:, data.p :]
    spread = np.add.reduceat(u**2, begins) - np.add.reduceat(u, begins) ** 2 / lengths[:, None]
    # Each action's moves count for 1 in all, so a piece with one action's only step is kept.
    worth = (spread / (spread.sum(axis=0) + 1e-12)).sum(axis=1) + lengths / len(data.z)
    ranked = np.argsort(-worth, kind="stable")[:_STRETCHES]
    chosen = ranked[np.cumsum(lengths[ranked]) <= _SAMPLE]
    return data.part(np.repeat(np.isin(np.arange(len(begins)), chosen), lengths))


def _candidates(log: Log, sample: Dataset, rung: Rung) -> Iterator[Candidate]:
    """Yield the likeliest system, and the same refined for forecasts of several steps."""
    data, estimate = sample.delayed(rung.delays), rung.estimate
    one, entries = Criterion(data), free_entries(estimate.system, data.direct)
    judge = Criterion(data, log.horizon) if log.horizon > 1 else one

    def candidate(criterion: Criterion, found: Estimate, loss: float) -> Candidate:
        cost = STATE_COST * rung.order / data.p
        held_out = cache(lambda: held_out_loss(criterion, judge, found, entries) + cost)
        return Candidate(found.system, rung.delays, criterion.horizon, loss, held_out)

    judged = assessed(judge, *estimate[:2])
    yield candidate(one, estimate, judged.loss)
    if judge is not one and affordable(data, rung.order, _REFINED / log.horizon):
        goal = judged.loss - _MARGIN
        better = refined(judge, judged, entries, steps=20, goal=goal)
        if better.loss < goal:
            yield candidate(judge, better, better.loss)


def _from_subspace(log: Log, sample: Dataset, ladder: Ladder) -> Iterator[Candidate]:
    system = subspace_system(log, None)
    n, none = len(system.A), (0,) * system.B.shape[1]
    if affordable(sample, n, 3 * _SEARCHED):
        yield from _candidates(log, sample, ladder.rung(system, none, steps=10))
    else:
        judge = Criterion(sample, log.horizon)
        loss = started(judge, system).loss
        optimism = 2 * n * sample.unknowns_per_state / (len(log.whole.z) * sample.p)
        held_out = loss + optimism + STATE_COST * n / sample.p
        yield Candidate(system, none, 0, loss, lambda: held_out)


def _chosen(found: list[Candidate], rung: Rung, sample: Dataset) -> Candidate:
    """Return the plain system, unless another forecasts better by more than luck."""
    plain = next(each for each in found if each.system is rung.estimate.system)
    # A filter that remembers much of a stretch has not been put to the test by it.
    slowest = max(1 - 10 * np.mean(sample.age == 0), _memory(plain.system))

    def beats_plain(rival: Candidate) -> bool:
        # The held-out loss alone would mislead on a step test, whose one step is in one block.
        states = len(rival.system.A) - len(plain.system.A)
        luck = 2 * states * sample.unknowns_per_state / (len(sample.z) * sample.p)
        closer = rival.loss < plain.loss - _MARGIN - luck
        tested = not rival.horizon or _memory(rival.system) <= slowest
        return closer and tested and rival.held_out() < plain.held_out() - _MARGIN / 2

    return min(filter(beats_plain, found), key=lambda each: each.held_out(), default=plain)


def _memory(system: Innovations) -> float:
    return radius(system.A - system.K @ system.H)


def _finished(log: Log, best: Candidate, more_ticks: bool, progress: bool) -> Innovations:
    """Refine on the whole log, and keep unstable poles only if the data clearly need them."""
    if not best.horizon:
        return best.system
    data = log.whole.delayed(best.delays)
    criterion, entries = Criterion(data, best.horizon), free_entries(best.system, data.direct)
    estimate = started(criterion, best.system)
    for _ in tracked(range(4 * more_ticks), "Refining on the whole log", progress):
        before, estimate = estimate.loss, refined(criterion, estimate, entries, steps=1)
        if (before - estimate.loss) * criterion.count < len(entries):  # within their own errors
            break
    stable = estimate.system.stabilised()
    if stable is estimate.system:
        return stable
    n, p = stable.K.shape
    others = np.ones(stable.matrix.shape, dtype=bool)
    others[:, :n] = others[:p, n:-1] = False
    moved = refined(criterion, started(criterion, stable), np.argwhere(others).copy(order="C"))
    gain = moved.loss - estimate.loss
    needed = needs_instability(estimate.system.A, gain, len(data.z), log.reacts)
    return estimate.system if needed else moved.system


def _doubts(log: Log, system: Innovations, delays: Delays) -> dict[str, str]:
    data = log.whole.delayed(delays)
    return doubtful(data, *started(Criterion(data), system)[:2])
