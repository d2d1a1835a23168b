"""A state directory of format version 1: `streams.json`, and a model file for each stream."""

import hashlib
from pathlib import Path

import msgspec
import structlog

from streamplg.errors import ConfigError, StorageError, StreamplgError
from streamplg.loading import load
from streamplg.node import Node
from streamplg.node.changes import carry_steering
from streamplg.node.refusals import Refusal
from streamplg.wire import Steering

log = structlog.get_logger()


class _Index(msgspec.Struct):
    learners: dict[str, str] = {}  # for each stream, a digest of the model that it began with
    loops: dict[str, tuple[Steering, Steering]] = {}  # as configured, and as steered since


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def upgrade(folder: Path, node: Node) -> None:
    """Give a new node what such a directory holds, if anything. Its files stay as they are."""
    path, directory = folder / "streams.json", node.directory
    if not path.exists():
        return
    try:
        index = msgspec.json.decode(path.read_bytes(), type=_Index)
    except msgspec.DecodeError as error:
        raise StorageError(f"{path} is damaged ({error}); move it away to start anew") from None
    for name, origin in index.learners.items():
        try:
            engine = load(folder / f"{_digest(f'{origin}/{name}'.encode())}.json").engine()
            stream = directory.stream(name, engine.p, engine.l)
            parameters = msgspec.json.encode(stream.table.model.to_parameters())
            if origin != _digest(parameters) or stream.table.rule.controller:
                raise ConfigError("the stream has another model now")
            stream.state[:] = engine.start
        except (OSError, StreamplgError, Refusal) as error:
            log.warning("not restored; its file is kept", stream=name, cause=str(error))
    for name, (configured, steered) in index.loops.items():
        try:
            if directory.rule(name).controller:
                carry_steering(directory.stream(name, None, 0), steered, configured)
        except Refusal as error:
            log.warning("not restored", stream=name, cause=str(error))
