"""The most likely system of each order in turn, with each action's dead time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from streamplg.fitting.autoregression import lag_evidence
from streamplg.fitting.criterion import Criterion
from streamplg.fitting.dataset import Dataset
from streamplg.fitting.preparation import Log
from streamplg.fitting.refinement import Estimate, free_entries, refined, started
from streamplg.fitting.subspace import Innovations, Subspace

Delays: TypeAlias = tuple[int, ...]  # the ticks of dead time of each action

_ALL_DELAYS = 360  # ticks, summed over the actions: each is a state of the model
_TICK_COST = 0.25  # in twice the log-likelihood, so that an idle action gets no dead time
_LOW = 3  # up to this many states, dead time is sought even where none has shown


class Rung(NamedTuple):
    estimate: Estimate
    delays: Delays
    merit: float  # Schwarz's criterion for each error: lower is better

    @property
    def order(self) -> int:
        return len(self.estimate.system.A)


class Ladder:
    """Fits on `sample`, a part of the log, from subspace models of all of it."""

    def __init__(self, log: Log, sample: Dataset) -> None:
        self._log, self._sample = log, sample
        self._none = (0,) * (sample.z.shape[1] - sample.p)
        self._longest = min(_ALL_DELAYS // max(len(self._none), 1), int(sample.age.max()) // 3)
        self._onsets = tuple(min(ticks, self._longest) for ticks in _onsets(log))
        self._spaces: dict[Delays, list[Subspace]] = {}

    def rungs(self, orders: Sequence[int]) -> Iterator[list[Rung]]:
        """Yield each order's system with no dead time, and one with some if that is better."""
        below: dict[bool, Rung] = {}
        least = np.inf
        for order in orders:
            low = order <= max(_LOW, self._sample.p)
            best = plain = self._best(order, self._none, below.get(False), low)
            earlier = below.get(True)
            if low or (earlier and earlier.merit <= least):
                tried = {self._onsets, earlier.delays if earlier else self._none} - {self._none}
                found = [self._best(order, each, earlier or plain, low) for each in sorted(tried)]
                best = self._with_best_delays(min([plain, *found], key=lambda rung: rung.merit))
                # Each dead time is an unknown too. The search ignores that, or it would stay at 0.
                unknowns = sum(map(bool, best.delays))
                best = best._replace(merit=best.merit + self._cost(unknowns))
            below = {False: plain}
            if any(best.delays) and best.merit < plain.merit:
                below[True] = best
            least = min(least, plain.merit, best.merit)
            yield list(below.values())

    def rung(
        self, system: Innovations, delays: Delays, steps: int = 30, goal: float = np.inf
    ) -> Rung:
        """Refine a system, for as long as its merit may still fall below `goal`."""
        data = self._sample.delayed(delays)
        criterion, entries = Criterion(data), free_entries(system, data.direct)
        cost = self._cost(len(entries) + len(system.A), sum(delays))
        estimate = refined(criterion, started(criterion, system), entries, steps, goal - cost)
        return Rung(estimate, delays, estimate.loss + cost)

    def _cost(self, unknowns: int, delay: int = 0) -> float:
        ticks = len(self._sample.z)
        return float(unknowns * np.log(ticks) + _TICK_COST * delay) / (ticks * self._sample.p)

    def _best(self, order: int, delays: Delays, below: Rung | None, low: bool) -> Rung:
        best = self.rung(self._best_start(order, delays), delays)
        if not low:
            return best
        # On a noisy step test the subspace model may be far off, so a low order gets a second try.
        # That starts slowly, so only where steps are costly must it keep pace.
        goal = best.merit if order > _LOW else np.inf
        second = self.rung(self._grown(below, order), delays, goal=goal)
        return second if second.merit < best.merit else best

    def _best_start(self, order: int, delays: Delays) -> Innovations:
        log, data = self._log, self._log.whole.delayed(delays)
        if delays not in self._spaces:
            moments = log.moments
            if any(delays):
                lags = min(moments.lags, int(data.age.max()) // 2)
                moments = data.moments(data.z, lags)
            windows = {min(log.lags * factor, moments.lags) for factor in (1, 2, 4)}
            self._spaces[delays] = [
                Subspace(moments.shortened(lags), data.p, data.direct) for lags in sorted(windows)
            ]
        criterion = Criterion(self._sample.delayed(delays))
        systems = [
            _padded(space.system(min(order, space.size)), order) for space in self._spaces[delays]
        ]
        return min(systems, key=lambda system: started(criterion, system).loss)

    def _grown(self, below: Rung | None, order: int) -> Innovations:
        if below:
            return _padded(below.estimate.system, order)
        p, l = self._sample.p, len(self._none)
        return _padded(Innovations.of(np.zeros((p, p + l + 1)), np.eye(p)), order)

    def _with_best_delays(self, best: Rung) -> Rung:
        """Move each delay in strides that double after a gain, and halve after none."""
        first, tried = best, {best.delays}
        for action in [*range(len(best.delays))] * min(len(best.delays), 2):
            stride = 4
            while stride:
                before = best
                for move in (stride, -stride):
                    ticks = min(max(before.delays[action] + move, 0), self._longest)
                    delays = (*before.delays[:action], ticks, *before.delays[action + 1 :])
                    if delays not in tried and best is before:
                        tried.add(delays)
                        moved = self.rung(before.estimate.system, delays, steps=5, goal=best.merit)
                        best = moved if moved.merit < best.merit else best
                stride = stride // 2 if best is before else stride * 2
        return best if best is first else self.rung(best.estimate.system, best.delays)


def _padded(system: Innovations, order: int) -> Innovations:
    """Add idle states with assorted slow poles, each in view of the observations."""
    n, p = system.K.shape
    extra = order - n
    rows, poles = [(0, extra), (0, 0)], 1 - np.geomspace(0.03, 0.5, extra)
    seen = np.cos(np.outer(1 + np.arange(p), n + np.arange(extra)))
    return system._replace(
        A=block_diag(system.A, np.diag(poles)) if n else np.diag(poles),
        B=np.pad(system.B, rows),
        H=np.hstack([system.H, seen]),
        K=np.pad(system.K, rows),
        drift=np.pad(system.drift, rows[0]),
    )


def _onsets(log: Log) -> Iterator[int]:
    """Yield, for each action, how many of its newest lags the ARX model does as well without."""
    p = log.data.p
    for evidence in lag_evidence(log.moments.shortened(log.lags), p):
        yield int(np.argmin(np.cumsum([0, *(evidence - p - 4)]))) % log.lags
