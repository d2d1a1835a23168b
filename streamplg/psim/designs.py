"""The experts that a PSIM is made of."""

from typing import Literal

import numpy as np
from msgspec.structs import replace

from streamplg.kernels.psim.layout import Design, Learner

Features = Literal["mixed", "linear", "rff"]

_MEMORY = 120  # ticks, of the expert that forgets


def scored_steps(p: int, l: int, horizon: int) -> int:
    return min(horizon, 64, 640 // (p + l))


def affordable(lags: int, p: int, l: int, entries: int = 160) -> int:
    """Many channels need few ticks to reveal a plant's state, and each tick costs more."""
    return min(lags, max(entries // (p + l), 2))


def direct(p: int, l: int, steps: int, lags: int = 8) -> Design:
    """An expert with a state of all the steps ahead, each of which it learns for itself."""
    fed = min(max(48 // p, 1), 4, steps)
    return Design("direct", steps, affordable(lags, p, l, 16 * lags), fed)


def rolled(name: str, p: int, l: int, lags: int) -> Design:
    """An expert that learns one step, which takes less data, and rolls it forward."""
    return Design(name, 1, affordable(lags, p, l), 1)


def waves(
    width: int, span: int, count: int, bandwidth: float, seed: int = 0
) -> tuple[tuple[float, ...], ...]:
    """Draw Fourier features of `span` ticks, for a Gaussian kernel of this many deviations.

    Each sees one to three values, and more often recent ones. A plant's nonlinearity mostly lies
    in a few of its signals, and so it takes far fewer features than if each saw everything.
    """
    rng = np.random.default_rng(seed)
    odds = np.repeat(0.6 ** np.arange(span)[::-1], width)
    rows = np.zeros((count, 1 + span * width))
    for index, row in enumerate(rows):
        size = min(1 + index % 3, len(odds))
        seen = 1 + rng.choice(len(odds), size, replace=False, p=odds / odds.sum())
        row[0] = rng.random()
        row[seen] = rng.standard_normal(size) / (2 * np.pi * bandwidth * np.sqrt(size))
    return tuple(map(tuple, rows.tolist()))


def fourier(
    p: int, l: int, lags: int = 16, count: int = 96, bandwidth: float = 3.0, seed: int = 0
) -> Design:
    lags = affordable(lags, p, l)
    return Design("rff", 1, lags, 1, waves=waves(p + l, min(lags + 1, 5), count, bandwidth, seed))


def default_designs(
    p: int, l: int, steps: int, features: Features, learner: Learner, squares: bool
) -> list[Design]:
    # Only the leader tells a response to planned actions from feedback's reaction to noise.
    linear = direct(p, l, steps if learner == "leader" or not l else 1)
    designs = [] if features == "rff" else [linear]
    if features != "linear":
        designs.append(fourier(p, l))
    if features == "mixed" and learner == "leader":
        designs += [
            replace(rolled("long", p, l, 24), ridge=0.3),
            replace(rolled("short", p, l, 3), ridge=3.0),
        ]
        if p + l <= 12:  # a short memory cannot determine the weights of more channels
            designs.append(replace(rolled("forgetful", p, l, 10), memory=_MEMORY))
    designs[0] = replace(designs[0], squares=squares)
    return [replace(design, learner=learner) for design in designs]
