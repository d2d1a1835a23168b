"""The interface of every model, and its file."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from types import MappingProxyType
from typing import ClassVar, Generic, Literal, Self, TypeVar

import msgspec

from streamplg.errors import ModelError
from streamplg.files import write_whole
from streamplg.filtering.engine import Engine
from streamplg.filtering.filter import Filter
from streamplg.records import Array, Signals

Parameters = TypeVar("Parameters")

FORMAT_VERSION = 1


class ModelFile(msgspec.Struct, Generic[Parameters]):
    """The JSON document that stores a model."""

    format: Literal["streamplg-model"]
    version: int
    kind: str
    signals: Signals
    parameters: Parameters
    unknown_effects: dict[str, str] = {}


class Model(ABC):
    """A description of a plant. It never changes; its filters hold the running state."""

    kind: ClassVar[str]
    signals: Signals
    # The actions whose effect the model's log could not show, each with the reason.
    unknown_effects: Mapping[str, str] = MappingProxyType({})

    @abstractmethod
    def engine(self, *, robust: bool = True) -> Engine:
        """Return the model ready to run, by default as a node runs it."""

    @abstractmethod
    def filter(self) -> Filter:
        """Return a filter for one stream."""

    def offline_filter(self) -> Filter:
        """Return the filter that shows what the model knows: it learns only if never trained."""
        return self.filter()

    @abstractmethod
    def to_parameters(self) -> msgspec.Struct:
        """Return what the model's file stores."""

    @classmethod
    @abstractmethod
    def from_parameters(cls, parameters: msgspec.Raw, signals: Signals) -> Self:
        """Rebuild a model from the JSON of `to_parameters`."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """What the model is, in a few words."""

    def __repr__(self) -> str:
        return f"<{self.summary}, {self.signals}>"

    def with_learning(self, state: Array) -> Self:
        """Return this model with what a stream has learned, given the stream's snapshot."""
        return self

    def linear_system(self) -> dict[str, Array]:
        """Return the matrices, named as in `CPLG.from_lds`, that control and export work on."""
        raise ModelError(
            "control and export need a cPLG, or a stationary PSIM with a linear expert"
        )

    @property
    def dt(self) -> float | None:
        """Seconds between ticks, if known."""
        return self.signals.dt

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. An existing file is replaced whole or not at all."""
        write_whole(path, self.to_json())

    def to_json(self) -> bytes:
        document = ModelFile(
            "streamplg-model",
            FORMAT_VERSION,
            self.kind,
            self.signals,
            self.to_parameters(),
            dict(self.unknown_effects),
        )
        return msgspec.json.encode(document) + b"\n"


def checked_size(value: object, name: str, least: int, most: float = math.inf) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        bounds = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
        raise ModelError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)
