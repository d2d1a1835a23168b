"""Starting the demo's processes, following them, and ending them."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from streamplg.demo.trace import Trace
from streamplg.errors import LinkError
from streamplg.service.client import TIMEOUT, Subscriber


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

    def close(self) -> None:
        with self._process:
            self._process.terminate()


class Show:
    """Pairs each forecast from the node with the sample that the sensor says it sent."""

    def __init__(self, sensors: dict[str, _Part], results: Subscriber, metrics: str) -> None:
        self._sensors, self._results, self.metrics = sensors, results, metrics
        self._traces = {name: Trace(sensor.listen()) for name, sensor in sensors.items()}
        self.heater, self.flow = self._traces["heater"], self._traces["flow"]

    def advance(self, seconds: float) -> bool:
        """Follow the streams for a while. Return whether there is more to come."""
        end = time.monotonic() + seconds
        while any(len(trace.y) < trace.ticks for trace in self._traces.values()):
            if time.monotonic() > end:
                return True
            message = self._results.receive(TIMEOUT)
            if message is None:
                raise LinkError("the demo's node has fallen silent")
            if message["type"] == "forecast":
                trace = self._traces[message["stream"]]
                y, u = self._sensors[message["stream"]].listen()
                trace.y.append(y)
                trace.u.append(u)
                trace.means.append([mean[0] for mean in message["mean"]])
        return False


@contextlib.contextmanager
def running(seconds: float) -> Iterator[Show]:
    with contextlib.ExitStack() as stack:
        node, heater, flow = (
            stack.enter_context(contextlib.closing(_Part(name)))
            for name in ("node", "heater", "flow")
        )
        endpoints = node.listen()
        results = stack.enter_context(Subscriber(endpoint=endpoints["publish"]))
        for sensor in (heater, flow):
            sensor.tell((endpoints["listen"], endpoints["publish"], seconds))
        yield Show({"heater": heater, "flow": flow}, results, endpoints["metrics"])
