"""A PSIM and its filter."""

import copy
from collections.abc import Sequence
from typing import Any, Literal, Self, get_args

import msgspec
import numpy as np

from streamplg.errors import ModelError
from streamplg.filtering import Engine, Filter, Model
from streamplg.filtering.model import checked_size
from streamplg.kernels.drivers import HELD
from streamplg.kernels.psim.layout import (
    FROZEN,
    MEAN,
    ONLINE,
    RANGE,
    Design,
    Learner,
    lay_out,
    pack,
)
from streamplg.kernels.psim.stream import ARITHMETIC, restart
from streamplg.psim import storage
from streamplg.psim.designs import Features, default_designs, scored_steps
from streamplg.psim.linear import system_of
from streamplg.records import Array, Signals

MAX_CHANNELS = 256  # observations and actions together; memory grows as their square


class PSIM(Model):
    """A filter that learns as it runs, for `observations` and `actions` channels.

    It is trained to forecast `horizon` ticks, and reaches further by rolling forward.

    Args:
        features: "mixed" weighs several linear and nonlinear experts by their recent errors.
            "linear" is one light expert, for large fleets. "rff" is one on random Fourier features.
        learner: "leader" (second order), "ogd" (projected gradient descent) or "adagrad".
        phi: 2 also predicts squares, so that standard deviations follow the stream's state.
    """

    kind = "psim"

    def __init__(
        self,
        observations: int = 1,
        actions: int = 0,
        horizon: int = 10,
        dt: float | None = None,
        *,
        features: Features = "mixed",
        learner: Learner = "leader",
        phi: Literal[1, 2] = 1,
    ) -> None:
        p, l = checked_size(observations, "observations", 1), checked_size(actions, "actions", 0)
        if p + l > MAX_CHANNELS:
            raise ModelError(f"a PSIM takes at most {MAX_CHANNELS} channels in all, not {p + l}")
        _choice(features, "features", get_args(Features))
        _choice(learner, "learner", get_args(Learner))
        _choice(phi, "phi", (1, 2))
        self.signals = Signals.of(p, l, dt)
        self.horizon = checked_size(horizon, "horizon", 1)
        steps = scored_steps(p, l, self.horizon)
        self._assemble(default_designs(p, l, steps, features, learner, phi == 2), np.empty((0, 0)))

    def _assemble(self, designs: Sequence[Design], maps: Array) -> None:
        p, l = len(self.signals.observations), len(self.signals.actions)
        self.designs, self.maps = tuple(designs), maps
        steps = scored_steps(p, l, self.horizon)
        self.layout, self.experts = lay_out(p, l, steps, designs, len(maps))
        self._learned: Array | None = None

    def with_experts(self, designs: Sequence[Design], maps: Array | None = None) -> Self:
        """Return an untrained model of these experts. `maps` are the first's weights by tick."""
        model = copy.copy(self)
        model._assemble(designs, np.empty((0, 0)) if maps is None else maps)
        return model

    def with_learning(self, state: Array) -> Self:
        """Return this model with what a stream has learned, given the stream's snapshot."""
        if state.shape != (self.experts[-1].end,):
            raise ModelError("the snapshot is of a filter with another model")
        model = copy.copy(self)
        model._learned = state[self.layout.losses :].copy()
        return model

    def first_state(self) -> Array:
        """Return the state of a new stream."""
        m, state = self.layout, np.zeros(self.experts[-1].end)
        if self._learned is not None:
            state[m.losses :] = self._learned
        state[HELD : HELD + m.l] = state[m.ranges : m.end].reshape(-1, RANGE)[m.p :, MEAN]
        restart(m, state)
        return state

    def engine(self, *, robust: bool = True, learn: bool = True) -> Engine:
        # Maps for each tick were fitted across trajectories, so one stream cannot improve them.
        m = self.layout._replace(
            robust=robust, mode=ONLINE if learn and not len(self.maps) else FROZEN
        )
        params = pack(m, self.experts, self.designs, self.maps)
        names = tuple(design.name for design in self.designs)
        start = self.first_state()
        return Engine(ARITHMETIC, params, start, m.p, m.l, learners=names, losses=m.record)

    def filter(self, *, robust: bool = True, learn: bool = True) -> "PSIMFilter":
        """Return a filter for one stream. `learn=False` freezes what it has learned."""
        return PSIMFilter(self, robust, learn)

    def linear_system(self) -> dict[str, Array]:
        if self.experts[0].waves or len(self.maps):
            return super().linear_system()
        return system_of(self.layout, self.experts[0], self.first_state())

    def offline_filter(self) -> "PSIMFilter":
        return self.filter(learn=self._learned is None)

    def to_parameters(self) -> storage.Parameters:
        state = None if self._learned is None else self.first_state()
        return storage.store(
            self.horizon, self.designs, self.maps, self.layout, self.experts, state
        )

    @classmethod
    def from_parameters(cls, parameters: msgspec.Raw, signals: Signals) -> Self:
        stored = msgspec.json.decode(parameters, type=storage.Parameters)
        p, l = len(signals.observations), len(signals.actions)
        model = cls(p, l, stored.horizon, signals.dt, features="linear")
        model.signals = signals
        storage.check_designs(stored.designs, model.layout)
        model = model.with_experts(stored.designs)
        model = model.with_experts(stored.designs, storage.maps_of(stored, model.experts[0]))
        if stored.learned is None:
            return model
        return model.with_learning(storage.state_of(stored.learned, model.layout, model.experts))

    @property
    def summary(self) -> str:
        trained = "untrained" if self._learned is None else "trained"
        experts = ", ".join(design.name for design in self.designs)
        return f"{trained} PSIM of horizon {self.horizon} ({experts})"


class PSIMFilter(Filter):
    """A filter whose learning can be kept as a model."""

    def __init__(self, model: PSIM, robust: bool, learn: bool) -> None:
        super().__init__(model.engine(robust=robust, learn=learn))
        self._model, self._options = model, (robust, learn)

    def to_model(self) -> PSIM:
        """Return a model whose filters start with all that this one has learned."""
        return self._model.with_learning(self._state)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, *self._options), self.snapshot()


def _choice(value: object, name: str, options: tuple[object, ...]) -> None:
    if value not in options:
        raise ModelError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
