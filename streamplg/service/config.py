"""A node's TOML configuration."""

from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from streamplg.control import PLQG
from streamplg.errors import ConfigError, StreamplgError
from streamplg.kernels.psim.layout import Learner
from streamplg.loading import load
from streamplg.node import Limits, Rule
from streamplg.psim.designs import Features

_TTL_TICKS, _SHORTEST_TTL = 3, 0.1
_Numbers: TypeAlias = float | list[float]


class _Control(msgspec.Struct, forbid_unknown_fields=True):
    """The arguments of `PLQG`, and a command's seconds of validity."""

    setpoint: _Numbers
    limits: tuple[_Numbers, _Numbers] | None = None
    rate: _Numbers | None = None
    speed: float = 1.0
    measured: list[str] = []
    safe: _Numbers | None = None
    valid: tuple[_Numbers, _Numbers] | None = None
    patience: int = 10
    mode: str = "automatic"
    ttl: float | None = None


class _Online(msgspec.Struct, forbid_unknown_fields=True):
    features: Features = "mixed"
    learner: Learner = "leader"
    phi: Literal[1, 2] = 1


class _Streams(msgspec.Struct, forbid_unknown_fields=True):
    match: str
    model: str | None = None
    horizon: int | None = None
    control: _Control | None = None
    psim: _Online | None = None


class _Config(msgspec.Struct, forbid_unknown_fields=True):
    streams: list[_Streams] = []
    horizon: int = 10
    limits: Limits = Limits()


def configure(
    path: Path | None = None, model: Path | None = None, horizon: int | None = None
) -> tuple[list[Rule], Limits]:
    """Return a node's rules. `model` serves the streams that the file's patterns leave."""
    config, rules = _Config(), []
    if path is not None:
        try:
            config = msgspec.toml.decode(path.read_text("utf-8-sig"), type=_Config)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise ConfigError(f"{path}: {error}") from None
    horizon = config.horizon if horizon is None else horizon
    for entry in config.streams:
        try:
            rules.append(_rule(entry, Path(path or ".").parent, horizon))
        except StreamplgError as error:
            raise ConfigError(f"{path}, streams {entry.match!r}: {error}") from None
    if model is not None or not rules:
        rules.append(Rule("*", None if model is None else load(model), horizon))
    return rules, config.limits


def _rule(entry: _Streams, folder: Path, horizon: int) -> Rule:
    model = None if entry.model is None else load(folder / entry.model)
    horizon = horizon if entry.horizon is None else entry.horizon
    if entry.psim is not None and model is not None:
        raise ConfigError("psim sets up streams that have no model")
    if entry.control is None:
        online = msgspec.structs.asdict(entry.psim or _Online())
        return Rule(entry.match, model, horizon, online=online)
    if model is None:
        raise ConfigError("control needs a model")
    options = msgspec.structs.asdict(entry.control)
    ttl = options.pop("ttl")
    if ttl is None:
        ttl = max(_TTL_TICKS * model.dt, _SHORTEST_TTL) if model.dt else 0.0
    controller = PLQG(model, **options)
    return Rule(entry.match, model, horizon, controller, ttl)
