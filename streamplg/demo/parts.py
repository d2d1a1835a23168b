"""The demo's processes. Each reports to its parent in JSON lines, and ends when its parent does."""

import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator

import msgspec
import numpy as np

import streamplg as sp
from streamplg.service.client import TIMEOUT

HEATER_SETPOINT = 50.0
HEATER_TICKS = 1200
_ROOM, _DRAUGHT = 21.0, 6.0  # °C


class Heater:
    """0.8 °C for each % of power, with a time constant of 120 ticks and 4 ticks of dead time."""

    def __init__(self, seed: int) -> None:
        self.ambient = self._temperature = _ROOM
        self._on_the_way = deque([0.0] * 4)
        self._rng = np.random.default_rng(seed)

    def measure(self) -> float:
        return self._temperature + 0.1 * self._rng.standard_normal()

    def apply(self, power: float) -> None:
        self._on_the_way.append(power)
        rest = self.ambient + 0.8 * self._on_the_way.popleft()
        self._temperature += (rest - self._temperature) / 120


def node() -> None:
    """Fit a model to a logged test of the heater, and serve it beside an online PSIM."""
    from streamplg.node import Setup, recipe
    from streamplg.service.config import Config
    from streamplg.service.ports import Endpoints
    from streamplg.service.server import Server

    plant, readings = Heater(seed=1), []
    powers = np.repeat(np.random.default_rng(2).uniform(0, 100, 50), 60)
    for power in powers:
        readings.append(plant.measure())
        plant.apply(power)
    model = sp.fit(sp.Record(readings, powers))
    control = {"setpoint": HEATER_SETPOINT, "limits": (0.0, 100.0), "safe": 0.0, "ttl": TIMEOUT}
    config = Config(Setup([recipe("heater", model, control=control), recipe("flow")]))
    anywhere = "tcp://127.0.0.1:*"
    with Server(lambda: config, Endpoints(anywhere, anywhere, anywhere, "127.0.0.1:0")) as server:
        server.run(lambda: _report(server.endpoints))


def heater() -> None:
    listen, publish, seconds = _cue()
    plant, power = Heater(seed=3), 0.0
    with sp.Subscriber("heater", publish) as results, sp.Publisher(listen) as sensor:
        for tick in _paced(HEATER_TICKS, seconds):
            plant.ambient = _ROOM - _DRAUGHT * (tick >= HEATER_TICKS // 2)
            y = plant.measure()
            _report((y, power))
            sensor.sample("heater", y, power)
            plant.apply(power)
            power = next(message for message in results if message["type"] == "command")["u"][0]


def flow() -> None:
    from river.datasets import WaterFlow

    readings = [y for _, y in WaterFlow()]
    listen, _, seconds = _cue()
    with sp.Publisher(listen) as sensor:
        for tick in _paced(len(readings), seconds):
            _report((readings[tick], 0.0))
            sensor.sample("flow", readings[tick])


def _paced(ticks: int, seconds: float) -> Iterator[int]:
    """Tell the parent how many ticks will come, and spread them over the seconds."""
    _report(ticks)
    start = time.monotonic()
    for tick in range(ticks):
        time.sleep(max(0.0, start + seconds * tick / ticks - time.monotonic()))
        yield tick


def _report(value: object) -> None:
    os.write(sys.stdout.fileno(), msgspec.json.encode(value) + b"\n")


def _cue() -> tuple[str, str, float]:
    return msgspec.json.decode(_orders.get(), type=tuple[str, str, float])


_orders: queue.Queue[bytes] = queue.Queue()


def _follow_parent() -> None:
    with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
        for line in pipe:
            _orders.put(line)
    os._exit(0)  # the pipe closes however the parent ends


def main(part: str) -> None:
    threading.Thread(target=_follow_parent, daemon=True).start()
    {"node": node, "heater": heater, "flow": flow}[part]()
