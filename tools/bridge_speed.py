"""Each bridge beside a hand-written loop, through a real node and mosquitto, on Linux.

    python -m tools.bridge_speed

The figure is the bridge process's CPU time for each message, over all its threads.
"""

import contextlib
import functools
import itertools
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import streamplg as sp
from streamplg.service.client import request
from tests.bridges.parts import Device, Mosquitto, logged, until
from tests.processes import COMMAND, serving
from tools.timing import duration, print_table

LINES, MESSAGES, ROUNDS = 100_000, 15_000, 3
BY_HAND = [sys.executable, "-m", "tools.peers.bridges"]
PICK = {"numbers": [], "objects": ["-y", "env.temp", "-y", "env.rh", "--time", "at"]}
NAMES = (f"s{number}" for number in itertools.count())


def payloads(kind, count):
    for k in range(count):
        temp, at = round(20 + math.sin(k / 9), 3), datetime.fromtimestamp(1.7e9 + k, UTC)
        reading = {"at": at.isoformat(), "env": {"temp": temp, "rh": 40.5}, "rssi": -60}
        yield json.dumps(reading if kind == "objects" else temp)


@contextlib.contextmanager
def running(*command):
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(process, node, send, items):
    """Return the CPU time for each item but the first, which shows that all has started."""

    def taken():
        time.sleep(0.02)
        return request("status", "", None, node.requests)["samples"]

    before = taken()
    send(items[:1])
    until(lambda: taken() > before)
    start = cpu_seconds(process)
    send(items[1:])
    until(lambda: taken() == before + len(items))
    return (cpu_seconds(process) - start) / (len(items) - 1)


def lines(node, broker, kind, ours):
    name = next(NAMES)
    command = [*BY_HAND, "from-json", node.listen, name, kind]
    if ours:
        command = [*COMMAND, "from-json", "--stream", name, *PICK[kind], "--to", node.requests]
    with running(*command) as process:

        def send(items):
            print(*items, sep="\n", file=process.stdin, flush=True)

        return measure(process, node, send, list(payloads(kind, LINES)))


def inward(node, broker, kind, ours, backlog=False):
    name = next(NAMES)
    command = [*BY_HAND, "from-mqtt", node.listen, name, kind, broker.port]
    if ours:
        command = [*COMMAND, "from-mqtt", name, *PICK[kind], "--broker", broker.url]
        command += ["--to", node.requests]
    with running(*command) as process, Device(broker) as device:
        logged(process, "subscribed")
        items = list(payloads(kind, MESSAGES))

        def send(items):
            if backlog:
                process.send_signal(signal.SIGSTOP)
            device.send(name, *items)
            process.send_signal(signal.SIGCONT)

        return measure(process, node, send, items)


def outward(node, broker, kind, ours):
    name = next(NAMES)
    command = [*BY_HAND, "to-mqtt", node.publish, name, broker.port]
    if ours:
        command = [*COMMAND, "to-mqtt", name, "--broker", broker.url, "--from", node.publish]
    with (
        running(*command) as process,
        Device(broker, f"streamplg/forecast/{name}") as device,
        sp.Publisher(node.requests) as sensor,
    ):
        logged(process, "Watching")
        time.sleep(0.2)  # the hand-written loop cannot tell when its subscription is in force
        start = cpu_seconds(process)
        for payload in payloads("numbers", MESSAGES):
            sensor.sample(name, float(payload))
        sensor.flush()
        until(lambda: device.inbox.qsize() == MESSAGES)
        return (cpu_seconds(process) - start) / MESSAGES


def rows(node, broker):
    jobs = [("`from-json`", lines, kind) for kind in PICK]
    jobs += [("`from-mqtt`, live", inward, kind) for kind in PICK]
    jobs += [("`from-mqtt`, a backlog", functools.partial(inward, backlog=True), "objects")]
    for title, job, kind in [*jobs, ("`to-mqtt`", outward, "forecasts")]:
        rounds = [[job(node, broker, kind, ours) for ours in (True, False)] for _ in range(ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        rate = f"{round(1 / ours, -3):,.0f}"
        yield title, kind, duration(ours), rate, duration(theirs), f"{theirs / ours:.1f}×"


def main():
    settings = "allow_anonymous true", "max_queued_messages 100000"
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(shutil.which("mosquitto"), Path(folder), *settings) as broker,
        serving("--state-dir", f"{folder}/state") as node,
    ):
        header = ["bridge", "messages", "CPU each", "in a CPU second", "by hand", "speed"]
        print_table(header, rows(node, broker))


if __name__ == "__main__":
    main()
