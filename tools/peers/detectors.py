"""river's drift and anomaly detectors, each turned into an alarm that is on or off at each row.

Channels are standardised on the training rows. Each detector comes in several setups, and the
benchmark reports the one that scores best against the labels, which favours the peer.
"""

from collections.abc import Iterator

import numpy as np
from river import anomaly, drift

HOLDS = (1, 30, 100, 300, 1000)  # rows for which a detection keeps the alarm on
QUANTILES = (0.9, 0.99, 1.0)  # of the training rows' scores, as the threshold

Setups = Iterator[tuple[str, np.ndarray]]


def _held(hits: np.ndarray, setup: str) -> Setups:
    for hold in HOLDS:
        yield f"{setup}, on for {hold}", np.convolve(hits, np.ones(hold))[: len(hits)] > 0


def _standardised(y: np.ndarray, train: int) -> np.ndarray:
    std = y[:train].std(axis=0)
    return (y - y[:train].mean(axis=0)) / np.where(std > 0, std, 1.0)


def _drifts(detector, y: np.ndarray, train: int) -> Setups:
    """One detector for each channel, on its values or on the errors of its AR(1) forecast."""
    values = _standardised(y, train)
    before = np.vstack([values[:1], values[:-1]])
    errors = values - before * np.mean(values[:train] * before[:train], axis=0)
    for name, inputs in (("values", values), ("errors", _standardised(errors, train))):
        hits = np.zeros(len(y))
        for channel in inputs.T:
            own = detector.clone()
            for t, value in enumerate(channel.tolist()):
                own.update(value)
                hits[t] += own.drift_detected
        yield from _held(hits, name)


def _scores(score, learn, rows: list, train: int, frozen: bool) -> np.ndarray:
    """Learn the training rows and score them, then score each later row before learning it."""
    for row in rows[:train]:
        learn(row)
    scores = []
    for t, row in enumerate(rows):
        scores.append(score(row))
        if t >= train and not frozen:
            learn(row)
    return np.array(scores)


def _anomalies(scorer, y: np.ndarray, train: int) -> Setups:
    for frozen in (True, False):
        scores = scorer(_standardised(y, train), train, frozen)
        for q in QUANTILES:
            setup = f"{'frozen' if frozen else 'learning'}, quantile {q}"
            yield from _held(scores > np.quantile(scores[:train], q), setup)


def _half_space_trees(y: np.ndarray, train: int, frozen: bool) -> np.ndarray:
    limits = dict.fromkeys(range(y.shape[1]), (-6.0, 6.0))
    trees = anomaly.HalfSpaceTrees(limits=limits, seed=0)
    rows = [dict(enumerate(row)) for row in y.tolist()]
    return _scores(trees.score_one, trees.learn_one, rows, train, frozen)


def _one_class_svm(y: np.ndarray, train: int, frozen: bool) -> np.ndarray:
    """On Fourier features, as a linear boundary cannot surround the data."""
    rng = np.random.default_rng(0)
    angles = y @ rng.normal(0, (2 * y.shape[1]) ** -0.5, (y.shape[1], 25))
    rows = [dict(enumerate(row)) for row in (np.c_[np.cos(angles), np.sin(angles)] / 5).tolist()]
    svm = anomaly.OneClassSVM()
    return -_scores(svm.score_one, svm.learn_one, rows, train, frozen)  # it is high inside


def _gaussian(y: np.ndarray, train: int, frozen: bool) -> np.ndarray:
    def channel(values: np.ndarray) -> np.ndarray:
        own = anomaly.GaussianScorer()
        score, learn = (lambda v: own.score_one(None, v)), (lambda v: own.learn_one(None, v))
        return _scores(score, learn, values.tolist(), train, frozen)

    return np.max([channel(values) for values in y.T], axis=0)


DETECTORS = {
    "ADWIN": lambda *run: _drifts(drift.ADWIN(), *run),
    "PageHinkley": lambda *run: _drifts(drift.PageHinkley(), *run),
    "KSWIN": lambda *run: _drifts(drift.KSWIN(seed=0), *run),
    "HalfSpaceTrees": lambda *run: _anomalies(_half_space_trees, *run),
    "OneClassSVM": lambda *run: _anomalies(_one_class_svm, *run),
    "GaussianScorer": lambda *run: _anomalies(_gaussian, *run),
}
