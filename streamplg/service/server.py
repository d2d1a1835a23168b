"""A node on real sockets."""

import gc
import math
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

import structlog
import zmq
from prometheus_client import ProcessCollector

from streamplg.node.changes import tried
from streamplg.node.steps import Step
from streamplg.service.config import Config
from streamplg.service.desk import Desk
from streamplg.service.front import Front
from streamplg.service.ledger import Ledger
from streamplg.service.metrics import NodeCollector, ServiceCollector, Traffic
from streamplg.service.ports import Endpoints
from streamplg.service.refusal_log import RefusalLog
from streamplg.service.slow import RELOAD
from streamplg.service.sockets import Socket
from streamplg.storage.store import Store

_WAKE = 0.1  # seconds between looks at signals, the disk and the log
_RECONNECT = 0.3  # seconds in which subscribers find a restarted node
_AUDIENCE = 3.0  # and the most that it waits for those that it expects
_LONGEST_BACKLOG = 0.25  # seconds for which chores wait for one to clear

log = structlog.get_logger()


def default_state_dir(listen: str) -> Path:
    """Each node on a machine has its own port, and so its own directory."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    transport, _, address = listen.partition("://")
    host, _, port = address.rpartition(":")
    if transport == "tcp" and host in ("127.0.0.1", "0.0.0.0", "[::]"):
        return home / "streamplg" / f"port-{port}"
    return home / "streamplg" / re.sub(r"[^\w.]+", "-", listen)


class Server(Front):
    """Binds its sockets and recovers its state at once; `run` then serves until `stop`.

    `source` gives the config, now and at each reload. `state` gives the store once the endpoints
    are bound; without it, nothing is kept. A recovered node waits a little for the hellos of
    an `audience` of so many subscribers, before it sends anything.
    """

    def __init__(
        self,
        source: Callable[[], Config],
        endpoints: Endpoints,
        state: Callable[[Endpoints], Store] | None = None,
        *,
        recording: Path | None = None,
        insecure: bool = False,
        insecure_metrics: bool = False,
        audience: int = 0,
    ) -> None:
        setup, access = source()
        super().__init__(endpoints, access, insecure, insecure_metrics)
        with self._stack as stack:
            ports, bound_at = self._ports, time.monotonic()
            if store := state(self.endpoints) if state else None:
                stack.callback(store.close)
            checked = [tried(recipe) for recipe in setup.recipes]  # before any file changes
            self._ledger = ledger = Ledger(setup, store, recording)
            stack.callback(ledger.close)
            self._node, self._traffic = ledger.node, Traffic()
            self._desk = Desk(ports, ledger, self._traffic, source)
            stack.callback(self._desk.changes.close)
            if self._node.directory.streams:
                while (
                    audience := audience - ports.greet()
                ) > 0 and time.monotonic() < bound_at + _AUDIENCE:
                    ports.outputs.poll(50)
                time.sleep(max(0.0, bound_at + _RECONNECT - time.monotonic()))
            ports.greet()
            for frame in ledger.unsure:
                ports.publish(frame)
            ledger.unsure.clear()
            self._node.connect(ports.publish)
            ledger.start(setup)
            del checked
            ProcessCollector(namespace="streamplg", registry=self.registry)
            self.registry.register(NodeCollector(self._node))
            self.registry.register(ServiceCollector(self._traffic, ports, store))
            self._stack = stack.pop_all()

    def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        ports, ledger, desk, node = self._ports, self._ledger, self._desk, self._node
        handlers: dict[Socket, Callable[[], object]] = {
            ports.outputs: ports.greet,
            ports.samples: self._take_samples,
            ports.requests: desk.take,
        }
        poller, refusal_log = zmq.Poller(), RefusalLog(node.refusals)
        for socket in handlers:
            poller.register(socket, zmq.POLLIN)
        poller.poll(0)  # a bound SUB tells waiting publishers of its subscription only when polled
        gc.freeze()  # a full collection would go through all that the compiler has loaded
        if ledger.store:
            log.info(
                "keeping state",
                folder=str(ledger.store.folder),
                streams=len(node.directory.streams),
            )
        self._ready = True
        on_ready()
        now, behind, behind_since, next_round, work = ledger.tick(), False, 0.0, 0.0, 0.0
        while not self._stopping:
            wait = 0.0 if behind else min(node.due - now, next_round - now, desk.wait)
            ready = poller.poll(math.ceil(1000 * wait) if wait > 0 else 0)
            start = ledger.tick()
            behind_since, ports.behind = behind_since if behind else start, False
            if start >= next_round:
                ledger.check_owner()
            for socket, _ in ready:
                handlers[socket]()
            if (now := ledger.tick()) - start > _WAKE:  # the process may have been frozen
                ledger.check_owner()
            behind = ports.behind or now < desk.backlog_until
            # Commands wait for a backlog to clear, but not so long that the last ones expire.
            if not behind or now - behind_since > min(node.loops.period, _LONGEST_BACKLOG):
                behind_since = now
                if chores := node.tend():
                    ledger.note(Step(now, (), (), chores))
            work += now - start
            desk.tend()
            if now >= next_round:
                next_round = now + _WAKE
                ledger.tend(work)
                work = 0.0
                refusal_log.tend(now)
                if self._reloading:
                    self._reloading = False
                    desk.changes.begin(RELOAD)
        self._ready = False
        if ledger.store:
            ledger.store.checkpoint()
            ledger.store.journal.close()
            desk.tend()

    def _take_samples(self) -> None:
        handle, frames, start = self._node.handle, list[bytes](), time.perf_counter()
        for frame in self._ports.sample_burst(self._node.refusals):
            handle(frame)
            if not frames:
                self._traffic.observe(time.perf_counter() - start)
            frames.append(frame)
        if frames:
            self._node.messages += len(frames)
            self._ledger.note(Step(self._node.directory.now, frames), sum(map(len, frames)))
