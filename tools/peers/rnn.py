"""A small recurrent network that forecasts ten steps at once: a GRU, trained with AdamW.

It reads each standardised observation and its last change. A linear layer on that input and on
the hidden state gives the changes to come. Its loss is the benchmark's score.
"""

import itertools
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tools.records import HORIZON, STILL, Trajectory, score

BATCH, CROP, BURN_IN = 16, 48, 8  # stretches in a batch; their ticks; ticks left out of the loss
ROUND, ROUNDS, PATIENCE = 100, 30, 5  # updates between validations; the most; the most in vain
RATE = 3e-3


class Settings(NamedTuple):
    units: int
    noise: float  # added to the inputs in training
    decay: float  # of the weights


GRID = [Settings(*each) for each in itertools.product((32, 96), (0.1, 0.4), (0.1, 1.0))]


@jax.jit
def network(weights: dict, x: jax.Array) -> jax.Array:
    """Map inputs (ticks, batch, features) to outputs at every tick."""

    def cell(state, drive):
        update, reset, candidate = jnp.split(drive, 3, axis=-1)
        by_update, by_reset, by_candidate = jnp.split(state @ weights["state"], 3, axis=-1)
        keep = jax.nn.sigmoid(update + by_update)
        new = jnp.tanh(candidate + jax.nn.sigmoid(reset + by_reset) * by_candidate)
        state = keep * state + (1 - keep) * new
        return state, state

    start = jnp.zeros((x.shape[1], len(weights["state"])))
    states = jax.lax.scan(cell, start, x @ weights["input"] + weights["bias"])[1]
    return jnp.concatenate([states, x], axis=-1) @ weights["output"] + weights["offset"]


@jax.jit
def update(weights, average, moments, x, target, decay):
    def loss(weights):
        return jnp.mean((network(weights, x) - target)[BURN_IN:] ** 2)

    steps, moments = optimiser(decay).update(jax.grad(loss)(weights), moments, weights)
    weights = optax.apply_updates(weights, steps)
    return weights, optax.incremental_update(weights, average, 0.02), moments


def optimiser(decay: float) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(RATE, weight_decay=decay))


def changes(y: np.ndarray) -> np.ndarray:
    """Return y[t+1+h] − y[t], for each t that has a whole future."""
    return np.stack([y[h : len(y) - HORIZON + h] - y[:-HORIZON] for h in range(1, HORIZON + 1)], 1)


class RNN:
    """Has a filter's `run` and `reset`. It forecasts with a running average of its weights."""

    def __init__(self, runs: list[Trajectory], settings: Settings, seed: int = 0) -> None:
        self.settings, self.rng = settings, np.random.default_rng(seed)
        y = np.vstack([run.y for run in runs])
        self.moves = y.std(axis=0) > STILL
        raw = np.vstack([self.raw_inputs(run.y) for run in runs])
        self.centre, self.scale = raw.mean(axis=0), raw.std(axis=0)
        targets = [changes(run.y[:, self.moves]) for run in runs]
        self.reach = np.sqrt(np.mean(np.vstack(targets) ** 2, axis=(0, 1)))
        self.examples = [
            (self.inputs(run.y), (target / self.reach).reshape(len(target), -1))
            for run, target in zip(runs, targets, strict=True)
        ]
        features, units, outputs = raw.shape[1], settings.units, HORIZON * len(self.reach)
        self.weights = self.average = {
            "input": jnp.array(self.rng.normal(0, features**-0.5, (features, 3 * units))),
            "state": jnp.array(self.rng.normal(0, units**-0.5, (units, 3 * units))),
            "bias": jnp.zeros(3 * units),
            "output": jnp.zeros((units + features, outputs)),
            "offset": jnp.zeros(outputs),
        }
        self.moments = optimiser(settings.decay).init(self.weights)

    def raw_inputs(self, y: np.ndarray) -> np.ndarray:
        y = y[:, self.moves]
        return np.hstack([y, np.diff(y, axis=0, prepend=y[:1])])

    def inputs(self, y: np.ndarray) -> np.ndarray:
        return (self.raw_inputs(y) - self.centre) / self.scale

    def train(self, updates: int) -> None:
        for _ in range(updates):
            crops = []
            for i in self.rng.integers(len(self.examples), size=BATCH):
                first = self.rng.integers(len(self.examples[i][1]) - CROP + 1)
                crops.append([part[first : first + CROP] for part in self.examples[i]])
            x, target = (np.stack(part, 1, dtype=np.float32) for part in zip(*crops, strict=True))
            x += self.settings.noise * self.rng.standard_normal(x.shape, np.float32)
            self.weights, self.average, self.moments = update(
                self.weights, self.average, self.moments, x, target, self.settings.decay
            )

    def run(self, y: np.ndarray, u: np.ndarray, horizon: int) -> SimpleNamespace:
        x = np.pad(self.inputs(y), ((0, -len(y) % 512), (0, 0)))  # one length compiles once
        out = np.asarray(network(self.average, x[:, None]))[: len(y)]
        mean = np.repeat(y[:, None], HORIZON, axis=1)
        mean[..., self.moves] += out.reshape(len(y), HORIZON, -1) * self.reach
        return SimpleNamespace(mean=mean[:, :horizon])

    def reset(self) -> None:
        """Each `run` already begins a new trajectory."""


def validated(runs: list[Trajectory], settings: Settings) -> tuple[float, int]:
    """Hold out every third run. Return the best score on those, and the updates that it took."""
    rnn = RNN([run for i, run in enumerate(runs) if i % 3 != 2], settings)
    judged, scores = [run._replace(test=~run.test) for run in runs[2::3]], []
    while len(scores) < ROUNDS and (not scores or len(scores) - np.argmin(scores) <= PATIENCE):
        rnn.train(ROUND)
        scores.append(score(rnn, judged))
    return min(scores), ROUND * (int(np.argmin(scores)) + 1)
