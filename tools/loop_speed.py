"""Time a controller's step, and a 1 kHz loop through a node: python -m tools.loop_speed [SECONDS]

The loop runs over loopback TCP while /metrics is scraped every second. A tick is missed if its
command has not come back when the next tick is due. A bare echo takes the same test.
"""

import contextlib
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import streamplg as sp
from streamplg import wire
from tests.models import heater
from tests.processes import fetch
from tools.node_speed import Link, serve_command
from tools.timing import best_times, duration, print_table

TICK = 0.001
CONFIG = """
[[streams]]
match = "probe"
model = "model.json"

[[streams]]
match = "loop"
model = "model.json"
control = {setpoint = 50, limits = [0, 100], safe = 0, ttl = 600}
"""


def steps():
    for delay in (3, 45):
        model = heater(delay)
        record = model.simulate(np.full(20_000, 36.0), seed=0)
        samples = list(zip(record.y[:, 0].tolist(), record.u[:, 0].tolist(), strict=True))
        steppers = {"filter": model.filter(robust=True), "PLQG": sp.PLQG(model, 50, (0, 100))}

        def job(step, samples=samples):
            for y, u in samples:
                step(y, u)

        times = best_times(
            {name: lambda each=each: job(each.step) for name, each in steppers.items()}
        )
        cells = [duration(seconds / len(samples)) for seconds in times.values()]
        yield model.order, *cells, f"{times['PLQG'] / times['filter']:.2f}"


def loop(link, reply, seconds):
    """Return each tick's round trip, and how many ticks were missed."""
    trips, missed, due = [], 0, time.perf_counter()
    for seq in range(int(seconds / TICK)):
        due = max(due + TICK, time.perf_counter())
        while time.perf_counter() < due:  # sleeping is too coarse
            pass
        link.out.send(wire.frame("sample", "loop", {"y": 50.0, "u": 36.0, "seq": seq}))
        while not link.back.recv().startswith(reply):
            pass
        trips.append(time.perf_counter() - due)
        missed += int(trips[-1] / TICK)
    return *map(duration, np.percentile(trips, [50, 99])), f"{missed} of {len(trips):,}"


def scrape(address, done):
    while not done.wait(1):
        fetch(address, "/metrics")


def main(seconds=60.0):
    print_table(["states", "filter step", "controller step", "ratio"], steps())
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        heater(3).save(folder / "model.json")
        (folder / "node.toml").write_text(CONFIG)
        node = Link(stack, serve_command(folder, "--config", folder / "node.toml"))
        echo = Link(stack, [sys.executable, "-m", "tools.peers.nodes", "echo"])
        done = threading.Event()
        stack.callback(done.set)
        threading.Thread(target=scrape, args=(node.endpoints["metrics"], done)).start()
        rows = [
            ("streamplg", *loop(node, b"command/", seconds)),
            ("echo", *loop(echo, b"sample/", seconds)),
        ]
    print()
    print_table(["1 kHz loop", "p50", "p99", "missed ticks"], rows)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
