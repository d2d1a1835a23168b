"""Which model serves which stream, and what a node refuses."""

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from streamplg import wire
from streamplg.control import PLQG
from streamplg.errors import ConfigError
from streamplg.filtering import Model
from streamplg.psim import PSIM

MAX_HORIZON = 1000
MAX_ONLINE_CHANNELS = 64  # observations and actions of a stream that has no model
MAX_PENDING_ACTIONS = 10_000  # of one stream, that wait for their tick


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    streams: wire.Count = 200_000
    memory_mb: wire.Count = 4096  # for the streams' states


class Reason(enum.StrEnum):
    """Why a message, or one sample of it, was refused."""

    MALFORMED = enum.auto()
    BAD_NAME = enum.auto()
    UNMATCHED = enum.auto()
    WRONG_SIZE = enum.auto()
    NOT_FINITE = enum.auto()
    LATE = enum.auto()
    OVER_LIMIT = enum.auto()


class Refusal(Exception):
    """A sender's mistake. The node counts it and goes on."""

    def __init__(self, reason: Reason, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Rule:
    """Serves the streams whose names match a shell-style pattern."""

    pattern: str = "*"
    model: Model | None = None  # without one, each stream learns its own online PSIM
    horizon: int = 10
    controller: PLQG | None = None
    ttl: float = 0.0  # seconds for which a command is valid
    online: Mapping[str, Any] = field(default_factory=dict)  # options of that PSIM

    def __post_init__(self) -> None:
        if not 1 <= self.horizon <= MAX_HORIZON:
            raise ConfigError(f"horizon must be from 1 to {MAX_HORIZON}, not {self.horizon}")
        if self.controller is not None and not 0 < self.ttl < math.inf:
            raise ConfigError("commands need a ttl, as the model has no sample time to give one")
        if self.controller is not None:
            settings = self.controller.settings
            if any(map(math.isnan, settings.safe[settings.commanded])):
                raise ConfigError("control needs safe: the action for when the sensor fails")
            if not wire.is_name(self.pattern):
                raise ConfigError(f"{self.pattern!r} cannot name a stream")

    def matches(self, name: str) -> bool:
        return fnmatchcase(name, self.pattern)

    def shape(self, p: int, l: int) -> tuple[int, int]:
        """Return the sizes of the model for a stream that sends p observations and l actions."""
        if self.model is not None:
            return len(self.model.signals.observations), len(self.model.signals.actions)
        if p == 0:
            raise Refusal(Reason.WRONG_SIZE, "y is empty")
        if p + l > MAX_ONLINE_CHANNELS:
            cause = f"{p + l} channels; without a model the limit is {MAX_ONLINE_CHANNELS}"
            raise Refusal(Reason.OVER_LIMIT, cause)
        return p, l

    def model_for(self, p: int, l: int) -> Model:
        return self.model or PSIM(p, l, self.horizon, **self.online)
