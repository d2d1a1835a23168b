"""Keys, the allow-list, and the limits of a real node."""

import contextlib
import stat
import threading
import time

import pytest
import zmq

import streamplg as sp
from streamplg import wire
from streamplg.errors import ConfigError, LinkError, StorageError
from streamplg.service.client import Link, request
from streamplg.service.ports import Endpoints, Ports
from streamplg.service.sockets import is_local
from tests.models import heater
from tests.node.harness import frame
from tests.processes import ANYWHERE, PATIENCE, metrics, run, serving

CONFIG = """
[[streams]]
match = "*"
model = "heater.json"
control = {setpoint = 50, safe = 0, ttl = 600}

[security]
key = "node.key_secret"
clients = [
    {key = "oven.key", feed = ["oven/*"]},
    {key = "operator.key", operate = true},
    {key = "screen.key", watch = true},
]
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    run("keys", "node", "oven", "operator", "screen", "stranger", "--dir", folder)
    heater().save(folder / "heater.json")
    (folder / "node.toml").write_text(CONFIG)
    with serving("--config", folder / "node.toml") as process:
        threading.Thread(target=process.stderr.read, daemon=True).start()
        process.folder = folder
        process.keys = lambda name: sp.Keys(folder / f"{name}.key_secret", folder / "node.key")
        yield process


def ask(node, who, kind, name="", **fields):
    return request(kind, name, fields, node.requests, keys=node.keys(who))


def test_a_secret_key_is_private_and_never_overwritten(node):
    assert stat.S_IMODE((node.folder / "oven.key_secret").stat().st_mode) == 0o600
    assert "already" in run("keys", "oven", "--dir", node.folder).stderr
    assert "cannot name" in run("keys", "../oven", "--dir", node.folder).stderr
    assert "cannot name" in run("keys", "", "--dir", node.folder).stderr
    for secret, complaint in [("oven.key", "no secret"), ("node.toml", "not a key"), ("no", "no")]:
        with pytest.raises(ConfigError, match=complaint):
            sp.Keys(node.folder / secret, node.folder / "node.key")


@pytest.mark.parametrize("who", [None, "stranger"])
def test_with_no_key_or_an_unlisted_one_nothing_gets_in_or_out(node, who):
    with contextlib.ExitStack() as stack:
        context, sockets = zmq.Context(), []
        stack.callback(context.destroy, 0)
        for kind, endpoint in [
            (zmq.XPUB, node.listen),
            (zmq.DEALER, node.requests),
            (zmq.SUB, node.publish),
        ]:
            sockets.append(socket := context.socket(kind))
            for name, value in (node.keys(who).options if who else {}).items():
                setattr(socket, name, value)
            socket.connect(endpoint)
        sockets[2].subscribe(b"")
        sensor = stack.enter_context(sp.Publisher(node.requests, keys=node.keys("oven")))
        for _ in range(20):
            for socket in sockets[:2]:
                with contextlib.suppress(zmq.Again):
                    socket.send(frame("sample/oven/theirs", y=21.0), zmq.NOBLOCK)
            sensor.sample("oven/ours", 21.0)
            assert zmq.select(sockets, [], [], 0.02)[0] == []
    names = [each["name"] for each in ask(node, "screen", "streams")["streams"]]
    assert "oven/ours" in names
    assert "oven/theirs" not in names
    assert who is None or metrics(node)["streamplg_denied_connections_total",] >= 3


@pytest.mark.parametrize("endpoint", ["listen", "requests"])
def test_a_sensors_key_feeds_only_its_own_streams(node, endpoint):
    before = metrics(node)["streamplg_refusals_total", "forbidden"]
    with sp.Subscriber(endpoint=node.publish, keys=node.keys("screen")) as results:
        with sp.Publisher(getattr(node, endpoint), keys=node.keys("oven")) as sensor:
            sensor.sample("kiln", 21.0)
            sensor.action("kiln", 1.0)
            sensor.series("kiln", [21.0])
            sensor.tick("oven/all", ["oven/1", "kiln"], [21.0, 21.0])
            sensor.tick("all", ["oven/2"], [21.0])
        assert results.receive(PATIENCE)["stream"] == "oven/2"
    assert metrics(node)["streamplg_refusals_total", "forbidden"] == before + 4
    assert endpoint == "listen" or (sensor.refused, "may not feed" in sensor.cause) == (4, True)
    assert ask(node, "screen", "streams", search="kiln")["total"] == 0


@pytest.mark.parametrize("who", ["oven", "screen"])
@pytest.mark.parametrize("kind", ["setpoint", "mode", "model", "rollback", "reload", "forget"])
def test_only_an_operator_changes_anything(node, who, kind):
    with pytest.raises(LinkError, match="may not ask"):
        ask(node, who, kind, "oven/9", setpoint=99, file=heater().to_json())
    assert ask(node, "operator", "mode", "oven/9", mode="off")["setpoint"] == [50]


def test_a_key_that_only_feeds_cannot_watch_and_one_that_watches_cannot_feed(node):
    with pytest.raises(LinkError, match="is yours listed"):
        sp.Subscriber(endpoint=node.publish, timeout=0.3, keys=node.keys("oven"))
    with pytest.raises(LinkError, match="may not ask"):
        sp.Publisher(node.requests, keys=node.keys("screen"))
    with pytest.raises(LinkError, match="may not ask"):
        ask(node, "oven", "streams")


def test_a_key_taken_off_the_list_is_cut_off_at_the_reload(node):
    keys = ["--key", node.folder / "operator.key_secret", "--node-key", node.folder / "node.key"]
    with (
        sp.Subscriber("oven/3", node.publish, keys=node.keys("screen")) as former,
        sp.Subscriber("oven/3", node.publish, keys=node.keys("operator")) as staying,
        sp.Publisher(node.requests, keys=node.keys("oven")) as sensor,
    ):
        (node.folder / "node.toml").write_text(CONFIG.replace("screen", "stranger"))
        assert run("reload", "--to", node.requests, *keys).returncode == 0
        while not staying.receive(0.05):
            sensor.sample("oven/3", 21.0)
        assert former.receive(0.3) is None
    (node.folder / "node.toml").write_text(CONFIG.partition("[security]")[0])
    with pytest.raises(LinkError, match="needs a restart"):
        ask(node, "operator", "reload")
    (node.folder / "node.toml").write_text(CONFIG)
    ask(node, "operator", "reload")


@pytest.mark.parametrize("name", ["listen", "publish", "requests", "metrics"])
def test_beyond_loopback_needs_keys_or_a_flag(name):
    endpoints = Endpoints(**{name: "0.0.0.0:9" if name == "metrics" else "tcp://0.0.0.0:9"})
    closed = {"has_keys": False, "insecure": False, "insecure_metrics": False}
    enough, wrong = ("insecure_metrics", "has_keys")[:: 1 if name == "metrics" else -1]
    with pytest.raises(ConfigError, match="--insecure"):
        endpoints.check(**closed | {wrong: True})
    for flag in (enough, "insecure"):
        endpoints.check(**closed | {flag: True})


def test_only_loopback_counts_as_local():
    local = ["tcp://127.0.0.1:*", "tcp://[::1]:5555", "tcp://lo:1", "ipc://node"]
    open_to_all = ["tcp://*:5555", "tcp://0.0.0.0:5555", "tcp://[::]:1", "tcp://eth0:1"]
    assert [is_local(each) for each in local + open_to_all] == [True] * 4 + [False] * 4


def test_a_second_node_cannot_take_an_ipc_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    endpoints = Endpoints("ipc://samples", ANYWHERE, ANYWHERE)
    with contextlib.closing(Ports(endpoints, None)), pytest.raises(StorageError, match="in use"):
        Ports(endpoints, None)


def test_a_frame_that_is_too_large_and_a_stalled_subscriber_harm_nobody_else(tmp_path):
    heater().save(tmp_path / "heater.json")
    with (
        serving("--model", tmp_path / "heater.json") as node,
        zmq.Context() as context,
        context.socket(zmq.SUB) as stalled,
        context.socket(zmq.XPUB) as plain,
        sp.Subscriber("a", node.publish) as results,
        sp.Publisher(node.requests) as sensor,
    ):
        stalled.rcvhwm, stalled.rcvbuf = 1, 4096
        stalled.subscribe(b"")
        stalled.connect(node.publish)
        plain.connect(node.listen)
        plain.recv()
        plain.send(b"series/a\0" + bytes(wire.MAX_FRAME))
        while not metrics(node)["streamplg_refusals_total", "too_large"]:
            time.sleep(0.02)
        for first in range(0, 50_000, 5000):
            for seq in range(first, first + 5000):
                sensor.sample("a", 21.0 + seq % 7 / 50)
            seqs = (message["seq"] for message in results if message["type"] == "forecast")
            assert [next(seqs) for _ in range(5000)] == list(range(first, first + 5000))


def test_a_subscription_longer_than_any_topic_is_not_taken(node):
    for length, answered in ((600, True), (6000, False)):  # each byte costs the node about 50
        with Link(zmq.SUB, node.publish, PATIENCE, node.keys("screen")) as link:
            link._socket.subscribe(b"hello/" + bytes(length))
            assert bool(link._socket.poll(10_000 if answered else 500)) == answered


def test_a_key_that_only_watches_cannot_write_to_the_journal(node):
    before = metrics(node)["streamplg_journal_bytes",]
    with Link(zmq.DEALER, node.requests, PATIENCE, node.keys("screen")) as link:
        link._socket.send(b"status\0" + bytes(2**20))
        assert b"refusals" in link._reply()
    assert metrics(node)["streamplg_journal_bytes",] < before + 2**20
