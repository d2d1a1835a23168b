"""The demo's processes. Each reports to its parent in JSON lines, and ends when its parent does."""

import os
import queue
import sys
import threading
import time
from collections.abc import Iterator

import msgspec
import numpy as np

import streamplg as sp
from streamplg.demo.plants import ROOM, Heater, pump_samples
from streamplg.records import Signals
from streamplg.service.client import TIMEOUT

HEATER_SETPOINT = 50.0
HEATER_TICKS = 1200
_DRAUGHT = 6.0  # °C
_PUMP_RATE = 15  # Hz, however long the demo is


def node() -> None:
    """Fit a model to a logged test of the heater, and serve it beside online PSIMs."""
    from streamplg.node import Setup, recipe
    from streamplg.service.config import Config
    from streamplg.service.ports import Endpoints
    from streamplg.service.server import Server

    plant, readings = Heater(seed=1), []
    powers = np.repeat(np.random.default_rng(2).uniform(0, 100, 50), 60)
    for power in powers:
        readings.append(plant.measure())
        plant.apply(power)
    model = sp.fit(sp.Record(readings, powers, observations=["temperature"], actions=["power"]))
    control = {"setpoint": HEATER_SETPOINT, "limits": (0.0, 100.0), "safe": 0.0, "ttl": TIMEOUT}
    untrained = sp.PSIM(observations=2, actions=1)
    untrained.signals = Signals.of(2, 1, None, ["pressure", "temperature"], ["speed"])
    recipes = [recipe("heater", model, control=control), recipe("pump", untrained), recipe("*")]
    config = Config(Setup(recipes))
    anywhere = "tcp://127.0.0.1:*"
    with Server(lambda: config, Endpoints(anywhere, anywhere, anywhere, "127.0.0.1:0")) as server:
        server.run(lambda: _report(server.endpoints))


def dashboard() -> None:
    from streamplg.dashboard import Monitor, serve

    endpoints, _ = _cue()
    monitor = Monitor(endpoints["publish"], endpoints["requests"], ("heater", "flow", "pump"))
    serve(monitor, "127.0.0.1:0", _report)


def heater() -> None:
    endpoints, seconds = _cue()
    plant, power = Heater(seed=3), 0.0
    results = sp.Subscriber("heater", endpoints["publish"])
    with results, sp.Publisher(endpoints["listen"]) as sensor:
        for tick in _paced(HEATER_TICKS, seconds):
            plant.ambient = ROOM - _DRAUGHT * (tick >= HEATER_TICKS // 2)
            sensor.sample("heater", plant.measure(), power)
            plant.apply(power)
            power = next(message for message in results if message["type"] == "command")["u"][0]


def flow() -> None:
    from river.datasets import WaterFlow

    readings = [y for _, y in WaterFlow()]
    endpoints, seconds = _cue()
    with sp.Publisher(endpoints["listen"]) as sensor:
        for tick in _paced(len(readings), seconds):
            sensor.sample("flow", readings[tick])


def pump() -> None:
    endpoints, _ = _cue()
    with sp.Publisher(endpoints["listen"]) as sensor:
        for tick, sample in enumerate(pump_samples(seed=4)):
            if sample:
                sensor.sample("pump", *sample, seq=tick)
            time.sleep(1 / _PUMP_RATE)


def _paced(ticks: int, seconds: float) -> Iterator[int]:
    """Tell the parent how many ticks will come, and spread them over the seconds."""
    _report(ticks)
    start = time.monotonic()
    for tick in range(ticks):
        time.sleep(max(0.0, start + seconds * tick / ticks - time.monotonic()))
        yield tick


def _report(value: object) -> None:
    os.write(sys.stdout.fileno(), msgspec.json.encode(value) + b"\n")


def _cue() -> tuple[dict[str, str], float]:
    """Wait for the node's endpoints, and the seconds that the demo lasts."""
    return msgspec.json.decode(_orders.get(), type=tuple[dict[str, str], float])


_orders: queue.Queue[bytes] = queue.Queue()


def _follow_parent() -> None:
    with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
        for line in pipe:
            _orders.put(line)
    os._exit(0)  # the pipe closes however the parent ends


def main(part: str) -> None:
    threading.Thread(target=_follow_parent, daemon=True).start()
    {each.__name__: each for each in (node, dashboard, heater, flow, pump)}[part]()
