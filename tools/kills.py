"""Kill a node at random moments under load: python -m tools.kills [KILLS]

One publisher feeds cPLG and PSIM streams with single samples, series, ticks and actions. The same
feed then goes through a node that is never killed, and all forecasts and final states are compared.
"""

import contextlib
import hashlib
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import streamplg as sp
from streamplg.storage.recovery import recover
from tests.models import heater

ANYWHERE = "tcp://127.0.0.1:*"
ROUND = 0.005  # seconds
CONFIG = '[[streams]]\nmatch = "fixed*"\nmodel = "heater.json"\n[[streams]]\nmatch = "*"\n'
EACH_ROUND = [f"{kind}{n}" for kind in ("fixed", "learner") for n in range(5)]  # in a tick
SAMPLES = 4 + 2 * 5 + 10  # in a round


def send_round(sensor, k):
    y = 21 + np.sin(k / 20) + 0.1 * np.random.default_rng(k).standard_normal(SAMPLES)
    y[y > 22.15] = np.nan if k % 2 else 99.0
    sensor.action("fixed-acted", float(k // 50 % 3))
    sensor.sample("fixed-acted", y[0])
    sensor.sample("fixed-timed", y[1], t=float(k))
    sensor.sample("learner", y[2], float(k // 30 % 2))
    sensor.sample("learner-timed", y[3], t=0.5 * k)
    sensor.series("fixed-series", y[4:9])
    sensor.series("learner-series", y[9:14])
    sensor.tick("all", EACH_ROUND, y[14:])


def configured(folder, more=""):
    folder.mkdir(exist_ok=True)
    heater().save(folder / "heater.json")
    (folder / "node.toml").write_text(more + CONFIG)
    return ["--config", folder / "node.toml", "--state-dir", folder / "state"]


class Node:
    verb = "serve"

    def __init__(self, options):
        self._options = options
        self.endpoints = dict.fromkeys(("listen", "publish", "requests"), ANYWHERE)
        self.endpoints["metrics"] = "127.0.0.1:0"
        self.start()
        self.endpoints = json.loads(self.process.stdout.readline())

    def start(self):
        ports = [part for name, value in self.endpoints.items() for part in (f"--{name}", value)]
        command = [sys.executable, "-m", "streamplg", self.verb, *self._options, *ports]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)

    def end(self, number=signal.SIGKILL):
        with self.process:
            self.process.send_signal(number)


class Listener(threading.Thread):
    """Keeps a digest of each forecast, and counts the repeats."""

    def __init__(self, endpoint):
        super().__init__(daemon=True)
        self._results, self._ending = sp.Subscriber(endpoint=endpoint), False
        self.forecasts, self.repeats, self.conflicts = {}, 0, 0
        self.round, self.newest = 0, {}  # the last round sent, and the last heard of each stream
        self.start()

    def run(self):
        with self._results:
            while (message := self._results.receive(0.5)) or not self._ending:
                if message and message["type"] == "forecast" and message["stream"] != "loop":
                    self.newest[message["stream"]] = message["seq"]
                    numbers = np.r_[np.ravel([message["mean"], message["std"]]), message["score"]]
                    key, digest = (
                        (message["stream"], message["seq"]),
                        hashlib.sha1(numbers).digest(),
                    )
                    self.repeats += key in self.forecasts
                    self.conflicts += self.forecasts.setdefault(key, digest) != digest

    def finish(self):
        self._ending = True
        self.join()


def states(*folders):
    nodes = (recover(folder, print).node for folder in folders)
    return {name: s.state.tobytes() for node in nodes for name, s in node.directory.streams.items()}


def fed(endpoints, trouble=None, rounds=None):
    """Feed while `trouble` runs, or else so many rounds. Return the listener and the rounds."""

    def feed():
        with sp.Publisher(endpoints["requests"], timeout=120) as sensor:
            k = 0
            while k != rounds and not over.wait(ROUND if trouble else 0):
                send_round(sensor, k)
                listener.round, k = k, k + 1
                while rounds and len(listener.forecasts) < (k - 400) * SAMPLES:  # let it keep up
                    time.sleep(0.01)
        return k

    listener, over = Listener(endpoints["publish"]), threading.Event()
    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(feed)
        if trouble:
            try:
                trouble(listener)
            finally:
                over.set()
        return listener, feeding.result()


def unbroken(folder, rounds):
    node = Node(configured(folder))
    try:
        listener, _ = fed(node.endpoints, rounds=rounds)
    finally:
        node.end(signal.SIGTERM)
    listener.finish()
    return listener.forecasts, states(folder / "state")


class Differences(NamedTuple):
    summary: dict
    forecasts: int
    repeats: int


def compared(listener, state, folder, rounds):
    listener.finish()
    forecasts, expected = unbroken(folder, rounds)
    assert len(forecasts) == rounds * SAMPLES
    wrong = {key for key, _ in forecasts.items() ^ listener.forecasts.items()}
    summary = {
        "forecasts": len(wrong) + listener.conflicts,
        "states": len({name for name, _ in expected.items() ^ state.items()}),
    }
    return Differences(summary, len(forecasts), listener.repeats)


def differences(folder, kills, seed):
    def trouble(_):
        for _ in range(kills):
            time.sleep(rng.uniform(0.0, 1.5))
            node.end()
            node.start()
            if rng.random() < 0.85:  # the rest are killed while they start or recover
                node.process.stdout.readline()

    rng, node = np.random.default_rng(seed), Node(configured(folder / "killed"))
    with contextlib.ExitStack() as stack:
        stack.callback(node.end)  # the last state is that of a kill too
        listener, rounds = fed(node.endpoints, trouble)
        time.sleep(0.3)
    return compared(listener, states(folder / "killed" / "state"), folder / "calm", rounds)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as scratch:
        result = differences(Path(scratch), count, seed=1)
    print(f"{count} kills, {result.forecasts:,} forecasts, {result.repeats:,} repeats")
    print("that differ or are missing:", result.summary)
    sys.exit(any(result.summary.values()))
