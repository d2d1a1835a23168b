"""A directory that keeps what a node's streams have learned, and how its loops are steered."""

import fcntl
import hashlib
import threading
import time
from pathlib import Path

import msgspec
import numpy as np
import structlog

from streamplg.errors import ConfigError, StreamplgError
from streamplg.files import write_whole
from streamplg.loading import load
from streamplg.node.directory import Directory, Stream
from streamplg.node.rules import Refusal
from streamplg.node.table import Table
from streamplg.wire import Steering, listed

_VERSION = 1
_LOOPS_EVERY, _MODELS_EVERY = 0.5, 60.0  # seconds

log = structlog.get_logger()


class _Index(msgspec.Struct):
    version: int = _VERSION
    # For each stream, a digest of the model that it began with.
    learners: dict[str, str] = {}
    # For each loop, how it was configured and how it has been steered since.
    loops: dict[str, tuple[Steering, Steering]] = {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class Keeper:
    """Restores a directory's streams, and saves them from a thread of its own until `close`."""

    def __init__(self, folder: Path, directory: Directory) -> None:
        self._folder, self._directory = folder, directory
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = (folder / "lock").open("w")
        self._origins: dict[Table, str] = {}
        self._saved: dict[str, int] = {}  # each stream's samples when its model was last written
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._index = self._read_index()
        except (BlockingIOError, ConfigError) as error:
            self._lock.close()
            busy = isinstance(error, BlockingIOError)
            raise ConfigError(f"another node is using {folder}" if busy else str(error)) from None
        self._written = msgspec.json.encode(self._index)
        self._restore()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._lock.close()

    def _read_index(self) -> _Index:
        path = self._folder / "streams.json"
        try:
            index = (
                msgspec.json.decode(path.read_bytes(), type=_Index) if path.exists() else _Index()
            )
        except msgspec.DecodeError as error:
            raise ConfigError(f"{path} is damaged ({error}); move it away to start anew") from None
        if index.version > _VERSION:
            raise ConfigError(f"{path} has format version {index.version}; upgrade streamplg")
        return index

    def _origin(self, table: Table) -> str:
        if table not in self._origins:
            self._origins[table] = _digest(msgspec.json.encode(table.model.to_parameters()))
        return self._origins[table]

    def _path(self, name: str, origin: str) -> Path:
        """A name may hold anything, so it never reaches a path. Another origin has another file."""
        return self._folder / f"{_digest(f'{origin}/{name}'.encode())}.json"

    def _restore(self) -> None:
        for name, origin in self._index.learners.items():
            try:
                model = load(self._path(name, origin))
                engine = model.engine()
                stream = self._directory.stream(name, engine.p, engine.l)
                if origin != self._origin(stream.table) or stream.table.rule.controller:
                    raise ConfigError("the stream has another model now")
                stream.state[:] = engine.start
            except (OSError, StreamplgError, Refusal) as error:
                log.warning("not restored; its file is kept", stream=name, cause=str(error))
        for name, (configured, steered) in self._index.loops.items():
            try:
                rule = self._directory.rule(name)
                if rule.controller:
                    stream = self._directory.stream(name, None, 0)
                    # An edit of the config's setpoint counts, but never closes a loop left open.
                    edited = _steering(stream).setpoint != configured.setpoint
                    stream.helm.steer(mode="off")  # and so it stays, if its mode no longer fits
                    stream.helm.steer(mode=steered.mode, action=steered.u)
                    stream.helm.steer(setpoint=None if edited else steered.setpoint)
            except (StreamplgError, Refusal) as error:
                log.warning("not restored", stream=name, cause=str(error))

    def _keep(self) -> None:
        models_due, last = time.monotonic() + _MODELS_EVERY, False
        while not last:
            last = self._closing.wait(_LOOPS_EVERY)
            try:
                self._save_index()
                if last or time.monotonic() >= models_due:
                    models_due = time.monotonic() + _MODELS_EVERY
                    self._save_models()
                    self._save_index()
            except OSError as error:
                log.error("cannot save; the last good files are kept", cause=str(error))
                last = last or self._closing.wait(_MODELS_EVERY / 10)

    def _save_models(self) -> None:
        for stream in list(self._directory.streams.values()):
            table, samples = stream.table, stream.samples
            if table.engine.learners and samples != self._saved.get(stream.name, 0):
                # Kernels hold the interpreter while they run, so a copy is never of half a tick.
                state, origin = stream.state.copy(), self._origin(table)
                if stream.table is table:
                    table.model.with_learning(state).save(self._path(stream.name, origin))
                    self._index.learners[stream.name], self._saved[stream.name] = origin, samples

    def _save_index(self) -> None:
        for stream in list(self._directory.controlled):
            controller = stream.table.rule.controller
            assert controller
            configured = Steering(listed(controller.setpoint), controller.mode)
            if (steered := _steering(stream)) != configured:
                self._index.loops[stream.name] = configured, steered
            else:
                self._index.loops.pop(stream.name, None)
        encoded = msgspec.json.encode(self._index)
        if encoded != self._written:
            write_whole(self._folder / "streams.json", encoded)
            self._written = encoded


def _steering(stream: Stream) -> Steering:
    helm = stream.helm
    held = helm.mode == "manual" and not np.isnan(helm.manual).all()
    return Steering(listed(helm.setpoint), helm.mode, listed(helm.manual) if held else None)
