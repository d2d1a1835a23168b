"""5,000 simulated freezers, of which four fail, for docs/guides/fleet.md.

python freezers.py log > freezer.csv    a day of one healthy freezer
python freezers.py live                 feeds them all to a node
"""

import argparse
import itertools
import time
from collections.abc import Iterator

import numpy as np

import streamplg as sp

DT = 10  # seconds between readings
TROUBLE = 600  # the tick at which the faults begin


def healthy(count: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng(count)
    swing = random.normal(0.0, 0.3, count)
    while True:
        swing = 0.95 * swing + random.normal(0.0, 0.1, count)
        yield np.round(-20.0 + swing + random.normal(0.0, 0.05, count), 2)


def log() -> None:
    print("Time,Temperature")
    for second, (reading,) in zip(range(0, 86_400, DT), healthy(1), strict=False):
        print(second, reading, sep=",")


def live(node: str, speed: float) -> None:
    names = [f"freezer/{number:04}" for number in range(5000)]
    with sp.Publisher(node) as gateway:
        for tick, y in zip(itertools.count(), healthy(len(names))):
            if tick >= TROUBLE:
                y[17] += min(0.1 * (tick - TROUBLE), 25.0)  # a door is left open
                y[1234] = -20.25  # a probe is stuck
                y[2500] += 15.0 * (tick % 8 == 0)  # a contact is loose
                y[4321] = -127.0  # a probe is unplugged, and its driver gives this code
            gateway.tick("site", names, y, seq=tick)
            if tick >= TROUBLE:  # the healthy ticks go at once
                time.sleep(DT / speed)


parser = argparse.ArgumentParser(description="Simulated freezers.")
verbs = parser.add_subparsers(dest="verb", required=True)
verbs.add_parser("log")
options = verbs.add_parser("live")
options.add_argument("--to", default="tcp://127.0.0.1:5557")
options.add_argument("--speed", default=1.0, type=float, help="times real time")
given = parser.parse_args()
if given.verb == "log":
    log()
else:
    live(given.to, given.speed)
