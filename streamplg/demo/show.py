"""Starting the demo's processes, following them, and ending them."""

import contextlib
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from streamplg.demo.trace import Trace
from streamplg.errors import LinkError
from streamplg.service.client import TIMEOUT, Subscriber

_SENSORS = ("heater", "flow", "pump")


class _Part:
    def __init__(self, name: str) -> None:
        self._name = name
        # In a session of its own, Ctrl-C reaches only the parent, which then ends it.
        self._process = subprocess.Popen(
            [sys.executable, "-m", "streamplg.demo", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def tell(self, value: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(msgspec.json.encode(value) + b"\n")
        self._process.stdin.flush()

    def listen(self) -> Any:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise LinkError(f"the demo's {self._name} process ended early")
        return msgspec.json.decode(line)

    def check(self) -> None:
        if self._process.poll():
            raise LinkError(f"the demo's {self._name} process ended early")

    def close(self) -> None:
        with self._process:
            self._process.terminate()


class Show:
    """Gathers the node's forecasts for the heater and the flow, and the pump's alarms."""

    def __init__(
        self,
        parts: dict[str, _Part],
        results: Subscriber,
        endpoints: dict[str, str],
        dashboard: str,
    ) -> None:
        self._parts, self._results = parts, results
        self.endpoints, self.dashboard = endpoints, dashboard
        self._traces = {name: Trace(parts[name].listen()) for name in ("heater", "flow")}
        self.heater, self.flow = self._traces.values()
        self.pump_alarms: Counter[str] = Counter()

    def advance(self, seconds: float) -> bool:
        """Follow the streams for a while. Return whether there is more to come."""
        for part in self._parts.values():
            part.check()
        end = time.monotonic() + seconds
        while any(len(trace.y) < trace.ticks for trace in self._traces.values()):
            if time.monotonic() > end:
                return True
            message = self._results.receive(TIMEOUT)
            if message is None:
                raise LinkError("the demo's node has fallen silent")
            kind, name = message["type"], message["stream"]
            if kind == "forecast" and name in self._traces:
                self._traces[name].add(message)
            elif (kind, name) == ("event", "pump") and message["active"]:
                self.pump_alarms[message["kind"]] += 1
        return False


@contextlib.contextmanager
def running(seconds: float) -> Iterator[Show]:
    with contextlib.ExitStack() as stack:
        parts = {
            name: stack.enter_context(contextlib.closing(_Part(name)))
            for name in ("node", "dashboard", *_SENSORS)
        }
        endpoints = parts["node"].listen()
        results = stack.enter_context(Subscriber(endpoint=endpoints["publish"]))
        parts["dashboard"].tell((endpoints, seconds))
        dashboard = parts["dashboard"].listen()
        for name in _SENSORS:
            parts[name].tell((endpoints, seconds))
        yield Show(parts, results, endpoints, dashboard)
