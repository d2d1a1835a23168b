"""What the outside sees of a node, or of a cluster's gateway."""

import contextlib
import os
import sys
from typing import Self

from msgspec.structs import replace

from streamplg.service.access import Access
from streamplg.service.http import MetricsServer
from streamplg.service.ports import Endpoints, Ports

_SWITCH = 2e-4  # seconds for which a scrape or a checkpoint may keep the interpreter


def _share_one_core() -> None:
    """On one core, ZeroMQ's thread would cut in at every send, and write each frame by itself."""
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == 1:
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # threads inherit it


class Front:
    """Bound sockets and metrics. A subclass has a `run`, and adds what it opens to `_stack`."""

    def __init__(
        self, endpoints: Endpoints, access: Access | None, insecure: bool, insecure_metrics: bool
    ) -> None:
        endpoints.check(has_keys=bool(access), insecure=insecure, insecure_metrics=insecure_metrics)
        sys.setswitchinterval(_SWITCH)
        _share_one_core()
        self._ready = self._stopping = self._reloading = False
        with contextlib.ExitStack() as stack:
            self._ports = stack.enter_context(contextlib.closing(Ports(endpoints, access)))
            http = MetricsServer(endpoints.metrics, lambda: self._ready)
            stack.callback(http.close)
            self._stack = stack.pop_all()
        self.endpoints = replace(self._ports.bound, metrics=http.address)
        self.registry = http.registry

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def stop(self) -> None:
        """Make `run` return. A signal handler or another thread may call this, or `reload`."""
        self._stopping = True

    def reload(self) -> None:
        self._reloading = True
