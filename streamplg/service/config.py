"""A node's TOML configuration."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from streamplg import wire
from streamplg.errors import ConfigError, ModelError
from streamplg.loading import from_json
from streamplg.node.rules import HORIZON
from streamplg.node.setup import Limits, Options, Recipe, Setup
from streamplg.service.access import Access, Grant
from streamplg.service.keys import key_pair, public_key


class _Streams(Options, frozen=True, kw_only=True):
    match: str
    model: str | None = None


class _Client(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    feed: list[str] = []
    watch: bool = False
    operate: bool = False


class _Security(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    clients: list[_Client] = []


class _File(msgspec.Struct, forbid_unknown_fields=True):
    streams: list[_Streams] = []
    horizon: int = HORIZON
    limits: Limits = Limits()
    security: _Security | None = None


class Config(NamedTuple):
    setup: Setup
    access: Access | None = None


def configure(
    path: Path | None = None, model: Path | None = None, horizon: int | None = None
) -> Config:
    """Read a config and the files it names. `model` serves the streams that its patterns leave."""
    file, folder = _File(), Path(path or ".").parent
    if path is not None:
        try:
            file = msgspec.toml.decode(path.read_text("utf-8-sig"), type=_File)
            wire.encode(file)  # TOML has integers of any size
        except (*wire.MALFORMED, OverflowError) as error:
            raise ConfigError(f"{path}: {error}") from None
    horizon = file.horizon if horizon is None else horizon
    recipes = []
    for entry in file.streams:
        options = asdict(entry)
        options["horizon"] = horizon if entry.horizon is None else entry.horizon
        pattern, name = options.pop("match"), options.pop("model")
        try:
            own = None if name is None else _model_file(folder / name)
        except ModelError as error:
            raise ConfigError(f"{path}, streams {pattern!r}: {error}") from None
        recipes.append(Recipe(pattern, own, Options(**options)))
    if model is not None or not recipes:
        own = _model_file(model) if model else None
        recipes.append(Recipe("*", own, Options(horizon=horizon)))
    return Config(
        Setup(recipes, file.limits), _access(file.security, folder) if file.security else None
    )


def _model_file(path: Path) -> bytes:
    text = path.read_bytes()
    from_json(text, str(path))  # only here can a complaint name the file
    return text


def _access(security: _Security, folder: Path) -> Access:
    grants: dict[str, Grant] = {}
    for client in security.clients:
        key = public_key(folder / client.key).decode()
        if key in grants:
            raise ConfigError(f"{client.key} and {grants[key].name} are the same key")
        grants[key] = Grant(client.key, client.feed, client.watch, client.operate)
    return Access(key_pair(folder / security.key)[1], grants)
