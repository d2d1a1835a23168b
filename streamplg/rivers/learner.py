"""One stream of a PSIM whose map is a set of river regressors.

With z = (y, u), Δ the change over one tick, and ŷ the predictive state (the next few observations,
if the action is held):

    x[t] = z[t], Δz[t] … Δz[t−LAGS+1], ŷ[t−1] − y[t]
    y[t+1+h] − y[t] ≈ regressor[h](x[t], Δu[t+1] … Δu[t+h], e[t+1] … e[t+h])

There is one regressor for each step h and channel. The one-step errors e are given in training
and are zero in a forecast. Without them, the later actions of a feedback loop would reveal later
noise, and bias the learned response. NaN stands for what has not been seen yet.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamplg.kernels.guard import GATE, GUARD_SIZE, PATIENCE, admits
from streamplg.records import LARGEST, Array, Signals
from streamplg.rivers.statistics import Errors, Scale, Trust, spikes

LAGS = 4
FED = 3  # steps of the predictive state that the map sees
UNGUARDED, WARM_UP = 20, 100  # errors measured before the guard acts, and before warming ends
OPENING = 1000  # ticks, at most, in which to measure those first errors
NORM = 32  # bounds the inputs' mean squared length, as a gradient step's stability depends on it


class Tick(NamedTuple):
    z: Array  # with the forecast in place of a missing observation
    gap: Array  # for each observation, the ticks since it last came
    x: Array
    state: Array


class Learner:
    """All that a stream remembers, so that a deep copy is a snapshot."""

    def __init__(self, regressor: Any, signals: Signals, k: int, robust: bool) -> None:
        p, l = len(signals.observations), len(signals.actions)
        self.p, self.l, self.k, self.robust = p, l, k, robust
        self.fed = min(FED, k)
        y, u = signals.observations, signals.actions
        self.names = [f"{name}[t]" for name in y + u]
        self.names += [f"Δ{name}[t-{i}]" for i in range(LAGS) for name in y + u]
        self.names += [f"expected {name}[t+{i}]" for i in range(self.fed) for name in y]
        size = len(self.names)
        # What a later tick's x adds to an example: its Δu, then its e.
        self.later = np.r_[2 * p + l : 2 * (p + l), (LAGS + 1) * (p + l) + np.arange(p if l else 0)]
        later = [f"Δ{name}" for name in u] + [f"error {name}" for name in y if l]
        self.names += [f"{name}[t+{i}]" for i in range(1, k) for name in later]
        self.shrinkage = min(NORM / len(self.names), 1.0) ** 0.5
        self.start = Tick(*(np.full(n, np.nan) for n in (p + l, p, size, (self.fed, p))))
        self.start.gap.fill(0)
        self.opening: deque[Array] = deque(maxlen=OPENING)  # the samples before the guard acts
        self.unlearn(regressor)

    def unlearn(self, regressor: Any) -> None:
        k, p = self.k, self.p
        self.regressors = [[regressor.clone() for _ in range(p)] for _ in range(k)]
        self.inputs = Scale(self.start.x.shape, centred=True)
        self.targets = Scale((k, p), centred=False)
        self.trust, self.errors = Trust(k, p), Errors(k, p)
        self.restart()

    def restart(self) -> None:
        self.history: deque[Tick] = deque(maxlen=max(2 * self.k, LAGS))  # the newest first
        self.guard = np.zeros((self.p, GUARD_SIZE))
        self.doubts = [0] * self.p  # values in a row that the guard turned away

    @property
    def now(self) -> Tick:
        return self.history[0] if self.history else self.start

    @property
    def warming(self) -> bool:
        return len(self.history) < LAGS or self.errors.count.max() < WARM_UP

    @property
    def guarded(self) -> bool:
        return bool(self.robust and self.errors.count.max() >= UNGUARDED)

    def update(self, y: Array, u: Array) -> float:
        """Take one sample, and return its anomaly score."""
        if self.guarded or not self.robust:
            return self.take(y, u)
        self.opening.append(np.concatenate([y, u]))
        score = self.take(y, u)
        if self.guarded:
            self.review_opening()
        return score

    def review_opening(self) -> None:
        """Learn again without any spike among the first samples, which would distort the scales."""
        y, u = np.hsplit(np.array(self.opening), [self.p])
        self.opening.clear()
        wild = np.column_stack([spikes(channel) for channel in y.T])
        if wild.any():
            self.unlearn(self.regressors[0][0])
            for sample in zip(np.where(wild, np.nan, y), u, strict=True):
                self.take(*sample)

    def take(self, y: Array, u: Array) -> float:
        before = self.now
        expected = before.state[0]
        scores = np.minimum(np.abs(y - expected) / self.std(1)[0], LARGEST)
        seen = ~np.isnan(y)
        if len(self.history) >= LAGS and self.guarded:
            for j in np.flatnonzero(~np.isnan(scores)).tolist():
                seen[j] = admits(self.guard[j], scores[j] ** 2)
                if seen[j] and self.doubts[j] == PATIENCE and scores[j] > GATE:
                    self.shift(j, y[j] - expected[j])
                self.doubts[j] = 0 if seen[j] else self.doubts[j] + 1
        z = np.concatenate([np.where(seen, y, expected), _held(u, before.z[self.p :])])
        tick = Tick(z, np.where(seen, 0, before.gap + 1), self.features(before, z), before.state)
        self.inputs.update(tick.x)
        self.history.appendleft(tick)
        self.learn()
        self.history[0] = self.with_state(tick)
        return float(np.fmax.reduce(scores, initial=0.0))

    def shift(self, channel: int, step: float) -> None:
        """Move the past to the level of a lasting step, which no regressor could have foreseen."""
        for tick in self.history:
            tick.z[channel] += step
        self.now.state[:, channel] += step

    def learn(self) -> None:
        ticks, p = list(self.history), self.p
        x = self.shrinkage * self.inputs.standardised(np.array([tick.x for tick in ticks]))
        levels = np.array([tick.z[:p] for tick in ticks])
        observed = np.where([tick.gap == 0 for tick in ticks], levels, np.nan)
        later = x[:, self.later]
        planned = np.where(np.arange(len(self.later)) < self.l, later, 0.0)
        steps = min(self.k, len(ticks) - 1)
        changes, answers, informed = np.full((3, self.k, p), np.nan)
        changes[:steps] = observed[0] - levels[1 : steps + 1]
        self.targets.update(changes)
        scale = np.where(self.targets.std > 0, self.targets.std, np.nan)
        for h in range(steps):
            answers[h] = self.predict(h, x[h + 1], planned[h:0:-1])
            # Trust is judged given the errors e, or feedback would bias it too.
            informed[h] = self.predict(h, x[h + 1], later[h:0:-1]) if h and self.l else answers[h]
            # A target waits h ticks more than it must. So the regressor that gave the answers
            # above had seen nothing after their forecast's start, and its error is a fair one.
            if (first := 2 * h + 1) < len(ticks):
                example = self.example(x[first], later[first - 1 : h : -1])
                targets = (observed[h] - observed[first]) / scale[h]
                for regressor, target in zip(self.regressors[h], targets.tolist(), strict=True):
                    if target == target:
                        regressor.learn_one(example.copy(), target)
        errors = changes - self.targets.std * self.trust.weight * answers
        self.trust.update(informed, changes / scale)
        self.errors.update(errors, [tick.gap for tick in ticks[1 : steps + 1]])

    def forecast(self, plan: Array) -> Array:
        """Return the mean for each row of `plan`, in which NaN holds the action."""
        tick, p = self.now, self.p
        actions = [tick.z[p:]]
        for u in plan:
            actions.append(_held(u, actions[-1]))
        mean, moves = np.empty((len(plan), p)), np.diff(actions, axis=0)
        for first in range(0, len(plan), self.k):
            mean[first : first + self.k] = self.expect(tick, moves[first : first + self.k])
            if first + self.k < len(plan):  # past k steps, the means pass for observations
                for h in range(first, first + self.k):
                    z = np.concatenate([mean[h], actions[h + 1]])
                    tick = self.with_state(tick._replace(z=z, x=self.features(tick, z)))
        return np.where(np.isnan(mean), self.inputs.centre[:p], mean)

    def std(self, horizon: int) -> Array:
        least = np.fmax(1e-12 * np.abs(self.now.z[: self.p]), 1 / LARGEST)  # rounding is no news
        return np.maximum(self.errors.std(np.arange(horizon)[:, None] + self.now.gap), least)

    def features(self, before: Tick, z: Array) -> Array:
        width = len(z)
        older, surprise = before.x[width : LAGS * width], before.state - z[: self.p]
        return np.concatenate([z, z - before.z, older, surprise.ravel()])

    def with_state(self, tick: Tick) -> Tick:
        return tick._replace(state=self.expect(tick, np.zeros((self.fed, self.l))))

    def expect(self, tick: Tick, moves: Array) -> Array:
        """Return the observations expected after a tick, given the changes of action to come."""
        rows = np.full((len(moves) + 1, len(tick.x)), np.nan)
        rows[0], rows[1:, self.later[: self.l]] = tick.x, moves
        x = self.shrinkage * self.inputs.standardised(rows)
        later = x[1:, self.later]
        changes = [self.predict(h, x[0], later[:h]) for h in range(len(moves))]
        return tick.z[: self.p] + (self.targets.std * self.trust.weight)[: len(moves)] * changes

    def predict(self, h: int, x: Array, later: Array) -> Sequence[float]:
        example = self.example(x, later)
        # A regressor may give None before it has learned, and anything at all once it diverges.
        values = (each.predict_one(example) or 0.0 for each in self.regressors[h])
        return [min(max(v, -Scale.REACH), Scale.REACH) if v == v else 0.0 for v in values]

    def example(self, x: Array, later: Array) -> dict[str, float]:
        return dict(zip(self.names, x.tolist() + later.ravel().tolist(), strict=False))


def _held(u: Array, before: Array) -> Array:
    return np.where(np.isnan(u), before, u)
