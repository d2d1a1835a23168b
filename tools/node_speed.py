"""Time a node beside hand-made ones, over loopback TCP: python -m tools.node_speed

Every node serves the same model (4 states, 1 observation, 1 action) with 10-step forecasts, as a
process of its own. Its cost is that process's CPU time, with ZeroMQ's I/O thread. Linux only.
"""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgpack
import numpy as np
import zmq

import streamplg as sp
from streamplg import wire
from tests.oracles import plants
from tools.peers.nodes import PLANT
from tools.timing import duration, print_table

ANYWHERE = "tcp://127.0.0.1:*"
STREAMS = 10_000
ROUNDS = 15
BARE = (
    '[[streams]]\nmatch = "*"\nmodel = "model.json"\nreorder = 0\nsilent = inf\nalarms.kinds = []'
)


def cpu_seconds(pid):
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


@contextlib.contextmanager
def started(command, **environment):
    """Yield a node's process and endpoints, once it has said that it is ready."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.terminate()


class Link:
    """A sensor and a subscriber, joined to one node."""

    def __init__(self, stack, command):
        self.process, endpoints = stack.enter_context(started(command))
        self.endpoints, context = endpoints, zmq.Context()
        stack.callback(context.destroy, 0)
        self.out, self.back = context.socket(zmq.XPUB), context.socket(zmq.SUB)
        self.out.sndhwm = self.back.rcvhwm = 0
        for topic in (
            b"forecast",
            b"tick-forecasts",
            b"command",
            b"sample",
        ):  # the last for the echo
            self.back.subscribe(topic)
        self.back.connect(endpoints["publish"])
        self.out.connect(endpoints["listen"])
        self.out.recv()
        while not self.back.poll(200):  # until the subscription has arrived
            self.out.send(wire.frame("sample", "probe", {"y": 0.0, "u": 0.0}))
        self.back.recv()
        self.back.rcvtimeo = 30_000

    def exchange(self, frames, replies):
        """Send the frames, and return the last of so many replies."""
        for frame in frames:
            self.out.send(frame)
        for _ in range(replies):
            last = self.back.recv()
        return last

    def round_trips(self, frames):
        times = []
        for frame in frames:
            start = time.perf_counter()
            self.out.send(frame)
            self.back.recv()
            times.append(time.perf_counter() - start)
        return times

    def count_replies(self, frames):
        for frame in frames:
            self.out.send(frame)
        count = 0
        while self.back.poll(2000):
            count += bool(self.back.recv())
        return count


def serve_command(folder, *options):
    """Its state goes to a new directory in `folder`, unless the options say `--no-state`."""
    ports = ["--listen", ANYWHERE, "--publish", ANYWHERE, "--requests", ANYWHERE]
    state = [] if "--no-state" in options else ["--state-dir", tempfile.mkdtemp(dir=folder)]
    ports += ["--metrics", "127.0.0.1:0"]
    return [sys.executable, "-m", "streamplg", "serve", *ports, *state, *options]


def in_turns(links, frames, replies, samples):
    """Return each node's CPU time for a sample, with what it does between its turns."""
    before = {name: cpu_seconds(link.process.pid) for name, link in links.items()}
    for _ in range(ROUNDS):
        answers = {name: link.exchange(frames, replies[name]) for name, link in links.items()}
    time.sleep(1.5)  # for the last sync and checkpoint
    spent = {name: cpu_seconds(link.process.pid) - before[name] for name, link in links.items()}
    return {name: seconds / ROUNDS / samples for name, seconds in spent.items()}, answers


def costs(links, singles, rng):
    times, answers = in_turns(links, singles, dict.fromkeys(links, len(singles)), len(singles))
    expected = msgpack.unpackb(answers["streamplg"].partition(b"\0")[2])
    for peer in ("filterpy", "numpy"):
        answer = msgpack.unpackb(answers[peer].partition(b"\0")[2])
        for key in ("mean", "std"):
            np.testing.assert_allclose(answer[key], expected[key], atol=1e-6, err_msg=peer)
    names, (y, u) = [f"s{k}" for k in range(STREAMS)], plants.simulate(rng, PLANT, STREAMS)
    series = [wire.frame("series", "long", wire.Series(STREAMS, y.tobytes(), u.tobytes()))] * 50
    ticks = [
        wire.frame("tick", "all", {"streams": names, "y": y_t.tobytes(), "u": u_t.tobytes()})
        for y_t, u_t in zip(y[:50].repeat(STREAMS, 1), u[:50].repeat(STREAMS, 1), strict=True)
    ]
    ours = {name: link for name, link in links.items() if name.startswith("streamplg")}
    for form, frames in (("series", series), ("ticks", ticks)):
        # The covariances settle meanwhile.
        replies = {name: link.count_replies(frames * 2) // 2 for name, link in ours.items()}
        bulk, _ = in_turns(ours, frames, replies, len(frames) * STREAMS)
        times |= {f"{name}, {form}": seconds for name, seconds in bulk.items()}
    return times


def acknowledged_round_trips(link, count):
    times = []
    with sp.Publisher(link.endpoints["requests"]) as sensor:
        for _ in range(count):
            start = time.perf_counter()
            sensor.sample("acknowledged", 0.0, 0.0)
            link.back.recv()
            times.append(time.perf_counter() - start)
    return times


def start_times(model, folder):
    for name, options in (("with a model", ["--model", model]), ("learning online", [])):
        times = []
        for _ in ("cold", "cached"):
            start = time.perf_counter()
            with started(serve_command(folder, *options), NUMBA_CACHE_DIR=str(folder / name)):
                times.append(duration(time.perf_counter() - start))
        yield name, *times


def main():
    rng = np.random.default_rng(0)
    y, u = plants.simulate(rng, PLANT, 15_000)
    singles = [
        wire.frame("sample", "one", {"y": y_t, "u": u_t})
        for y_t, u_t in zip(y[:, 0].tolist(), u[:, 0].tolist(), strict=True)
    ]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sp.CPLG.from_lds(**PLANT).save(model := folder / "model.json")
        (bare := folder / "bare.toml").write_text(BARE)
        links = {
            "streamplg": Link(stack, serve_command(folder, "--model", model)),
            "streamplg, bare": Link(stack, serve_command(folder, "--config", bare, "--no-state")),
        }
        for peer in ("filterpy", "numpy", "echo"):
            links[peer] = Link(stack, [sys.executable, "-m", "tools.peers.nodes", peer])
        best = costs(links, singles, rng)
        print_table(
            ["node", "CPU for a sample", "share of filterpy's"],
            [(name, duration(x), f"1/{best['filterpy'] / x:.0f}") for name, x in best.items()],
        )
        trips = {"streamplg": [], "echo": []}
        for _ in range(ROUNDS):
            for name, times in trips.items():
                times += links[name].round_trips(singles[:2000])
        trips["streamplg, acknowledged"] = acknowledged_round_trips(
            links["streamplg"], ROUNDS * 2000
        )
        print()
        print_table(
            ["round trip", "p50", "p99"],
            [(name, *map(duration, np.percentile(x, [50, 99]))) for name, x in trips.items()],
        )
        print()
        print_table(["start to ready", "cold", "cached"], start_times(model, folder))


if __name__ == "__main__":
    main()
