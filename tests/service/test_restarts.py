"""A real node that is killed, stopped, recorded and changed."""

import json
import resource
import signal
import threading
import time
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

import streamplg as sp
from streamplg.errors import LinkError
from streamplg.service.client import request
from tests.models import heater
from tests.node.harness import frame
from tests.processes import PATIENCE, metrics, run, same_ports, serving
from tools.kills import differences

WAVE = 21 + np.sin(np.arange(300) / 9)


def forecasts(results, count):
    found = []
    while len(found) < count:
        message = results.receive(PATIENCE)
        found += [message] * (message["type"] == "forecast")
    return found


def test_kills_under_load_change_no_state_and_no_forecast(tmp_path):
    assert differences(tmp_path, kills=3, seed=0).summary == {"forecasts": 0, "states": 0}


def test_by_default_a_node_resumes_and_counts_a_plain_publishers_loss(tmp_path):
    home = {"XDG_STATE_HOME": str(tmp_path)}
    with serving(**home) as first, sp.Publisher(first.requests) as sensor:
        sensor.series("../odd/name", WAVE[:200], seq=0)
    with (
        serving(*same_ports(first), **home) as node,
        sp.Subscriber(endpoint=node.publish) as results,
        zmq.Context() as context,
        context.socket(zmq.XPUB) as plain,
    ):
        plain.connect(node.listen)
        plain.recv()
        plain.send(frame("sample/../odd/name", y=WAVE[207], seq=207))
        f = sp.PSIM().filter()
        f.run([*WAVE[:200], *[np.nan] * 7, WAVE[207]])
        assert_array_equal(forecasts(results, 1)[0]["mean"], f.forecast(10).mean)
        assert metrics(node)["streamplg_lost_samples_total", "*"] == 7
    [folder] = (tmp_path / "streamplg").iterdir()
    assert folder.name == f"port-{node.listen.rpartition(':')[2]}"


def test_a_bare_frame_is_acknowledged_once_stored_and_counts_once(tmp_path):
    ports = []
    for _ in range(2):
        with (
            serving("--state-dir", tmp_path, *ports) as node,
            zmq.Context() as context,
            context.socket(zmq.REQ) as sender,
        ):
            sender.connect(node.requests)
            for seq in range(40):
                sender.send(frame("sample/a", y=WAVE[seq], seq=seq, boot=5))
                assert sender.recv() == frame("sample/a", seq=seq, boot=5)
            sender.send(frame("sample/a", y=[1, 2]))
            assert "2 observations" in msgpack.unpackb(sender.recv()[9:])["error"]
            assert request("status", "a", endpoint=node.requests)["samples"] == 40
        ports = same_ports(node)


def test_a_loop_resumes_as_it_was_steered_and_sends_no_stale_command(tmp_path):
    heater().save(tmp_path / "heater.json")
    config = '[[streams]]\nmatch = "oven"\nmodel = "heater.json"\n'
    (tmp_path / "node.toml").write_text(config + "control = {setpoint = 50, safe = 1, ttl = 0.4}")
    options = ["--config", tmp_path / "node.toml", "--state-dir", tmp_path / "state"]
    with serving(*options) as first, sp.Publisher(first.requests) as sensor:
        results = sp.Subscriber("oven", first.publish)
        request("mode", "oven", {"setpoint": 60, "u": 12}, first.requests)
        sensor.sample("oven", 21.0)
    while results.receive(0.2):
        pass
    with (
        results,
        serving(*options, *same_ports(first)) as node,
        sp.Publisher(node.requests) as sensor,
    ):
        commands = (message["u"] for message in results if message["type"] == "command")
        assert next(commands) == [1.0]
        sensor.sample("oven", 21.0)
        assert next(u for u in commands if u != [1.0]) == [12.0]
        assert request("status", "oven", endpoint=node.requests)["setpoint"] == [60]


def test_on_a_full_disk_the_feed_goes_on_and_nothing_is_acknowledged(tmp_path):
    with serving("--state-dir", tmp_path) as node, sp.Subscriber("a", node.publish) as results:
        most = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)[1]
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (1000, most))
        sensor = sp.Publisher(node.requests, timeout=0.5)
        sensor.series("a", WAVE)
        assert len(forecasts(results, 300)) == 300
        with pytest.raises(LinkError, match=r"not journalled.*File too large"):
            sensor.close()
        assert metrics(node)["streamplg_storage_failing",] == 1
        assert "cannot journal" in next(line for line in node.stderr if "error" in line)


def test_a_recording_replays_to_the_same_outputs(tmp_path):
    heater().save(tmp_path / "heater.json")
    config = '[[streams]]\nmatch = "oven"\nmodel = "heater.json"\n'
    config += 'control = {setpoint = 50, safe = 0, ttl = 0.1}\n[[streams]]\nmatch = "?"\n'
    (tmp_path / "node.toml").write_text(config.replace("oven", "ove*"))
    options = ["--config", tmp_path / "node.toml", "--record", tmp_path / "feed"]
    with serving(*options) as node, sp.Subscriber(endpoint=node.publish) as results:
        with sp.Publisher(node.requests) as sensor, sp.Publisher(node.listen) as plain:
            for seq in (*range(20), 22, 21, *range(25, 40)):
                sensor.sample("a", WAVE[seq], seq=seq)
                plain.sample("oven", WAVE[seq])
                time.sleep(0.002)
            sensor.series("b", WAVE)
        request("setpoint", "oven", {"setpoint": 40}, node.requests)
        time.sleep(0.3)
        node.send_signal(signal.SIGTERM)
        assert node.wait(PATIENCE) == 0
        live = list(iter(lambda: results.receive(0.3), None))
    replayed = run("replay", tmp_path / "feed", "--json")
    assert [json.loads(line) for line in replayed.stdout.splitlines()] == live
    assert {"forecast", "command", "event"} == {message["type"] for message in live}
    other = run("replay", tmp_path / "feed", "b", "--json", "--model", tmp_path / "heater.json")
    shown = [json.loads(line).get("mean") for line in other.stdout.splitlines()]
    expected = heater().filter(robust=True).run(WAVE, horizon=10).mean
    assert_array_equal([mean for mean in shown if mean], expected)


def test_the_commands_that_change_a_running_node(tmp_path):
    def ask(*arguments):
        return run(*arguments, "--to", node.requests, cwd=tmp_path)

    config = tmp_path / "node.toml"
    config.write_text("horizon = 10")
    heater().save(tmp_path / "heater.json")
    with serving("--config", config) as node, sp.Publisher(node.requests) as sensor:
        threading.Thread(target=node.stderr.read, daemon=True).start()
        sensor.series("<b>[red]a", WAVE)
        sensor.flush()
        assert "<b>[red]a" in ask("status").stdout
        assert ask("model", "save", "<b>[red]a", "learned.json").returncode == 0
        assert (
            "cPLG" in json.loads(ask("model", "load", "<b>[red]a", "heater.json").stdout)["model"]
        )
        assert "PSIM" in json.loads(ask("model", "rollback", "<b>[red]a").stdout)["model"]
        back = request("model", "<b>[red]a", endpoint=node.requests)["file"]
        assert back == (tmp_path / "learned.json").read_bytes()

        config.write_text("horizon = 0")
        refused = ask("reload")
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
        config.write_text("horizon = 4")
        node.send_signal(signal.SIGHUP)
        while not metrics(node)["streamplg_reloads_total", "applied"]:
            time.sleep(0.05)
        assert metrics(node)["streamplg_reloads_total", "refused"] == 1
        with sp.Subscriber("b", node.publish) as results:
            sensor.sample("b", 1.0)
            assert len(results.receive(PATIENCE)["mean"]) == 4


def test_a_log_that_cannot_be_written_does_not_stop_the_node():
    with Path("/dev/full").open("w") as log, serving(log=log) as node:
        assert request("reload", endpoint=node.requests, timeout=10)["rules"] == 1


@pytest.mark.parametrize(
    "mistake",
    [
        f"horizon = {10**20}",
        f"limits.streams = {10**20}",
        "streams = [{match = '*', model = \"a\\u0000\"}]",
    ],
)
def test_no_mistake_in_a_config_stops_a_running_node(tmp_path, mistake):
    (config := tmp_path / "node.toml").write_text("")
    with serving("--config", config) as node:
        config.write_text(mistake)
        with pytest.raises(LinkError, match=r"node\.toml|null byte"):
            request("reload", endpoint=node.requests, timeout=10)
        with sp.Publisher(node.requests, timeout=10) as sensor:
            sensor.sample("a", 1.0)
