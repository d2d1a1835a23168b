"""Time a cluster beside a single node: python -m tools.cluster_speed

Each has its defaults, and is fed by our client while a subscriber takes every forecast. CPU time is
that of all its processes, Ray's included. The cluster is on a Ray of its own. Linux only.
"""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import zmq

import streamplg as sp
from tests.oracles import plants
from tools.isolation import isolate
from tools.node_speed import cpu_seconds, serve_command, started
from tools.peers.nodes import PLANT
from tools.timing import duration, print_table

CONFIG = '[[streams]]\nmatch = "fixed*"\nmodel = "model.json"\n[[streams]]\nmatch = "*"\n'
ROUNDS = 3


def family(pid):
    children = (path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for some in children for child in some for each in family(int(child)))]


class Site:
    def __init__(self, stack, command):
        self.process, endpoints = stack.enter_context(started(command))
        self.sensor = stack.enter_context(sp.Publisher(endpoints["requests"]))
        self.back = stack.enter_context(zmq.Context()).socket(zmq.SUB)
        stack.callback(self.back.close, 0)
        self.back.rcvhwm = 0
        self.back.connect(endpoints["publish"])
        for topic in (b"forecast/", b"tick-forecasts/", b"hello/speed\0"):
            self.back.subscribe(topic)
        self.back.recv()

    def drain(self, wait_ms=0):
        while self.back.poll(wait_ms):
            self.back.recv(copy=False)

    def rate(self, send, samples):
        """Return the samples a second, and the CPU for each: in all, and in the first process."""
        pids = family(self.process.pid)
        before, start = np.array([cpu_seconds(pid) for pid in pids]), time.perf_counter()
        send(self.sensor)
        self.sensor.flush()
        seconds = time.perf_counter() - start
        self.drain(100)
        cpu = np.array([cpu_seconds(pid) for pid in pids]) - before
        return samples / seconds, cpu.sum() / samples, cpu[0] / samples

    def round_trips(self, count):
        times = []
        for _ in range(count):
            start = time.perf_counter()
            self.sensor.sample("fixed-trip", 0.0, 0.0)
            self.back.recv()
            times.append(time.perf_counter() - start)
        return np.percentile(times, [50, 99])


def jobs():
    y, u = plants.simulate(np.random.default_rng(0), PLANT, 60_000)

    def ticks(kind, streams, count):
        names = [f"{kind}{k}" for k in range(streams)]

        def send(sensor):
            for t in range(count):
                sensor.tick(kind, names, y[t : t + streams], u[t : t + streams])

        return send, streams * count

    def singles(sensor):
        for t, (y_t, u_t) in enumerate(zip(y[:, 0].tolist(), u[:, 0].tolist(), strict=True)):
            sensor.sample(f"fixed-single{t % 100}", y_t, u_t)

    return {
        "default PSIM, ticks of 200": ticks("learner", 200, 1000),
        "cPLG, ticks of 10,000": ticks("fixed", 10_000, 150),
        "cPLG, single": (singles, len(y)),
    }


def measure(folder, shards):
    command = serve_command(folder, "--config", folder / "node.toml")
    if shards:
        command[command.index("serve")] = "cluster"
        command += ["--shards", str(shards)]
    with contextlib.ExitStack() as stack:
        site, results = Site(stack, command), {}
        for name, job in jobs().items():
            site.rate(*job)  # in which streams are made, and their covariances settle
            results[name] = np.median([site.rate(*job) for _ in range(ROUNDS)], axis=0)
        return results, site.round_trips(5000)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sp.CPLG.from_lds(**PLANT).save(folder / "model.json")
        (folder / "node.toml").write_text(CONFIG)
        sites = {"serve": 0, "1 shard": 1, "2 shards": 2}
        found = {name: measure(folder, shards) for name, shards in sites.items()}
    rows = [
        (job, name, f"{rate:,.0f}", duration(cpu), duration(first) if sites[name] else "")
        for job in found["serve"][0]
        for name, (results, _) in found.items()
        for rate, cpu, first in [results[job]]
    ]
    print(f"On {os.cpu_count()} cores:")
    print_table(["load", "on", "samples a second", "CPU for a sample", "the gateway's part"], rows)
    print()
    trips = [(name, *map(duration, times)) for name, (_, times) in found.items()]
    print_table(["round trip", "p50", "p99"], trips)


if __name__ == "__main__":
    isolate("tools.cluster_speed")
    main()
