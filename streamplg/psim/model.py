"""A PSIM and its filter."""

from typing import Self

import msgspec
import numpy as np

from streamplg.filtering import Engine, Filter, Model
from streamplg.kernels.drivers import WARMING
from streamplg.kernels.psim.layout import lay_out, scratch_size
from streamplg.kernels.psim.stream import PSIM_ARITHMETIC
from streamplg.records import Signals

TUNING = [20, 0.5, 32, 10, 0.7, 500, 25, 1, 1, 1, 1, 1, 0, 0, 0, 0]


class _Parameters(msgspec.Struct):
    horizon: int


class PSIM(Model):
    """A filter that learns to forecast `horizon` ticks as it runs."""

    kind = "psim"

    def __init__(
        self, observations: int = 1, actions: int = 0, horizon: int = 10, dt: float | None = None
    ) -> None:
        self.signals = Signals.of(observations, actions, dt)
        self.horizon = horizon
        self._lags, self._fed = 4, min(horizon, 6)

    def engine(self, *, robust: bool = True, learn: bool = True) -> Engine:
        p, l = len(self.signals.observations), len(self.signals.actions)
        layout = lay_out(p, l, self.horizon, self._lags, self._fed, robust, learn)
        params = np.concatenate([layout, TUNING, np.zeros(scratch_size(layout))])
        start = np.zeros(layout.end)
        start[WARMING] = 1.0
        return Engine(PSIM_ARITHMETIC, params, start, p, l)

    def filter(self, *, robust: bool = True, learn: bool = True) -> "PSIMFilter":
        return PSIMFilter(self.engine(robust=robust, learn=learn))

    def to_parameters(self) -> _Parameters:
        return _Parameters(self.horizon)

    @classmethod
    def from_parameters(cls, parameters: msgspec.Raw, signals: Signals) -> Self:
        stored = msgspec.json.decode(parameters, type=_Parameters)
        model = cls(len(signals.observations), len(signals.actions), stored.horizon)
        model.signals = signals
        return model


class PSIMFilter(Filter):
    """A PSIM's filter."""
