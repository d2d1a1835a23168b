"""A PSIM whose learner is any river regressor, and its filter."""

import copy
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from river import base, compose

from streamplg.errors import DataError, ModelError
from streamplg.filtering import Filter, Forecast, Model, Run
from streamplg.filtering.model import checked_size
from streamplg.filtering.samples import Inlet, checked_horizon, checked_plan, checked_series
from streamplg.records import LARGEST, Signals, refuse_huge
from streamplg.rivers.learner import Learner

_MAX_SIZE = 64


class RiverPSIM(Model):
    """A PSIM that learns online with clones of `regressor`, which may be a pipeline.

    It runs in Python only: it has no JSON file, and no node or controller takes it.
    """

    kind = "river-psim"

    def __init__(
        self,
        regressor: Any,
        observations: int = 1,
        actions: int = 0,
        horizon: int = 10,
        dt: float | None = None,
    ) -> None:
        last = regressor
        while isinstance(last, compose.Pipeline):
            last = last[-1]
        if not isinstance(last, base.Regressor):
            raise ModelError(
                f"regressor must be a river regressor, or a pipeline that ends in one, not {last}"
            )
        p = checked_size(observations, "observations", 1, _MAX_SIZE)
        l = checked_size(actions, "actions", 0, _MAX_SIZE)
        self.horizon = checked_size(horizon, "horizon", 1, _MAX_SIZE)
        self.regressor, self.signals = regressor.clone(), Signals.of(p, l, dt)

    def filter(self, *, robust: bool = True) -> "RiverFilter":
        """Return a filter for one stream. `robust=False` drops the outlier guard."""
        return RiverFilter(Learner(self.regressor, self.signals, self.horizon, robust))

    def engine(self, *, robust: bool = True) -> NoReturn:
        raise ModelError("a RiverPSIM runs in Python only; a node or a controller needs a PSIM")

    def to_parameters(self) -> NoReturn:
        raise ModelError("a RiverPSIM cannot be saved as JSON; pickle its filter, or use a PSIM")

    @classmethod
    def from_parameters(cls, parameters: object, signals: Signals) -> NoReturn:
        raise ModelError("a RiverPSIM has no JSON form")

    @property
    def summary(self) -> str:
        return f"PSIM of horizon {self.horizon} on {self.regressor}"


class RiverFilter(Filter):
    """A `Filter` that drives river regressors in place of a compiled engine."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._sample = np.empty(learner.p + learner.l)
        self._inlet = Inlet(self._sample, learner.p, learner.l)

    def step(self, y: ArrayLike | None, u: ArrayLike | None = None) -> float:
        self._inlet.put(y, u)
        if (np.abs(self._sample) > LARGEST).any():
            self._inlet.refuse()
        p = self._learner.p
        return self._learner.update(self._sample[:p], self._sample[p:])

    def forecast(self, horizon: int, u: ArrayLike | None = None) -> Forecast:
        learner = self._learner
        plan = np.full((checked_horizon(horizon, learner.p), learner.l), np.nan)
        if u is not None:
            planned = checked_plan(u, horizon, learner.l)
            refuse_huge(planned, "u")
            plan[: len(planned)] = planned
        return Forecast(learner.forecast(plan), learner.std(horizon))

    def run(self, y: ArrayLike, u: ArrayLike | None = None, horizon: int = 1) -> Run:
        y, u = checked_series(y, u, self._learner.p, self._learner.l)
        shape = (len(y), checked_horizon(horizon, y.size), self._learner.p)
        refuse_huge(y, "y")
        refuse_huge(u, "u")
        out = Run(np.empty(shape), np.empty(shape), np.empty(len(y)))
        for t in range(len(y)):
            out.score[t] = self.step(y[t], u[t] if len(u) else None)
            forecast = self.forecast(horizon, u[t + 1 : t + 1 + horizon])
            out.mean[t], out.std[t] = forecast.mean, forecast.std
        return out

    def reset(self) -> None:
        self._learner.restart()

    @property
    def warming(self) -> bool:
        return bool(self._learner.warming)

    def snapshot(self) -> Any:
        """Return all that the filter remembers, as an object that only `restore` reads."""
        return copy.deepcopy(self._learner)

    def restore(self, snapshot: Any) -> None:
        if not isinstance(snapshot, Learner) or _sizes(snapshot) != _sizes(self._learner):
            raise DataError("the snapshot is of a filter with another model or other options")
        self._learner = copy.deepcopy(snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._learner,)


def _sizes(learner: Learner) -> tuple[int, ...]:
    return learner.p, learner.l, learner.k, learner.robust
