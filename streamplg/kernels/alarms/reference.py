"""The frozen model that a learning stream's drift is judged against.

Each channel has a linear forecast from a constant, the actions and its own past. A signal's past is
a short cascade of delays and averages. The weights are fitted by least squares on healthy samples,
again each time that their number doubles, and not after `_GROWN` of them, unless the channel
wanders with no level to freeze. While it grows, a reference is forgiven larger shifts.

A reference knows only the actions that it has seen. With R the fit's triangular factor, the
leverage |R⁻ᵀ a|² of the action features a says how far its forecast may be off through no fault of
the plant's. That much is forgiven, and actions that are altogether new earn another fit.
"""

import math

from streamplg.kernels.alarms.errors import (
    COUNT,
    ERRORS_SIZE,
    FALL,
    MEAN,
    RISE,
    SETTLING,
    SIZE,
    SIZE_OF_STD,
    UNSETTLED,
    take_error,
)
from streamplg.kernels.guard import GUARD_SIZE, admits
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer, copy, fill

# A channel's block is its errors, its guard, these, then n features (the last is the target), a
# scratch row, the weights, the fit's factor as it grows, and as it was at the last fit.
_GUARD = ERRORS_SIZE
STARTED = _GUARD + GUARD_SIZE
_LEARNED, _FITTED, _DUE, _SLACK, _EXTRA, _FEATURES = range(STARTED + 1, STARTED + 7)

_OWN = 4  # features for a channel's own past
_FIRST_FIT = 12.0  # samples for each feature
_GROWN = 1000.0  # samples
_MOST_EXTRA = 7.0  # times as many again, for a channel whose references keep being renewed
_YOUTH = 50.0  # samples, on which a fit is forgiven one more standard deviation
_NEW = 2.0  # the leverage of actions that the reference knows nothing of
_LEAN = 1.5  # standard deviations
_WANDERING = 0.8
_UNIT_ROOT = 3.0  # about Dickey and Fuller's critical value
_ROUNDING = 1e-10


@inline
def _depth(l: int) -> int:
    """Return the features for each action: fewer for many, as a fit costs their square."""
    return 5 if l <= 6 else 2 if l <= 16 else 1


@inline
def reference_size(l: int) -> int:
    n = 2 + _OWN + _depth(l) * l
    return _FEATURES + n * (3 + 2 * n)


@routine
def _push(past: Pointer, depth: int, value: float, started: bool) -> None:
    """Advance a cascade: delays, then from depth 4 two averages, over 4 and 16 ticks."""
    for k in range(depth - 1, -1, -1):
        rate = 1.0 if depth < 4 or k < depth - 2 else 0.25 if k < depth - 1 else 0.0625
        source = past[k - 1] if k else value
        past[k] = past[k] + rate * (source - past[k]) if started else value


@routine
def _learn(factor: Pointer, row: Pointer, n: int, rounding: float) -> None:
    """Rotate a row into the factor. What rounding leaves of a redundant feature is dropped."""
    for i in range(n):
        upper = factor + i * n
        if abs(row[i]) > rounding * abs(row[i - n]):
            length = math.hypot(upper[i], row[i])
            cos, sin = upper[i] / length, row[i] / length
            for j in range(i, n):
                upper[j], row[j] = cos * upper[j] + sin * row[j], cos * row[j] - sin * upper[j]


@routine
def _fit(
    factor: Pointer, frozen: Pointer, row: Pointer, weights: Pointer, n: int, pull: float
) -> float:
    """Solve for the weights, with one more sample that pulls the sum of the channel's own to 1.

    Return that sum. At 1 the channel has no level of its own to return to.
    """
    copy(factor, frozen, n * n)
    for i in range(n):
        row[i] = pull * (i >= n - 1 - _OWN)
    _learn(frozen, row, n, 0.0)
    total = 0.0
    for i in range(n - 2, -1, -1):
        upper = frozen + i * n
        rest = upper[n - 1]
        for j in range(i + 1, n - 1):
            rest -= upper[j] * weights[j]
        weights[i] = rest / upper[i] if upper[i] else 0.0
        total += weights[i] * (i >= n - 1 - _OWN)
    return total


@routine
def _freeze(reference: Pointer, n: int) -> None:
    """Fit the weights to what was learned, and decide whether to learn more."""
    row, learned = reference + (_FEATURES + n), reference[_LEARNED]
    weights, factor, frozen = row + n, row + 2 * n, row + (2 + n) * n
    misfit = factor[n * n - 1]
    std = misfit * math.sqrt(learned + n) / (learned - n)
    grown = learned >= _GROWN * (1.0 + reference[_EXTRA])
    # Least squares finds a level even in a channel that wanders, and will leave it. So a fit leans
    # against levels, and keeps none that a unit-root test cannot confirm.
    inertia = _fit(factor, frozen, row, weights, n, _LEAN * std)
    if inertia > _WANDERING:
        _fit(factor, frozen, row, weights, n, 1e6 * std)
        if frozen[n * n - 1] ** 2 - misfit**2 > (_UNIT_ROOT * std) ** 2:
            _fit(factor, frozen, row, weights, n, _LEAN * std)
        else:
            grown = False
    reference[MEAN], reference[SIZE], reference[UNSETTLED] = 0.0, SIZE_OF_STD * std, 0.0
    reference[_FITTED] = reference[COUNT] = learned
    reference[_SLACK] = 0.0 if grown else _YOUTH / learned + 0.5 * max(inertia, 0.0)
    reference[_DUE] = 0.0 if grown else 2.0 * learned


@inline
def standing(reference: Pointer) -> float:
    """Return the samples of trouble that would outweigh a reference: a young one has few."""
    return reference[_FITTED] if 0.0 < reference[_FITTED] < _GROWN else math.inf


@inline
def renew(reference: Pointer) -> None:
    """Start afresh. The last one may have failed for being short, so this one grows longer."""
    reference[_LEARNED] = reference[_FITTED] = 0.0
    reference[_EXTRA] = min(2.0 * reference[_EXTRA] + 1.0, _MOST_EXTRA)


@routine
def _leverage(factor: Pointer, row: Pointer, n: int) -> float:
    """Return the leverage of the constant and the actions, which lead the features."""
    total = 0.0
    for i in range(n - 1 - _OWN):
        rest = row[i - n]
        for j in range(i):
            rest -= factor[j * n + i] * row[j]
        row[i] = rest / factor[i * n + i] if abs(rest) > _ROUNDING * abs(row[i - n]) else 0.0
        total += row[i] * row[i]
    return total


@routine
def compare(reference: Pointer, y: float, u: Pointer, l: int, floor: float, drifting: bool) -> bool:
    """Take a sample's error into the errors that head the block. Return whether it has one."""
    depth, started, fitted = _depth(l), reference[STARTED] != 0.0, reference[_FITTED]
    n, features = 2 + _OWN + depth * l, reference + _FEATURES
    own, row, weights = features + (n - 1 - _OWN), features + n, features + 2 * n
    factor, frozen = features + 3 * n, features + (3 + n) * n
    for j in range(l):
        _push(features + (1 + depth * j), depth, u[j], started)
    if math.isnan(y) or not started:
        _push(own, _OWN, own[0] if started else y, started)
        reference[STARTED] = not math.isnan(own[0])
        return False

    features[0], features[n - 1], learned = 1.0, y, reference[_LEARNED]
    error, leverage = y - own[0], 0.0
    if fitted:
        error, leverage = y, _leverage(frozen, row, n)
        for i in range(n - 1):
            error -= weights[i] * features[i]
    else:  # the errors of repeating the last value serve the guard
        reference[SIZE] = reference[SIZE] or abs(error)
        reference[UNSETTLED], reference[_DUE] = SETTLING, _FIRST_FIT * n
    known = leverage < _NEW
    judged = bool(known and fitted)
    if known:
        distance = take_error(
            reference, error, floor, math.sqrt(leverage) + reference[_SLACK], drifting
        )
        if not admits(reference + _GUARD, min(distance, 1e50) ** 2):
            _push(own, _OWN, own[0], started)
            return True
    elif not learned < reference[_DUE] < learned + _FIRST_FIT * n:
        reference[_DUE] = learned + _FIRST_FIT * n

    if learned < reference[_DUE] and not drifting:
        if learned == 0.0:
            fill(factor, n * n, 0.0)
        copy(features, row, n)
        _learn(factor, row, n, _ROUNDING)
        reference[_LEARNED] = learned = learned + 1.0
        if learned == reference[_DUE] and reference[RISE] + reference[FALL] > 0.0 and judged:
            reference[_DUE] += 1.0  # a fit now might learn a drift that is about to show
        elif learned == reference[_DUE]:
            _freeze(reference, n)
    _push(own, _OWN, y, started)
    return judged
