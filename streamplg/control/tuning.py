"""The default tuning: the firmest loop that stays robust, and then the briskest calm approach."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from streamplg.control.design import observer_at, regulator_at
from streamplg.control.margins import Closed, close, noise_share, peak
from streamplg.control.plant import Plant

_SENSITIVITY = 1.9
_NOISE = 0.02  # of an action's span
_QUIET = 0.002  # less noise than this is hardly a gain
_ERROR = 0.35  # in the plant's gain and dead time, that the loop must bear
_CLEARANCE = 0.15  # between the response under those errors and instability
_SPEEDS = 10  # tried for each half


def candidates(plant: Plant) -> Iterator[tuple[float, float]]:
    """Yield frequencies of the regulator and the observer: the best pair for each of the former.

    Those that meet the bounds above come first, in the order of their cost.
    """
    fastest = min(12 / (plant.delay + 1.5), 1.5, 300 / plant.ticks)
    unstable = np.log(max(np.abs(plant.poles).max(), 1.0))
    grid = np.geomspace(min(0.5 / plant.ticks, fastest / 10), max(fastest, 5 * unstable), _SPEEDS)
    regulators = {speed: regulator_at(plant, speed) for speed in grid}
    observers = {speed: observer_at(plant, speed) for speed in grid}
    best: dict[float, tuple[float, float, float]] = {}
    for fast, keen in product(grid, grid):
        closed = close(plant, regulators[fast], observers[keen])
        entry = (_violation(plant, closed), _cost(plant, closed, fast), keen)
        best[fast] = min(best.get(fast, entry), entry)
    for fast in sorted(best, key=best.__getitem__):
        yield fast, _keenest(plant, fast, best[fast][2], grid[1] / grid[0])


def _keenest(plant: Plant, fast: float, keen: float, step: float) -> float:
    """Find the best observer between this frequency and the next on the grid."""
    regulator = regulator_at(plant, fast)

    def merit(frequency: float) -> tuple[float, float]:
        closed = close(plant, regulator, observer_at(plant, frequency))
        return _violation(plant, closed), _cost(plant, closed, fast)

    return float(min(keen * step ** np.arange(0, 1, 0.2), key=merit))


def _violation(plant: Plant, closed: Closed) -> float:
    """Return 1 if the loop meets every bound, or else the factor by which it misses the worst."""
    # Sampling adds a tick of doubt to any dead time.
    shifts = np.linspace(-_ERROR * plant.delay, _ERROR * plant.delay + 1, 13)
    errors = np.multiply.outer([1 - _ERROR, 1 + _ERROR], plant.z ** -shifts[:, None])
    clearance = np.abs(1 + errors[..., None] * closed.loops).min()
    # Beyond a loop gain of 1, an error in phase could slip between the shifts that were tried.
    reach = plant.frequencies[np.abs(closed.loops).max(axis=1) * (1 + _ERROR) > 1].max(initial=0.0)
    return max(
        1.0,
        peak(closed.sensitivity) / _SENSITIVITY,
        noise_share(plant, closed) / _NOISE,
        _CLEARANCE / max(clearance, 1e-9),
        reach * (shifts[1] - shifts[0]) / _CLEARANCE,
    )


def _cost(plant: Plant, closed: Closed, fast: float) -> float:
    """Weigh the errors' integrals after a step in load and in setpoint, and the actions' noise."""
    errors = (plant.response @ closed.sensitivity)[:, plant.controlled]
    after_load = peak(errors / np.abs(plant.z - 1)[:, None, None])
    after_setpoint = plant.delay + 2 + 1.5 / fast + 0.15 * plant.ticks  # the last is saturation's
    return float(after_load * after_setpoint * (noise_share(plant, closed) + _QUIET) ** 0.15)
