"""`streamplg cluster` on a Ray of its own. `test_on_ray` runs this where there is only loopback."""

import ipaddress
import json
import signal
import subprocess
import threading
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

import streamplg as sp
from streamplg.errors import LinkError
from streamplg.node.routing import shard_of
from streamplg.service.client import request
from streamplg.service.keys import make_keys
from tests.models import heater
from tests.node.harness import frame, packed
from tests.processes import PATIENCE, fetch, metrics, run, serving
from tools.isolation import is_isolated

assert is_isolated()

NAMES = [f"s{k}" for k in range(12)]
WAVE = 21 + np.sin(np.arange(200) / 9)
CONFIG = """
[[streams]]
match = "oven"
model = "heater.json"
control = {setpoint = 50, safe = 0, ttl = 600}
[[streams]]
match = "*"
psim.features = "linear"
[security]
key = "node.key_secret"
clients = [{key = "all.key", feed = ["*"], operate = true}, {key = "some.key", feed = ["s?"]}]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Three shards, which go on from the state directory of a single node."""
    folder = tmp_path_factory.mktemp("site")
    heater().save(folder / "heater.json")
    (folder / "node.toml").write_text(CONFIG)
    for name in ("node", "all", "some"):
        make_keys(folder, name)
    keys, few = (sp.Keys(folder / f"{x}.key_secret", folder / "node.key") for x in ("all", "some"))
    options = ["--config", folder / "node.toml", "--state-dir", folder / "state"]
    with serving(*options) as single, sp.Publisher(single.requests, keys=keys) as sensor:
        for seq in range(100):
            sensor.tick("all", NAMES, np.full(12, WAVE[seq]), seq=seq)
        request("setpoint", "oven", {"setpoint": 44}, single.requests, keys=keys)
    with serving(*options, "--shards", 3, verb="cluster") as node:
        threading.Thread(target=node.stderr.read, daemon=True).start()

        def ask(kind, name="", **fields):
            return request(kind, name, fields, node.requests, keys=keys)

        yield SimpleNamespace(**locals(), boot=sensor.boot)


def test_streams_go_on_from_a_single_nodes_state_by_every_way_in(site):
    assert {shard_of(name.encode(), 3) for name in NAMES} == {0, 1, 2}
    with (
        sp.Subscriber(endpoint=site.node.publish, keys=site.keys) as results,
        sp.Publisher(site.node.listen, keys=site.keys) as plain,
        sp.Publisher(site.node.requests, keys=site.keys) as sensor,
        zmq.Context() as context,
        context.socket(zmq.REQ) as bare,
    ):
        for name, value in site.keys.options.items():
            setattr(bare, name, value)
        bare.connect(site.node.requests)
        plain.boot = sensor.boot = site.boot
        forecasts = (message for message in results if message["type"] == "forecast")
        f = sp.PSIM(features="linear").filter()
        f.run(WAVE[:100])
        for seq, y in enumerate(WAVE[100:130].tolist(), 100):
            if seq % 3 == 0:
                sensor.tick("all", NAMES, np.full(12, y), seq=seq)
            elif seq % 3 == 1:
                for name in NAMES:
                    plain.sample(name, y, seq=seq)
            else:
                bare.send(frame("tick/all", streams=NAMES, y=packed([y] * 12), seq=seq))
                assert msgpack.unpackb(bare.recv()[9:])["seq"] == seq
            f.step(y)
            heard = {(x := next(forecasts))["stream"]: x for _ in NAMES}
            assert_array_equal([heard[name]["mean"] for name in NAMES], [f.forecast(10).mean] * 12)


def test_status_setpoints_and_metrics_work_across_shards(site, program):
    assert site.ask("status", "oven")["setpoint"] == [44]
    assert site.ask("setpoint", "oven", setpoint=60)["setpoint"] == [60]
    assert (site.ask("status")["streams"], site.ask("status")["samples"]) == (13, 360)
    listed = site.ask("streams", search="s", limit=5, offset=10)
    assert (listed["total"], len(listed["streams"])) == (12, 2)
    found = metrics(site.node)
    assert sum(found["streamplg_streams", "*", shard] for shard in "012") == 12
    assert [found["streamplg_shard_up", shard] for shard in "012"] == [1, 1, 1]
    text = fetch(site.node.metrics, "/metrics")
    assert not subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, text=True
    ).returncode


def test_keys_hold_outside_and_inside_and_nothing_listens_beyond_loopback(site, program):
    with sp.Publisher(site.node.requests, keys=site.few) as sensor:
        sensor.sample("oven", 21.0)
        sensor.sample("s0", [1.0, 2.0])
    assert sensor.refused == 2
    listening = subprocess.check_output([program("ss"), "-Htlnp"], text=True).splitlines()
    for line in listening:
        host = ipaddress.ip_address(
            line.split()[3].rpartition(":")[0].strip("[]").removeprefix("::ffff:")
        )
        assert host.is_loopback, line
    inner = [
        f"tcp://{line.split()[3]}" for line in listening if "Shard" in line and "[" not in line
    ]
    assert len(inner) >= 9
    with zmq.Context() as context:
        sockets = [context.socket(kind) for kind in (zmq.XPUB, zmq.DEALER)]
        for socket in sockets:
            for endpoint in inner:
                socket.connect(endpoint)
        for _ in inner:
            sockets[1].send(frame("status/"))
        assert zmq.select(sockets, [], [], 0.5)[0] == []
        context.destroy(0)


def test_a_change_is_made_on_all_shards_or_on_none(site):
    sp.CPLG.from_lds(0.9, 1, [[1], [1]], 1, np.eye(2)).save(site.folder / "pair.json")
    changed = CONFIG.replace('psim.features = "linear"', 'model = "heater.json"')
    (site.folder / "node.toml").write_text(
        f'[[streams]]\nmatch = "s3"\nmodel = "pair.json"{changed}'
    )
    with pytest.raises(LinkError, match="does not fit 's3'"):
        site.ask("reload")
    assert all("PSIM" in site.ask("status", name)["model"] for name in NAMES)
    (site.folder / "node.toml").write_text(changed)
    assert site.ask("reload")["streams"] == 13
    assert all("cPLG" in site.ask("status", name)["model"] for name in NAMES)


def test_a_single_node_takes_the_state_back_once_the_cluster_has_stopped(site):
    ports = ["--listen", "tcp://127.0.0.1:*"]
    assert "another node is using" in run("serve", *site.options, *ports).stderr
    site.node.send_signal(signal.SIGTERM)
    assert site.node.wait(PATIENCE) == 0
    assert site.node.stdout.read() == ""
    with serving(*site.options) as single:
        keys = ["--key", site.folder / "all.key_secret", "--node-key", site.folder / "node.key"]
        back = run("model", "rollback", "s5", "--to", single.requests, *keys)
        assert json.loads(back.stdout)["model"].startswith("trained PSIM")
        assert request("status", "oven", {}, single.requests, keys=site.keys)["setpoint"] == [60]
