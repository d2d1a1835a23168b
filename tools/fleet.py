"""A fleet at 10 Hz on one core: python -m tools.fleet single|bulk [SECONDS]

`single` is 10,000 cPLG streams from a plain publisher, one message a sample. `bulk` is 100,000,
in ticks of 5,000 from our client. The node has its defaults and one core, and is scraped every 5 s.
Latency runs from when a sample is due until its forecast is back. Linux only.
"""

import contextlib
import os
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import zmq

import streamplg as sp
from streamplg import wire
from tests.oracles import plants
from tests.processes import metrics
from tools.node_speed import cpu_seconds, serve_command, started
from tools.peers.nodes import PLANT
from tools.timing import duration, print_table

PERIOD = 0.1
WARM_UP = 30  # seconds, at the start, in which streams are made and covariances settle


class Answer(msgspec.Struct):
    t: float | memoryview
    shape: tuple[int, int, int] = (1, 0, 0)


def singles(stack, endpoints, streams, y):
    """Return the sends of one round. Each takes the round's number, and the time that it is due."""
    socket = stack.enter_context(zmq.Context()).socket(zmq.XPUB)
    stack.callback(socket.close, 0)
    socket.sndhwm = 0
    socket.connect(endpoints["listen"])
    socket.recv()
    topics, send = [wire.topic("sample", f"s{k}") for k in range(streams)], zmq.backend.Socket.send

    def some(first):
        def run(seq, due):
            body = wire.encode(wire.Sample(y[(seq + first) % len(y)], 0.0, seq, due))
            for topic in topics[first : first + 50]:
                send(socket, topic + body)

        return run

    return [some(first) for first in range(0, streams, 50)]


def ticks(stack, endpoints, streams, y):
    sensor, y = stack.enter_context(sp.Publisher(endpoints["requests"])), np.array(y)

    def some(first):
        names, u = [f"s{k}" for k in range(first, first + 5000)], np.zeros(5000)
        return lambda seq, due: sensor.tick(f"set{first}", names, y[seq:][:5000], u, seq=seq, t=due)

    return [some(first) for first in range(0, streams, 5000)]


def scrape(node, readings, done):
    while not done.wait(5):
        readings.append(metrics(node))


def main(form, seconds):
    streams, sends_of, every = {"single": (10_000, singles, 37), "bulk": (100_000, ticks, 1)}[form]
    y = plants.simulate(np.random.default_rng(0), PLANT | {"B": 0 * PLANT["B"]}, 20_000)[0]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sp.CPLG.from_lds(**PLANT).save(folder / "model.json")
        os.sched_setaffinity(0, {0})  # which the node inherits
        command = serve_command(folder, "--model", folder / "model.json")
        process, endpoints = stack.enter_context(started(command))
        os.sched_setaffinity(0, {1})
        back = stack.enter_context(zmq.Context()).socket(zmq.SUB)
        stack.callback(back.close, 0)
        back.rcvhwm = 0
        back.connect(endpoints["publish"])
        for topic in (b"forecast/", b"tick-forecasts/", b"hello/fleet\0"):
            back.subscribe(topic)
        back.recv()
        sends = sends_of(stack, endpoints, streams, y[:, 0].tolist())
        node, readings, done = SimpleNamespace(**endpoints), [], threading.Event()
        threading.Thread(target=scrape, args=(node, readings, done)).start()
        stack.callback(done.set)

        rounds, start = round((seconds + WARM_UP) / PERIOD), time.monotonic()
        decode, latencies, frames, answered = msgspec.msgpack.Decoder(Answer).decode, [], 0, 0

        def listen(until):
            nonlocal frames, answered
            while True:
                try:
                    frame = back.recv(zmq.NOBLOCK)
                except zmq.Again:
                    if (left := until - time.monotonic()) <= 0:
                        return
                    time.sleep(min(left, 0.0002))
                    continue
                frames, count = frames + 1, 1
                if frames % every == 0:
                    answer = decode(frame[frame.index(0) + 1 :])
                    due = answer.t if form == "single" else np.frombuffer(answer.t)[0]
                    count = answer.shape[0]
                    if due > start + WARM_UP:
                        latencies.append(time.monotonic() - due)
                answered += count

        for seq in range(rounds):
            if seq == round(WARM_UP / PERIOD):
                cpu, skipped = cpu_seconds(process.pid), len(readings)
            for k, send in enumerate(sends):
                listen(due := start + PERIOD * (seq + k / len(sends)))
                send(seq, due)
        cpu = cpu_seconds(process.pid) - cpu
        listen(time.monotonic() + 3)
        last = metrics(node)
        disk = sum(path.stat().st_size for path in folder.rglob("*.*") if path.is_file())
    memory = [each["streamplg_process_resident_memory_bytes",] / 1e6 for each in readings[skipped:]]
    fifths = [f"{np.median(part):.0f}" for part in np.array_split(memory, 5)]
    print_table(
        [f"{streams:,} streams, {form}, {seconds} s", ""],
        [
            (
                "samples without a forecast",
                f"{rounds * streams - answered:,} of {rounds * streams:,}",
            ),
            ("counted as lost", f"{last['streamplg_lost_samples_total', '*']:.0f}"),
            ("share of the core", f"{cpu / seconds:.0%}"),
            (
                "latency: p50, p99, worst",
                ", ".join(map(duration, np.percentile(latencies, [50, 99, 100]))),
            ),
            ("memory in each fifth, and at most, MB", f"{', '.join(fifths)}; {max(memory):.0f}"),
            ("checkpoints", f"{last['streamplg_checkpoints_total',]:.0f}"),
            ("on disk at the end, MB", f"{disk / 1e6:.0f}"),
        ],
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 600)
