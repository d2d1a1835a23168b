"""What one stream measured, beside what the node forecast for it."""

import numpy as np

from streamplg.service.client import Message

_WARM_UP = 20


class Trace:
    def __init__(self, ticks: int) -> None:
        self.ticks = ticks  # that the sensor will send
        self.y: list[float] = []
        self.u: list[float] = []
        self.means: list[list[float]] = []

    def add(self, forecast: Message) -> None:
        self.y.append(forecast["y"])
        self.u.append(forecast["u"])
        self.means.append([mean[0] for mean in forecast["mean"]])

    @property
    def can_be_scored(self) -> bool:
        return len(self.y) > 2 * _WARM_UP

    def errors(self, steps: int) -> tuple[float, float]:
        """Return the RMS error this many steps ahead, and that of repeating the last value."""
        y, means = np.array(self.y[_WARM_UP:]), np.array(self.means[_WARM_UP:])
        guesses = np.stack([means[:-steps, steps - 1], y[:-steps]])
        error, baseline = np.sqrt(np.mean((guesses - y[steps:]) ** 2, axis=1))
        return float(error), float(baseline)
