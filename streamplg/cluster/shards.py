"""A cluster's shards, as Ray knows them. Ray places, watches and restarts them."""

import contextlib
import itertools
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ray
from prometheus_client.core import Metric
from ray.exceptions import RayError, RayTaskError

from streamplg import wire
from streamplg.cluster.shard import Contact, Shard, lay_out
from streamplg.errors import ConfigError, LinkError
from streamplg.node import Setup
from streamplg.service.client import request

_ASK_EVERY, _SILENT = 0.25, 2.0  # seconds
_MOST_CALLS = 40  # to one shard at a time
_PATIENCE = 120.0  # seconds for a shard to check or apply a setup, or to stop
_SCRAPE = 3.0  # seconds for the shards' metrics


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Raise a shard's own error as it was raised."""
    try:
        yield
    except RayTaskError as error:
        raise error.cause from None
    except RayError as error:
        raise LinkError(f"a shard is down: {str(error).splitlines()[0]}") from None


def _name(index: int, count: int) -> str:
    return f"shard-{index}-of-{count}"


def _exists(actor: Any, name: str) -> bool:
    try:
        return bool(ray.get_actor(name) == actor)
    except (ValueError, RayError) as error:
        return isinstance(error, RayError)  # which does not tell


def _running() -> list[Any]:
    """Return the actors that Ray has in this namespace."""
    names = ray.util.list_named_actors()
    count = max((int(name.rpartition("-")[2]) for name in names), default=0)
    if len(names) < count:
        raise ConfigError(f"only {len(names)} of {count} shards exist; pass --stop, and start anew")
    return [ray.get_actor(_name(index, count)) for index in range(count)]


def _start(root: Path, setup: Setup, count: int) -> list[Any]:
    """They outlive this process, so that any gateway may restart."""
    if count > (cpus := _cpus()):
        raise ConfigError(f"{count} shards need a CPU each, and Ray has {cpus:g}")
    with _plain_errors():
        folders = ray.get(ray.remote(lay_out).remote(root, wire.encode(setup), count))
    actor = ray.remote(num_cpus=1, max_restarts=-1, max_concurrency=4, scheduling_strategy="SPREAD")
    return [
        actor(Shard)
        .options(name=_name(index, count), lifetime="detached")
        .remote(folder, index, count)
        for index, folder in enumerate(folders)
    ]


def _cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def find_or_start(root: Path, setup: Setup, count: int | None, *, join: bool) -> "Shards":
    """Without a `count`, take those that run, or as many as leave half of Ray's CPUs spare."""
    if actors := _running():
        if count not in (None, len(actors)):
            raise ConfigError(
                f"{len(actors)} shards are running; to change that, --stop them first"
            )
        return Shards(actors, found=True)
    if join:
        raise ConfigError("there are no shards to join; start `streamplg cluster` without --join")
    return Shards(_start(root, setup, count or max(1, _cpus() // 2)), found=False)


def stop() -> int:
    """Let each shard write a checkpoint, and remove it. Return how many there were."""
    actors = [ray.get_actor(name) for name in ray.util.list_named_actors()]
    if actors:
        calls = [actor.stop.remote() for actor in actors]
        ray.wait(calls, num_returns=len(calls), timeout=_PATIENCE)
    for actor in actors:
        ray.kill(actor)
    return len(actors)


class Shards:
    """A thread asks each shard where it is, again and again, until `close`."""

    def __init__(self, actors: list[Any], *, found: bool) -> None:
        self._actors, self.found = actors, found  # running already, perhaps with an older setup
        self.contacts: list[Contact | None] = [None] * len(actors)
        self.failures: dict[int, Exception] = {}  # of the shards that cannot start
        self.stopped = False
        self._heard, self._closing = [0.0] * len(actors), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="shards", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._actors)

    def answers(self, index: int) -> bool:
        return time.monotonic() - self._heard[index] < _SILENT

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _follow(self) -> None:
        calls, gateway = dict[Any, int](), secrets.token_hex(8)
        while not self._closing.is_set():
            next_round = time.monotonic() + _ASK_EVERY
            # A call that meets a restart fails only after seconds, so the next goes at once.
            unanswered = Counter(calls.values())
            for index, actor in enumerate(self._actors):
                if unanswered[index] < _MOST_CALLS:
                    calls[actor.contact.remote(gateway)] = index
            for call in ray.wait(list(calls), num_returns=len(calls), timeout=_ASK_EVERY)[0]:
                index = calls.pop(call)
                try:
                    contact, known = ray.get(call), self.contacts[index]
                    if known is None or contact.epoch >= known.epoch:
                        self.contacts[index], self._heard[index] = contact, time.monotonic()
                    self.failures.pop(index, None)
                except RayTaskError as error:
                    self.failures[index] = error.cause
                except RayError:  # it is being restarted, unless it has been stopped
                    self.stopped |= not _exists(self._actors[index], _name(index, len(self)))
            self._closing.wait(next_round - time.monotonic())

    def metrics(self) -> Iterator[tuple[int, Metric]]:
        calls = {a.metrics.remote(): k for k, a in enumerate(self._actors) if self.answers(k)}
        for call in (
            ray.wait(list(calls), num_returns=len(calls), timeout=_SCRAPE)[0] if calls else ()
        ):
            with contextlib.suppress(RayError):
                yield from zip(itertools.repeat(calls[call]), ray.get(call))

    def reload(self, setup: Setup, *, only_check: bool) -> dict[str, Any]:
        """Have every shard check a setup, and then every shard apply it."""
        encoded = wire.encode(setup)
        with _plain_errors():
            try:
                ray.get(
                    [actor.propose.remote(encoded) for actor in self._actors], timeout=_PATIENCE
                )
                answers = self._ask_to_reload(check=True)
                if not only_check:
                    ray.get(self._actors[0].commit.remote(encoded), timeout=_PATIENCE)
                    answers = self._ask_to_reload(check=False)
            finally:
                for actor in self._actors:
                    actor.propose.remote(b"")
        return {"rules": len(setup.recipes), "streams": sum(each["streams"] for each in answers)}

    def _ask_to_reload(self, *, check: bool) -> list[dict[str, Any]]:
        def ask(contact: Contact | None) -> dict[str, Any]:
            if contact is None:
                raise LinkError("a shard has not started yet")
            endpoint, keys = contact.endpoints.requests, contact.keys
            return request("reload", "", {"check": check}, endpoint, _PATIENCE, keys=keys)

        with ThreadPoolExecutor(min(len(self), 32)) as pool:
            return list(pool.map(ask, self.contacts))
