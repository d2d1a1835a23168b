"""One shard: a node like `serve`'s, inside an actor that Ray restarts."""

import contextlib
import os
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import msgspec
import ray
import structlog
import zmq
from msgspec.structs import replace
from prometheus_client.core import Metric

from streamplg.errors import StorageError, StreamplgError
from streamplg.node import Setup
from streamplg.service.access import Access, Grant
from streamplg.service.config import Config
from streamplg.service.keys import Keys
from streamplg.service.ports import Endpoints
from streamplg.service.server import Server
from streamplg.storage import chunks
from streamplg.storage.shards import holder_of, number_of, spread, take_over
from streamplg.storage.store import Store, lock

_GONE = 10.0  # seconds after which a gateway that has not asked is not waited for

log = structlog.get_logger()


class Contact(NamedTuple):
    """How to reach one holder of a shard. Its keys are its own, and are only told through Ray."""

    epoch: int
    endpoints: Endpoints
    keys: Keys
    pid: int
    setup: int = 0  # changes at each reload


def lay_out(root: Path, encoded: bytes, count: int) -> list[Path]:
    """Get the directory ready for so many shards, and return their folders."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock(root / "lock", f"another node is using {root}"):
        folders = spread(root, msgspec.msgpack.decode(encoded, type=Setup), count)
        store_setup(folders[0], encoded)
    return folders


def store_setup(folder: Path, encoded: bytes) -> None:
    """All shards read it, so one that restarts during a reload ends up like the others."""
    chunks.write(folder.with_name("setup"), "setup", [msgspec.Raw(encoded)])


class _FencedStore(Store):
    def check_owner(self) -> None:
        if not self.folder.exists() or holder_of(self.folder.parent) != self.folder:
            log.error("this shard has been replaced", folder=str(self.folder))
            os._exit(1)  # at once: whatever it still sent or wrote would be stale


class Shard:
    def __init__(self, folder: Path, index: int, count: int) -> None:
        structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
        self._folder, self._place, self._proposal = folder, (index, count), b""
        (public, secret), (guest, guests_secret) = zmq.curve_keypair(), zmq.curve_keypair()
        self._access = Access(secret, {guest.decode(): Grant("of the gateways", ["*"], True, True)})
        self._keys = Keys.of(guest, guests_secret, public)
        self._contact, self._server = Future[Contact](), Future[Server]()
        self._gateways: dict[str, float] = {}  # and when each last asked
        self._began, noted = time.monotonic(), folder / "gateways"
        self._audience = int((noted.exists() and noted.read_text()) or 0)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def contact(self, gateway: str = "") -> Contact:
        """It is known before the shard has recovered. If it cannot start, this raises why."""
        if gateway:
            self._note(gateway)
        if self._server.done():
            self._server.result()
        return self._contact.result()._replace(
            setup=self._folder.with_name("setup").stat().st_mtime_ns
        )

    def metrics(self) -> list[Metric]:
        return list(self._server.result().registry.collect()) if self._server.done() else []

    def propose(self, encoded: bytes) -> None:
        """Have the next reloads read this setup, or if it is empty the stored one."""
        self._proposal = encoded

    def commit(self, encoded: bytes) -> None:
        store_setup(self._folder, encoded)

    def stop(self) -> None:
        if not self._server.exception():
            self._server.result().stop()
            self._thread.join()

    def _note(self, gateway: str) -> None:
        """Keep the number of gateways for the next holder, which waits for all of them."""
        self._gateways[gateway] = now = time.monotonic()
        count = sum(asked > now - _GONE for asked in list(self._gateways.values()))
        if count > self._audience or (count < self._audience and now > self._began + _GONE):
            self._audience = count
            with contextlib.suppress(OSError):
                (self._folder / "gateways").write_text(str(count))

    def _config(self) -> Config:
        if self._proposal:
            setup = msgspec.msgpack.decode(self._proposal, type=Setup)
        else:
            with chunks.Reader(self._folder.with_name("setup"), "setup") as reader:
                setup = reader.next(Setup)
        return Config(replace(setup, shard=self._place), self._access)

    def _open_store(self, bound: Endpoints) -> Store:
        own = take_over(self._folder)
        self._contact.set_result(Contact(number_of(own), bound, self._keys, os.getpid()))
        return _FencedStore(own)

    def _serve(self) -> None:
        root, host = self._folder.parent.parent, ray.util.get_node_ip_address()
        anywhere = f"tcp://[{host}]:*" if ":" in host else f"tcp://{host}:*"
        endpoints = Endpoints(anywhere, anywhere, anywhere, "127.0.0.1:0")
        try:
            if not self._folder.exists():
                raise StorageError(f"{host} has no {root}; all of Ray's machines must share it")
            held = lock(root / "lock", f"another node is using {root}", shared=True)
            server = Server(self._config, endpoints, self._open_store, audience=self._audience or 1)
        except (StreamplgError, OSError) as error:  # a restart would meet it again
            for future in (self._server, self._contact):
                if not future.done():
                    future.set_exception(error)
            return
        except BaseException:
            log.exception("the shard cannot start")
            os._exit(1)
        try:
            with held, server:
                self._server.set_result(server)
                server.run()
        except BaseException:
            log.exception("the shard has failed")
            os._exit(1)
