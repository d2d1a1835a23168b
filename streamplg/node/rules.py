"""Which model serves which stream."""

import hashlib
import math
import weakref
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from streamplg import wire
from streamplg.control import PLQG
from streamplg.errors import ConfigError, StreamplgError
from streamplg.filtering import Model
from streamplg.loading import from_json
from streamplg.node.refusals import Reason, Refusal
from streamplg.node.setup import Control, Online, Options, Recipe
from streamplg.psim import PSIM
from streamplg.records import Array

HORIZON, MAX_HORIZON = 10, 1000
MAX_ONLINE_CHANNELS = 64  # observations and actions of a stream that has no model
_TTL_TICKS, _SHORTEST_TTL = 3, 0.1
_REORDER = 0.1  # seconds

_built: "weakref.WeakValueDictionary[str, Rule]" = weakref.WeakValueDictionary()


def recipe(pattern: str = "*", model: Model | None = None, **options: Any) -> Recipe:
    """Describe a rule from Python, with the options of the config file."""
    return Recipe(pattern, model.to_json() if model else None, msgspec.convert(options, Options))


def rule_of(recipe: Recipe) -> "Rule":
    """Build a rule, or find the one in use: tuning a controller takes time."""
    if (horizon := recipe.options.horizon) is not None and not 1 <= horizon <= MAX_HORIZON:
        raise ConfigError(f"horizon must be from 1 to {MAX_HORIZON}, not {horizon}")
    key = hashlib.sha256(wire.encode(recipe)).hexdigest()[:24]
    rule = _built[key] = _built.get(key) or Rule(recipe, key)
    return rule


def first_match(rules: "Sequence[Rule]", name: str) -> "Rule | None":
    return next((rule for rule in rules if fnmatchcase(name, rule.pattern)), None)


class Rule:
    """Serves the streams whose names match a shell-style pattern."""

    def __init__(self, recipe: Recipe, key: str) -> None:
        self.recipe, self.key, self.pattern = recipe, key, recipe.pattern
        self.options = options = recipe.options
        # Without a model, each stream learns its own online PSIM.
        self.model = None if recipe.model is None else from_json(recipe.model)
        self.horizon = HORIZON if options.horizon is None else options.horizon
        self.dt = options.dt or (self.model.dt if self.model else None)
        if options.psim and self.model:
            raise ConfigError("psim sets up streams that have no model")
        # The channels that its lists are for, or 0 if it has none.
        lists = [end for end in options.valid or () if np.size(end) > 1]
        ends = (*lists, options.alarms.low, options.alarms.high)
        self._listed = max(len(end) if isinstance(end, Sequence) else 0 for end in ends)
        self.controller: PLQG | None = None
        self.ttl = 0.0  # seconds for which a command is valid
        if options.control:
            self._control(options.control)
        # Seconds for which a sample after a gap waits for the missing ones.
        self.reorder = _REORDER * (not options.held) if options.reorder is None else options.reorder
        if self.controller:
            self.reorder = 0.0

    def _control(self, control: Control) -> None:
        if self.model is None:
            raise ConfigError("control needs a model")
        if self.options.held:
            raise ConfigError("control cannot be held: its watchdog takes silence for a failure")
        arguments = asdict(control)
        ttl = arguments.pop("ttl")
        if ttl is None:
            ttl = max(_TTL_TICKS * self.dt, _SHORTEST_TTL) if self.dt else 0.0
        try:
            self.controller, self.ttl = PLQG(self.model, **arguments), ttl
        except StreamplgError:
            raise
        except (ValueError, ArithmeticError) as error:  # from a solver, for extreme numbers
            raise ConfigError(f"no controller can be tuned for this model: {error}") from None
        if not 0 < ttl < math.inf:
            raise ConfigError("commands need a ttl, as the model has no sample time to give one")
        settings = self.controller.settings
        if any(map(math.isnan, settings.safe[settings.commanded])):
            raise ConfigError("control needs safe: the action for when the sensor fails")
        if not wire.is_name(self.pattern):
            raise ConfigError(f"{self.pattern!r} cannot name a stream")

    def with_model(self, file: bytes) -> Recipe:
        return replace(self.recipe, model=file, options=replace(self.options, psim=None))

    def shape(self, p: int, l: int) -> tuple[int, int]:
        """Return the sizes of the model for a stream that sends p observations and l actions."""
        if self.model is not None:
            return len(self.model.signals.observations), len(self.model.signals.actions)
        if p == 0:
            raise Refusal(Reason.WRONG_SIZE, "y is empty")
        if self._listed not in (0, p):
            cause = f"{p} observations came, but the lists of {self.pattern!r} have {self._listed}"
            raise Refusal(Reason.WRONG_SIZE, cause)
        if p + l > MAX_ONLINE_CHANNELS:
            cause = f"{p + l} channels; without a model the limit is {MAX_ONLINE_CHANNELS}"
            raise Refusal(Reason.OVER_LIMIT, cause)
        return p, l

    @property
    def usual_shape(self) -> tuple[int, int]:
        """The sizes to try the rule on: its model's, or those that its own lists suggest."""
        return self.shape(self._listed or 1, 0)

    def model_for(self, p: int, l: int) -> Model:
        return self.model or PSIM(p, l, self.horizon, **asdict(self.options.psim or Online()))

    def ranges(self, p: int) -> Array:
        """Return each channel's lowest valid value, and then each one's highest."""
        bounds = self.options.valid or (-math.inf, math.inf)
        if any(np.size(bound) not in (1, p) for bound in bounds):
            raise ConfigError(f"each end of valid must be a number, or a list of {p}")
        low, high = (np.broadcast_to(bound, p) for bound in bounds)
        if not np.all(low <= high):
            raise ConfigError("valid must be [lowest, highest]")
        return np.concatenate([low, high])
