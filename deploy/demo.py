"""The compose file's demo: a simulated heater under control, and flow sensors that are learned."""

import itertools
import math
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import typer

import streamplg as sp

LAG, GAIN, ROOM, NOISE, DT = 0.99, 0.008, 21.0, 0.1, 0.1
HEATER = sp.CPLG.from_lds(A=LAG, B=GAIN, H=1, Q=1e-3, R=NOISE**2, P0=1, y_offset=ROOM, dt=DT)
app = typer.Typer(help=__doc__, add_completion=False)


@app.command()
def prepare(node: Path, feed: Path) -> None:
    """Give the node its model, and each side a secret key and the other's public one."""
    for name, own, other in (("node", node, feed), ("feed", feed, node)):
        if not (own / f"{name}.key_secret").exists():
            subprocess.run(
                [sys.executable, "-m", "streamplg", "keys", name, "--dir", own], check=True
            )
        shutil.copyfile(own / f"{name}.key", other / f"{name}.key")
    HEATER.save(node / "heater.json")


@app.command()
def feed(folder: Path, requests: str, publish: str, pause: float = DT) -> None:
    """Send samples for ever, and apply the node's commands to the heater."""
    keys = sp.Keys(folder / "feed.key_secret", node=folder / "node.key")
    temperature, power, expiry = ROOM, 0.0, 0.0
    with (
        sp.Subscriber("demo/heater", publish, keys=keys) as results,
        sp.Publisher(requests, keys=keys) as sensors,
    ):
        for tick in itertools.count():
            sensors.sample("demo/heater", random.gauss(temperature, NOISE), power)
            for number, period in enumerate((30, 70, 200), 1):
                flow = 10 + 3 * math.sin(math.tau * tick / period) + random.gauss(0, NOISE)
                sensors.sample(f"demo/flow/{number}", flow + 5 * (random.random() < 0.001))
            room = ROOM - 6 * (tick // 1200 % 2)  # a draught comes and goes
            temperature = room + LAG * (temperature - room) + GAIN * power
            time.sleep(pause)
            while message := results.receive(0):
                if message["type"] == "command":
                    power, expiry = message["u"][0], time.monotonic() + message["ttl"]
            power *= time.monotonic() < expiry


if __name__ == "__main__":
    app()
