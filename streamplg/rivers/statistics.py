"""Running scales and error sizes. NaN in an update leaves its entry as it was."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from streamplg.records import Array

MEMORY = 200  # ticks, for errors and for trust
SPIKE = 30  # typical changes


def spikes(values: Array) -> NDArray[np.bool_]:
    """Mark the values that stand far from their neighbours. A lasting step is no spike."""
    result = ~np.isnan(values)
    known = values[result]
    typical = np.median(np.abs(np.diff(known))) if len(known) > 1 else np.inf
    result[result] = np.abs(known - median_filter(known, 5, mode="mirror")) > SPIKE * typical
    return result


class Scale:
    """Standardises values online, so that a regressor never meets the user's units."""

    LIMIT = 5.0  # the scale jumps, if need be, to keep a new value within this many stds
    REACH = 20.0  # bounds what no update has seen: plans, and a regressor's answers

    def __init__(self, shape: tuple[int, ...], centred: bool) -> None:
        self.centred = centred
        self.count, self.centre, self.std = (np.zeros(shape) for _ in range(3))

    def update(self, values: Array) -> None:
        known = ~np.isnan(values)
        self.count += known
        rate = known * np.maximum(2 / (self.count + 1), 1e-5)  # early values fade
        if self.centred:
            self.centre += rate * np.where(known, values - self.centre, 0.0)
        squares, variance = np.where(known, values - self.centre, 0.0) ** 2, self.std**2
        variance += rate * (squares - variance)
        self.std = np.sqrt(np.maximum(variance, squares / self.LIMIT**2))

    def standardised(self, values: Array) -> Array:
        """Return 0 for NaN, and for an entry that has never moved."""
        bound = self.REACH * self.std
        deviations = np.minimum(np.maximum(values - self.centre, -bound), bound)
        return np.where(np.isnan(values), 0.0, deviations / np.where(bound > 0, self.std, 1.0))


class Trust:
    """The multiple of each regressor's answers, from 0 to 1, that has lately fitted best.

    It pulls the forecasts of one that is lost, or has diverged, back to the last value.
    """

    def __init__(self, k: int, p: int) -> None:
        self.agreement, self.power, self.weight = (np.zeros((k, p)) for _ in range(3))

    def update(self, answers: Array, targets: Array) -> None:
        known = ~np.isnan(targets)
        self.agreement += np.where(known, answers * targets - self.agreement, 0.0) / MEMORY
        self.power += np.where(known, answers**2 - self.power, 0.0) / MEMORY
        self.weight = np.clip(self.agreement, 0.0, self.power) / np.maximum(self.power, 1e-300)


class Errors:
    """Each channel's mean squared error, by the ticks from its last observation to the target."""

    def __init__(self, k: int, p: int) -> None:
        self.count, self.variance = np.zeros((k, p)), np.zeros((k, p))

    def update(self, errors: Array, gaps: Sequence[Array]) -> None:
        """Take the errors of forecasts 1 … k ticks old, and the gaps when they were made."""
        k, p = errors.shape
        steps = np.arange(len(gaps))[:, None] + np.reshape(gaps, (-1, p)).astype(int)
        rows, channels = np.nonzero(~np.isnan(errors))
        where = np.minimum(steps[rows, channels], k - 1), channels
        sums, counts = np.zeros((2, k, p))  # forecasts made during one gap share an entry
        np.add.at(sums, where, errors[rows, channels] ** 2)
        np.add.at(counts, where, 1.0)
        self.count += counts > 0
        rate = np.maximum(2 / (self.count + 1), 1 / MEMORY)
        self.variance += rate * (sums - counts * self.variance) / np.maximum(counts, 1.0)

    def std(self, steps: Array) -> Array:
        """Look up (rows, p) steps, where 0 is one tick ahead. Past k, variances grow linearly."""
        k, p = self.count.shape
        variance = np.where(self.count > 0, self.variance, self.variance.max(axis=0))
        middle = (k - 1) // 2
        rise = variance[-1] - variance[middle] if k > 2 else variance[-1] / k
        growth = np.maximum(rise, 0.0) / (k - 1 - middle if k > 2 else 1)
        inside = np.minimum(steps, k - 1).astype(int)
        result = variance[inside, np.arange(p)] + (steps - inside) * growth
        return np.where(self.count.any(axis=0), np.sqrt(result), np.inf)
