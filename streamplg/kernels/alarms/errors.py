"""One channel's errors: their usual mean and size, and Page-Hinkley's test for a change in them.

With x an error less the mean of all so far, in standard deviations,

    rise ← max(0, rise + x − δ)        fall ← max(0, fall − x − δ)

These are the two sums of river's `PageHinkley(alpha=1)`, each less its extreme. A third does the
same for |x|, as a changed gain or a failing bearing can leave the mean where it was.

A model that fits loosely has errors that echo each other. With correlation ρ from one to the next,
each counts for (1 − ρ) / (1 + ρ) of an independent one.
"""

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer

# SIZE is the mean absolute deviation, ECHO is ρ, and UNSETTLED counts down from `SETTLING`.
RISE, FALL, GROWTH, COUNT, MEAN, SIZE, PREVIOUS, ECHO, WEIGHT, UNSETTLED, ERRORS_SIZE = range(11)
DELTA = 0.5  # standard deviations: half the shift that is found soonest
SIZE_OF_STD = 0.8  # a Gaussian's mean absolute value
SETTLING = 32.0  # samples in which mean and size are found, wherever they start

_CLIP = 2.5  # standard deviations, so that no outlier is a drift
_SETTLING_COUNT = 8.0
_MOST_ECHO = 0.9
_SHOWING = 3.0


@inline
def take_error(errors: Pointer, error: float, floor: float, slack: float, drifting: bool) -> float:
    """Return an error's distance from the usual, in standard deviations of at least `floor`.

    `slack` is added to δ. While `drifting`, the error does not change what is usual.
    """
    mean, size, count = errors[MEAN], errors[SIZE], errors[COUNT] + 1.0
    if errors[UNSETTLED] > 0.0:
        errors[UNSETTLED] -= 1.0
        errors[RISE] = errors[FALL] = errors[GROWTH] = 0.0
        count = _SETTLING_COUNT
    rate = 0.0 if drifting else 1.0 / count
    std = max(size * (1.0 / SIZE_OF_STD), 1e-150)
    if std < floor:  # a sensor too coarse to show its noise: a change of one digit is no drift
        std, slack = floor, slack + 1.5 * (1.0 - std / floor)
    gain, echo = 1.0 / std, min(max(errors[ECHO], 0.0), _MOST_ECHO)
    reach = (_CLIP + slack) * std
    clipped = min(max(error - mean, -reach), reach)
    x, larger = gain * clipped * (1.0 - rate), abs(clipped) - size
    # A drift is an echo too, and must not discount itself once it has begun to show.
    showing = errors[RISE] + errors[FALL] > _SHOWING
    errors[WEIGHT] = errors[WEIGHT] if showing else (1.0 - echo) / (1.0 + echo)
    weight, delta = errors[WEIGHT], DELTA + slack
    errors[RISE] = max(errors[RISE] + weight * (x - delta), 0.0)
    errors[FALL] = max(errors[FALL] - weight * (x + delta), 0.0)
    errors[GROWTH] = max(
        errors[GROWTH] + weight * (gain * larger * (1.0 / SIZE_OF_STD) - delta), 0.0
    )
    errors[MEAN], errors[SIZE] = mean + rate * clipped, size + rate * larger
    errors[ECHO] += rate * (x * errors[PREVIOUS] - errors[ECHO])
    errors[COUNT], errors[PREVIOUS] = count - drifting, x
    return float(abs(error - mean) * gain)
