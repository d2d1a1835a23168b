"""A simulated heater, for docs/guides/heater.md. Put your own hardware in place of `Heater`.

python heater.py test plan.csv > run.csv    applies a plan, and logs what happens
python heater.py live                       is the sensor and the actuator of a node's loop
"""

import argparse
import collections
import csv
import itertools
import random
import threading
import time
from pathlib import Path

import streamplg as sp

SAFE = 0.0


class Heater:
    """0.6 °C for each percent of power, after a dead time of 5 s and lags of 60 s and 10 s."""

    def __init__(self) -> None:
        self.power = SAFE
        self._on_its_way = collections.deque([SAFE] * 5)
        self._element = self._probe = 21.0
        self._random = random.Random(0)

    def tick(self) -> tuple[float, float]:
        """Return the temperature and the power that is applied now, and let a second pass."""
        reading, power = round(self._random.gauss(self._probe, 0.05), 2), self.power
        self._on_its_way.append(power)
        target = 21.0 + 0.6 * self._on_its_way.popleft()
        self._element += (target - self._element) / 60 + self._random.gauss(0.0, 0.01)
        self._probe += (self._element - self._probe) / 10
        return reading, power


def test(heater: Heater, plan: str) -> None:
    print("Time,T1,Q1")
    with Path(plan).open(newline="") as rows:
        for row in csv.DictReader(rows):
            heater.power = float(row["Q1"])
            print(row["seconds"], *heater.tick(), sep=",")


def obey(heater: Heater, commands: str) -> None:
    for (power,) in sp.Actuator("oven", SAFE, commands):
        heater.power = power


def live(heater: Heater, node: str, commands: str, speed: float) -> None:
    # In a thread of its own, the heater goes safe even while the sensor waits for the node.
    threading.Thread(target=obey, args=(heater, commands), daemon=True).start()
    with sp.Publisher(node) as sensor:
        for second in itertools.count():
            temperature, power = heater.tick()
            sensor.sample("oven", temperature, power)
            if second % 20 == 0:
                print(f"{second:5} s  {temperature:5.1f} °C  {power:5.1f} %", flush=True)
            time.sleep(1 / speed)


parser = argparse.ArgumentParser(description="A simulated heater.")
verbs = parser.add_subparsers(dest="verb", required=True)
verbs.add_parser("test").add_argument("plan")
options = verbs.add_parser("live")
options.add_argument("--to", default="tcp://127.0.0.1:5557")
options.add_argument("--from", default="tcp://127.0.0.1:5556", dest="commands")
options.add_argument("--speed", default=1.0, type=float, help="times real time")
given = parser.parse_args()
if given.verb == "test":
    test(Heater(), given.plan)
else:
    live(Heater(), given.to, given.commands, given.speed)
