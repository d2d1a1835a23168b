"""The frozen model that a learning stream's drift is judged against.

Each channel has a linear forecast from a constant, its own past and the actions. A signal's past is
a short cascade of delays and averages. The weights are fitted by least squares on healthy samples,
again each time that their number doubles, and not after `_GROWN` of them.
"""

import math

from streamplg.kernels.alarms.errors import (
    COUNT,
    ERRORS_SIZE,
    MEAN,
    SETTLING,
    SIZE,
    SIZE_OF_STD,
    UNSETTLED,
    take_error,
)
from streamplg.kernels.guard import GUARD_SIZE, admits
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer, fill

# A channel's block: its errors, its guard, these, then features, a scratch row, weights and the
# triangular factor of the fit. Features are the constant, the channel's past, then each action's.
_GUARD = ERRORS_SIZE
ORIGIN, STARTED, LEARNED, FITTED, _FEATURES = range(_GUARD + GUARD_SIZE, _GUARD + GUARD_SIZE + 5)
# An action's block: the range that the fits have seen, and its first value.
LOWEST, HIGHEST, _FIRST, ACTION_SIZE = range(4)

_OWN = 4  # features for a channel's own past
_GROWN = 2000.0
_FIRST_FIT = 12.0  # samples for each feature


@inline
def _depth(l: int) -> int:
    """Return the features for each action: fewer for many, as a fit costs their square."""
    return 5 if l <= 6 else 2 if l <= 16 else 1


@inline
def reference_size(l: int) -> int:
    n = 2 + _OWN + _depth(l) * l
    return _FEATURES + n * (3 + n)


@routine
def _push(past: Pointer, depth: int, value: float, started: bool) -> None:
    """Advance a cascade: delays, then from depth 4 two averages, over 4 and 16 ticks."""
    for k in range(depth - 1, -1, -1):
        rate = 1.0 if depth < 4 or k < depth - 2 else 0.25 if k < depth - 1 else 0.0625
        source = past[k - 1] if k else value
        past[k] = past[k] + rate * (source - past[k]) if started else value


@routine
def _learn(factor: Pointer, row: Pointer, n: int) -> None:
    """Rotate a row of features, with the target last, into the upper triangle."""
    for i in range(n):
        upper = factor + i * n
        length = math.sqrt(upper[i] ** 2 + row[i] ** 2)
        if length > 0.0:
            cos, sin = upper[i] / length, row[i] / length
            for j in range(i, n):
                upper[j], row[j] = cos * upper[j] + sin * row[j], cos * row[j] - sin * upper[j]


@routine
def _fit(factor: Pointer, weights: Pointer, n: int) -> None:
    """Solve for the weights. A feature that only repeats earlier ones gets none."""
    for i in range(n - 2, -1, -1):
        upper, squares = factor + i * n, 0.0
        rest = upper[n - 1]
        for j in range(i + 1, n - 1):
            rest -= upper[j] * weights[j]
        for j in range(i):
            squares += factor[j * n + i] ** 2
        weights[i] = rest / upper[i] if upper[i] ** 2 > 1e-12 * squares else 0.0


@inline
def is_new_ground(actions: Pointer, u: Pointer, l: int) -> bool:
    """Return whether an action is far outside the range that the references know, and widen it."""
    new = False
    for j in range(l):
        action = actions + j * ACTION_SIZE
        low, high = action[LOWEST], action[HIGHEST]
        if low > high:
            action[LOWEST] = action[HIGHEST] = action[_FIRST] = u[j]
        elif abs(2.0 * u[j] - low - high) > 3.0 * (high - low):
            action[LOWEST], action[HIGHEST], new = min(low, u[j]), max(high, u[j]), True
    return new


@inline
def renew(reference: Pointer, l: int) -> None:
    """Begin a new reference period. Drift is not judged until its first fit."""
    fill(reference + LEARNED, 2, 0.0)
    reference[UNSETTLED] = SETTLING


@routine
def compare(
    reference: Pointer, actions: Pointer, y: float, u: Pointer, l: int, floor: float, drifting: bool
) -> None:
    """Take a sample's error from the reference into the errors at the head of its block."""
    depth, started = _depth(l), reference[STARTED] != 0.0
    n = 2 + _OWN + depth * l
    features = reference + _FEATURES
    row, weights, factor = features + n, features + 2 * n, features + 3 * n
    for j in range(l):
        _push(
            features + (1 + _OWN + depth * j),
            depth,
            u[j] - actions[j * ACTION_SIZE + _FIRST],
            started,
        )
    if math.isnan(reference[ORIGIN]):
        reference[ORIGIN] = y
    value = y - reference[ORIGIN]
    if math.isnan(value):
        value = features[1]
    elif started:
        features[0], features[n - 1], error = 1.0, value, value
        if reference[FITTED] == 0.0:
            error -= features[1]
            reference[SIZE] = reference[SIZE] or abs(error)
        else:
            for i in range(n - 1):
                error -= weights[i] * features[i]
        distance = take_error(reference, error, floor, drifting)
        if not admits(reference + _GUARD, min(distance, 1e50) ** 2):
            value = features[1]
        elif not drifting and reference[FITTED] < _GROWN:
            if reference[LEARNED] == 0.0:
                fill(factor, n * n, 0.0)
            for i in range(n):
                row[i] = features[i]
            _learn(factor, row, n)
            learned = reference[LEARNED] = reference[LEARNED] + 1.0
            if learned >= max(_FIRST_FIT * n, 2.0 * reference[FITTED]):
                _fit(factor, weights, n)
                std = factor[n * n - 1] * math.sqrt(learned + n) / (learned - n)
                reference[MEAN], reference[SIZE] = 0.0, SIZE_OF_STD * std
                reference[FITTED] = reference[COUNT] = learned
                reference[UNSETTLED] = 0.0
        if reference[FITTED] == 0.0:
            reference[UNSETTLED] = SETTLING
    _push(features + 1, _OWN, value, started)
    reference[STARTED] = started or not math.isnan(y)
