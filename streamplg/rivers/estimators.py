"""Any model as a river forecaster or anomaly detector. Each `learn_one` is one tick."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from river import base, time_series

from streamplg.errors import DataError, ModelError
from streamplg.filtering import Filter, Model
from streamplg.records import LARGEST, as_floats, refuse_huge
from streamplg.rivers.psim import RiverPSIM

Features = Mapping[Any, Any]


class _Columns:
    """Reads a model's observations, or its actions, out of river's dicts."""

    def __init__(self, role: str, given: Sequence[Hashable] | None, own: Sequence[str]) -> None:
        self.role = role
        self.names = list(own if given is None else [given] if isinstance(given, str) else given)
        if len(self.names) != len(own):
            raise ModelError(f"the model takes {len(own)} {role}, not the {role} {self.names}")
        # An absent key is a missing value, so a misspelt name would otherwise never show.
        self.confirmed = not own

    def read(self, x: Features | None) -> Any:
        """Return None, one value or a list: the forms that a filter takes fastest."""
        if not x or not self.names:
            return None
        if not self.confirmed and (absent := [name for name in self.names if name not in x]):
            raise DataError(
                f"the {self.role} {absent} are not among the keys {list(x)}; name them with "
                f"{self.role}=[...], or give None for a value that is missing at first"
            )
        return x.get(self.names[0]) if len(self.names) == 1 else [*map(x.get, self.names)]


class _Estimator:
    """A filter with named channels. river clones it from the attributes that match `__init__`."""

    def __init__(
        self,
        model: Model,
        observations: Sequence[Hashable] | None = None,
        actions: Sequence[Hashable] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(model, Model):
            raise ModelError(f"model must be a cPLG or a PSIM, not {type(model).__name__}")
        self._y = _Columns("observations", observations, model.signals.observations)
        self._u = _Columns("actions", actions, model.signals.actions)
        self.model, self.options = model, options
        self.observations, self.actions = self._y.names, self._u.names
        self.filter: Filter = model.filter(**options)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        """Yield the arguments that river's estimator checks build one with."""
        from river.linear_model import LinearRegression

        yield {"model": RiverPSIM(LinearRegression(), horizon=2)}


class RiverForecaster(_Estimator, time_series.base.Forecaster):  # type: ignore[misc]
    """A model as a river forecaster, whose exogenous features `x` hold the actions.

    `observations` and `actions` are the keys to read, by default the model's own names.
    Other keywords go to `model.filter`.
    """

    def learn_one(self, y: float | Features | None, x: Features | None = None) -> None:
        """Take y[t], a number or a dict, and the action u[t], which first shows in y[t+1]."""
        if isinstance(y, dict):
            self.filter.step(self._y.read(y), self._u.read(x))
            self._y.confirmed |= bool(y)
        else:
            self.filter.step(y, self._u.read(x))  # type: ignore[arg-type]
        if x:
            self._u.confirmed = True

    def forecast(self, horizon: int, xs: Sequence[Features | None] | None = None) -> list[Any]:
        """Forecast y[t+1] … y[t+horizon], as dicts if there are several. `xs[0]` is for t+1."""
        plan = None
        if xs is not None and len(xs) != horizon:
            raise DataError(f"xs has {len(xs)} items, but the horizon is {horizon}")
        if xs is not None and self.actions:
            if not self._u.confirmed:
                for x in xs:
                    self._u.read(x)
            values = [x.get(name) if x else None for x in xs for name in self.actions]
            plan = as_floats(values, "xs").reshape(len(xs), len(self.actions))  # type: ignore[arg-type]
        mean = self.filter.forecast(horizon, plan).mean
        if len(self.observations) == 1:
            return mean.ravel().tolist()
        return [dict(zip(self.observations, row, strict=True)) for row in mean.tolist()]


class RiverDetector(_Estimator, base.AnomalyDetector):  # type: ignore[misc]
    """A model as a river anomaly detector. Each `x` holds one tick's observations and actions.

    `observations` and `actions` are the keys to read, by default the model's own names.
    Other keywords go to `model.filter`.
    """

    def __init__(
        self,
        model: Model,
        observations: Sequence[Hashable] | None = None,
        actions: Sequence[Hashable] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, observations, actions, **{"robust": True} | options)
        self._learned: tuple[Features, Any, float] | None = None

    def learn_one(self, x: Features) -> None:
        """Take one tick."""
        y, u, warming = self._y.read(x), self._u.read(x), self.filter.warming
        score = self.filter.step(y, u)
        self._learned = x, y, 0.0 if warming else score
        if x:
            self._y.confirmed = self._u.confirmed = True

    def score_one(self, x: Features) -> float:
        """Return the worst channel's distance from its forecast in stds, or 0 while warming."""
        y, u = self._y.read(x), self._u.read(x)
        # A pipeline scores a sample after learning it, and it must not pass for the next tick.
        if self._learned and x is self._learned[0] and y == self._learned[1]:
            return self._learned[2]
        if y is None or self.filter.warming:
            return 0.0
        values = as_floats(y, "y").ravel()
        forecast = self.filter.forecast(1, None if u is None else [u])
        worst = 0.0
        rows = values.tolist(), forecast.mean.tolist()[0], forecast.std.tolist()[0]
        for value, mean, std in zip(*rows, strict=True):
            if abs(value) > LARGEST:
                refuse_huge(values, "y")
            if (distance := abs(value - mean)) > 0:  # false for a missing value
                worst = max(worst, distance / std if std else math.inf)
        return worst

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_learned": None}  # the dict in it is the caller's
