"""One channel's errors: their usual mean and size, and Page-Hinkley's test for a change in them.

With x an error less the mean of all so far, in units of their usual size,

    rise ← max(0, rise + x − δ)        fall ← max(0, fall − x − δ)

These are the two sums of river's `PageHinkley(alpha=1)`, each less its extreme. A third does the
same for |x|, as a changed gain or a failing bearing can leave the mean where it was.
"""

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer

RISE, FALL, GROWTH, COUNT, MEAN, SIZE, UNSETTLED, ERRORS_SIZE = range(8)
DELTA = 0.5  # standard deviations: smaller shifts are not looked for
SIZE_OF_STD = 0.8  # a Gaussian's mean absolute value
SETTLING = 32.0  # samples in which mean and size are found, wherever they start

_CLIP = 3.0  # standard deviations, so that no outlier is a drift
_SETTLING_COUNT = 8.0
_GROWTH_WEIGHT = 1.3  # gives the third sum about the tail of the others


@inline
def page_hinkley(errors: Pointer, error: float, rate: float, gain: float) -> None:
    """Take an error into the mean at `rate`, 1/count in river, and into the sums times `gain`."""
    errors[MEAN] += rate * (error - errors[MEAN])
    x = gain * (error - errors[MEAN])
    errors[RISE] = max(errors[RISE] + x - DELTA, 0.0)
    errors[FALL] = max(errors[FALL] - x - DELTA, 0.0)


@inline
def take_error(errors: Pointer, error: float, floor: float, frozen: bool) -> float:
    """Return an error's distance from the usual, in standard deviations of at least `floor`."""
    std = max(errors[SIZE] * (1.0 / SIZE_OF_STD), floor, 1e-150)
    gain, deviation = 1.0 / std, error - errors[MEAN]
    clipped = min(max(deviation, -_CLIP * std), _CLIP * std)
    errors[COUNT] += not frozen
    if errors[UNSETTLED] > 0.0:
        errors[UNSETTLED] -= 1.0
        errors[COUNT] = _SETTLING_COUNT
        errors[RISE] = errors[FALL] = errors[GROWTH] = 0.0
    rate, larger = (not frozen) / errors[COUNT], abs(clipped) - errors[SIZE]
    page_hinkley(errors, errors[MEAN] + clipped, rate, gain)
    errors[GROWTH] = max(errors[GROWTH] + _GROWTH_WEIGHT * gain * larger - DELTA, 0.0)
    errors[SIZE] += rate * larger
    return float(abs(deviation) * gain)
