"""A real node, on real sockets."""

import signal
import subprocess
import sys
import urllib.error

import msgpack
import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

import streamplg as sp
from streamplg.errors import LinkError
from streamplg.node import Setup, recipe
from streamplg.service.client import request
from streamplg.service.config import Config
from streamplg.service.ports import Endpoints
from streamplg.service.server import Server
from tests.models import heater
from tests.processes import ANYWHERE, PATIENCE, fetch, metrics, serving

CONFIG = """
[[streams]]
match = "oven*"
model = "heater.json"
control = {setpoint = 50, limits = [0, 100], safe = 0, ttl = 600}

[[streams]]
match = "*"
model = "heater.json"
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    heater().save(folder / "heater.json")
    (folder / "node.toml").write_text(CONFIG)
    with serving("--config", folder / "node.toml") as process:
        yield process


def test_a_sensor_needs_only_pyzmq_and_msgpack(node):
    with (
        sp.Subscriber("oven1", node.publish) as results,
        zmq.Context() as context,
        context.socket(zmq.XPUB) as sensor,
    ):
        sensor.connect(node.listen)
        sensor.recv()
        sensor.send(b"sample/oven1\0nonsense")
        sensor.send(b"sample/oven10\0" + msgpack.packb({"y": 21}))
        sensor.send(b"sample/oven1\0" + msgpack.packb({"y": 21, "seq": 7}))
        forecast, command = results.receive(PATIENCE), results.receive(PATIENCE)
    u = sp.PLQG(heater(), 50, (0, 100)).step(21).tolist()
    assert command == {"type": "command", "stream": "oven1", "u": u, "seq": 8, "ttl": 600}
    assert (forecast["stream"], forecast["seq"], len(forecast["mean"])) == ("oven1", 7, 10)
    assert metrics(node)["streamplg_refusals_total", "malformed"] >= 1


def test_a_publisher_at_full_speed_loses_nothing_from_first_to_last(node):
    with sp.Subscriber("fast", node.publish) as results:
        with sp.Publisher(node.listen) as sensor:
            for _ in range(30_000):
                sensor.sample("fast", 21.0)
        assert [results.receive(PATIENCE)["seq"] for _ in range(30_000)] == list(range(30_000))
    assert request("status", "fast", endpoint=node.requests)["samples"] == 30_000


def test_bulk_messages_through_the_client(node):
    y, u = 21 + 0.1 * np.random.default_rng(0).standard_normal(20_000), np.zeros(20_000)
    expected = heater().filter(robust=True).run(y, u, 10).mean
    with (
        sp.Subscriber("bulk", node.publish) as results,
        sp.Subscriber(endpoint=node.publish, batches=True) as batches,
        sp.Publisher(node.listen) as sensor,
    ):
        sensor.tick("pair", ["other", "bulk"], [0.0, y[0]], [0.0, 0.0])
        sensor.series("bulk", y[1:], u[1:], seq=1)
        assert_array_equal([results.receive(PATIENCE)["mean"] for _ in y], expected)
        first = batches.receive(PATIENCE)
    assert first["streams"] == ["other", "bulk"]
    assert_array_equal(first["mean"][1], expected[0])


def test_metrics_tell_what_happened_and_pass_promtool(node, program):
    name, before = 'odd "name" \\ <b>', metrics(node)
    with sp.Subscriber(name, node.publish) as results, sp.Publisher(node.listen) as sensor:
        for seq in (*range(50), *range(53, 100)):
            sensor.sample(name, 21 + 0.1 * (-1) ** seq, seq=seq)
        while results.receive(PATIENCE)["seq"] < 99:
            pass
    after = metrics(node)
    for key, change in [("streamplg_samples_total", 97), ("streamplg_missing_ticks_total", 3)]:
        assert after[key, "*"] - before[key, "*"] == change
    assert 0.2 < after["streamplg_stream_forecast_error_ratio", name] < 0.4
    assert after["streamplg_latency_seconds_count",] > 0
    text = fetch(node.metrics, "/metrics")
    check = subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True)
    assert check.returncode == 0
    assert all(key[0].startswith("streamplg_") for key in after)


def test_a_request_that_cannot_be_met_gets_its_reason(node):
    with pytest.raises(LinkError, match="no stream 'nobody'"):
        request("status", "nobody", endpoint=node.requests)


def test_ready_waits_for_the_loop(node):
    assert fetch(node.metrics, "/ready").startswith("200")
    endpoints = Endpoints(ANYWHERE, ANYWHERE, ANYWHERE, "127.0.0.1:0")
    with Server(lambda: Config(Setup([recipe(model=heater())])), endpoints) as idle:
        with pytest.raises(urllib.error.HTTPError, match="503"):
            fetch(idle.endpoints.metrics, "/ready")
        with pytest.raises(LinkError, match="no node answers"):
            sp.Subscriber(endpoint=idle.endpoints.publish, timeout=0.1)


def test_a_publisher_says_so_when_the_node_is_gone(tmp_path):
    heater().save(tmp_path / "heater.json")
    with serving("--model", tmp_path / "heater.json") as node:
        sensor = sp.Publisher(node.listen, timeout=1)
        node.send_signal(signal.SIGTERM)
        assert node.wait(10) == 0
    with pytest.raises(LinkError, match="node at"), sensor:
        sensor.series("a", np.zeros(1_000_000))


def test_the_client_and_the_help_load_no_compiler():
    script = (
        "import sys, streamplg, streamplg.cli; streamplg.Publisher, streamplg.read_log;"
        "assert not {'numba', 'scipy', 'river'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
