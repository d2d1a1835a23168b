"""One stream's running state, for any kind of model."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamplg.errors import DataError
from streamplg.filtering.engine import Engine
from streamplg.filtering.samples import Inlet, checked_horizon, checked_plan, checked_series
from streamplg.kernels.drivers import HELD, REFUSED, WARMING, drivers
from streamplg.records import Array, as_floats, refuse_huge


class Forecast(msgspec.Struct, frozen=True, eq=False):
    """Means and standard deviations of future observations, each (horizon, p)."""

    mean: Array
    std: Array


class Run(Forecast, frozen=True, eq=False):
    """The forecast after each of T samples, each (T, horizon, p), and each sample's `score`."""

    score: Array


class Filter:
    """Takes one stream's samples in order, and forecasts its observations.

    NaN or None in `y` is a missing channel. Where `u` is NaN or None, the last action holds.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._params = engine.params
        self._memory = np.concatenate([engine.start, np.zeros(engine.p + engine.l)])
        self._state = self._memory[: len(engine.start)]
        self._inlet = Inlet(self._memory, engine.p, engine.l)
        self._drivers = drivers(engine.arithmetic)
        self._step = self._drivers.step

    def step(self, y: ArrayLike | None, u: ArrayLike | None = None) -> float:
        """Take one sample, and return its anomaly score.

        The score is the worst channel's distance from its forecast, in standard deviations.
        """
        self._inlet.put(y, u)
        score = self._step(self._params, self._memory)
        if score == REFUSED:
            self._inlet.refuse()
        return score

    def forecast(self, horizon: int, u: ArrayLike | None = None) -> Forecast:
        """Forecast y[t+1] … y[t+horizon]. `u[0]` is planned for t+1; its last row is held."""
        p = self._engine.p
        out = np.empty((2, checked_horizon(horizon, p), p))
        if u is None:
            self._drivers.forecast(self._params, self._memory, out)
        else:
            l = self._engine.l
            u, plan = checked_plan(u, horizon, l), np.empty((horizon, l))
            if not self._drivers.forecast_plan(self._params, self._memory, u, plan, out):
                refuse_huge(u, "u")
        return Forecast(out[0], out[1])

    def run(self, y: ArrayLike, u: ArrayLike | None = None, horizon: int = 1) -> Run:
        """Step through a series. `mean[t, h]` forecasts y[t+1+h], with `u` as the plan."""
        p, l = self._engine.p, self._engine.l
        y, u = checked_series(y, u, p, l)
        shape = (len(y), checked_horizon(horizon, y.size), p)
        out = Run(np.empty(shape), np.empty(shape), np.empty(len(y)))
        plan = np.empty((len(y) + horizon, l))
        if not self._drivers.run(
            self._params, self._memory, y, u, plan, out.mean, out.std, out.score
        ):
            refuse_huge(y, "y")
            refuse_huge(u, "u")
        return out

    def reset(self) -> None:
        """Begin a new trajectory. What was learned is kept."""
        self._state[HELD : HELD + self._engine.l] = self._engine.operating_action
        self._drivers.restart(self._params, self._memory)

    @property
    def warming(self) -> bool:
        """Whether the filter has seen too little for its forecasts to be relied on."""
        return bool(self._state[WARMING])

    def snapshot(self) -> Array:
        """Return all that the filter remembers."""
        return self._state.copy()

    def restore(self, snapshot: ArrayLike) -> None:
        """Continue, bit for bit, from a snapshot of a filter of the same model and options."""
        state = as_floats(snapshot, "snapshot")
        if state.shape != self._state.shape:
            raise DataError("the snapshot is of a filter with another model or other options")
        self._state[:] = state

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would copy each view of the memory apart from the others.
        return type(self), (self._engine,), self.snapshot()

    def __setstate__(self, snapshot: Array) -> None:
        self.restore(snapshot)
