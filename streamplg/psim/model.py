"""A PSIM, its filter and its file."""

import copy
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import msgspec
import numpy as np

from streamplg.errors import ModelError
from streamplg.filtering import Engine, Filter, Model
from streamplg.kernels.drivers import HELD
from streamplg.kernels.psim.layout import Layout, lay_out, pack
from streamplg.kernels.psim.stream import ARITHMETIC, restart
from streamplg.records import Array, Signals

MAX_CHANNELS = 256  # observations and actions together; memory grows as their square

# The blocks of a stream's state that hold what it has learned, and the block after them.
_LEARNED = Layout._fields[Layout._fields.index("counts") : Layout._fields.index("end") + 1]


class _Shape(msgspec.Struct, frozen=True):
    """Steps in the predictive state, past changes that the map sees, and steps fed back to it."""

    steps: int
    lags: int
    fed: int

    @classmethod
    def of(cls, p: int, l: int, horizon: int) -> Self:
        # Many channels need few ticks to reveal a plant's state, and each tick costs more.
        steps = min(horizon, 64, 640 // (p + l))
        return cls(steps, min(max(128 // (p + l), 2), 8), min(max(48 // p, 1), 4, steps))


class _Parameters(msgspec.Struct):
    horizon: int
    shape: _Shape
    learned: dict[str, list[float]] | None


class PSIM(Model):
    """A filter that learns as it runs, for `observations` and `actions` channels.

    It is trained to forecast `horizon` ticks, and reaches further by rolling forward.
    """

    kind = "psim"

    def __init__(
        self, observations: int = 1, actions: int = 0, horizon: int = 10, dt: float | None = None
    ) -> None:
        p, l = _count(observations, "observations", 1), _count(actions, "actions", 0)
        if p + l > MAX_CHANNELS:
            raise ModelError(f"a PSIM takes at most {MAX_CHANNELS} channels in all, not {p + l}")
        self.signals = Signals.of(p, l, dt)
        self.horizon = _count(horizon, "horizon", 1)
        self._shape = _Shape.of(p, l, self.horizon)
        self._learned: Array | None = None

    def engine(self, *, robust: bool = True, learn: bool = True) -> Engine:
        m = self._layout(robust, learn)
        start = np.zeros(m.end)
        if self._learned is not None:
            start[m.counts :] = self._learned
        start[HELD : HELD + m.l] = start[m.mean + m.p : m.mean + m.p + m.l]
        restart(m, start)
        return Engine(ARITHMETIC, pack(m), start, m.p, m.l)

    def filter(self, *, robust: bool = True, learn: bool = True) -> "PSIMFilter":
        """Return a filter for one stream. `learn=False` freezes its weights and its stds."""
        return PSIMFilter(self, robust, learn)

    def with_learning(self, state: Array) -> Self:
        """Return this model with what a stream has learned, given the stream's snapshot."""
        m = self._layout()
        if state.shape != (m.end,):
            raise ModelError("the snapshot is of a filter with another model")
        model = copy.copy(self)
        model._learned = state[m.counts :].copy()
        return model

    def to_parameters(self) -> _Parameters:
        if self._learned is None:
            return _Parameters(self.horizon, self._shape, None)
        blocks = {name: self._learned[where].tolist() for name, where in self._blocks().items()}
        return _Parameters(self.horizon, self._shape, blocks)

    @classmethod
    def from_parameters(cls, parameters: msgspec.Raw, signals: Signals) -> Self:
        stored = msgspec.json.decode(parameters, type=_Parameters)
        model = cls(len(signals.observations), len(signals.actions), stored.horizon, signals.dt)
        model.signals = signals
        if stored.shape != model._shape:
            raise ModelError(f"its shape is {stored.shape}, but its sizes call for {model._shape}")
        if stored.learned is not None:
            blocks = model._blocks()
            for name, where in blocks.items():
                values, size = stored.learned.get(name, []), where.stop - where.start
                if len(values) != size:
                    raise ModelError(f"{name} must have {size} numbers, not {len(values)}")
            windows, memory, _, damping = stored.learned["counts"]
            if (
                min(
                    windows,
                    memory,
                    damping,
                    *stored.learned["variances"],
                    *stored.learned["samples"],
                )
                < 0
            ):
                raise ModelError("counts, variances and samples must not be negative")
            model._learned = np.concatenate([stored.learned[name] for name in blocks])
        return model

    def _layout(self, robust: bool = True, learn: bool = True) -> Layout:
        p, l, shape = len(self.signals.observations), len(self.signals.actions), self._shape
        return lay_out(p, l, shape.steps, shape.lags, shape.fed, robust, learn)

    def _blocks(self) -> dict[str, slice]:
        """Return where each named block is in `_learned`."""
        m = self._layout()
        return {
            name: slice(getattr(m, name) - m.counts, getattr(m, after) - m.counts)
            for name, after in pairwise(_LEARNED)
        }

    def __repr__(self) -> str:
        trained = "untrained" if self._learned is None else "trained"
        return f"<PSIM, {trained}, horizon {self.horizon}, {self.signals}>"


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


def _count(value: object, name: str, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)
