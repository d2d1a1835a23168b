"""What one stream measured, beside what the node forecast for it."""

import numpy as np

_WARM_UP = 20


class Trace:
    def __init__(self, ticks: int) -> None:
        self.ticks = ticks  # that the sensor will send
        self.y: list[float] = []
        self.u: list[float] = []
        self.means: list[list[float]] = []

    def errors(self, steps: int) -> tuple[float, float]:
        """Return the RMS error this many steps ahead, and that of repeating the last value."""
        y, means = np.array(self.y[_WARM_UP:]), np.array(self.means[_WARM_UP:])
        guesses = np.stack([means[:-steps, steps - 1], y[:-steps]])
        error, baseline = np.sqrt(np.mean((guesses - y[steps:]) ** 2, axis=1))
        return float(error), float(baseline)
