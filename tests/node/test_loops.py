"""Controlled streams in a node."""

import functools

import msgpack
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import streamplg as sp
from streamplg.node import recipe
from tests.models import heater
from tests.node.harness import Harness, frame, packed

MODEL = heater(delay=2)
SETTINGS = {"setpoint": 30.0, "limits": (0.0, 100.0), "safe": 5.0, "valid": (0.0, 80.0)}
controller = functools.partial(sp.PLQG, MODEL, **SETTINGS)


def looped(pattern="*", **options):
    return Harness(recipe(pattern, MODEL, control=SETTINGS | options | {"ttl": 3.0}))


@pytest.mark.parametrize("reports", [True, False])
def test_commands_and_forecasts_equal_the_librarys(reports):
    node, c = looped(rate=20), controller(rate=20)
    for t, y in enumerate(np.linspace(21, 31, 50).tolist()):
        if t == 25:
            c.setpoint = 35.0
            assert node.ask("setpoint/a", setpoint=35)["setpoint"] == [35.0]
        u = 40.0 if reports else None
        out = dict(node.send("sample/a", y=y, u=u if t == 0 else None, seq=t))
        assert out["command/a"] == {"u": c.step(y, u).tolist(), "seq": t + 1, "ttl": 3.0}
        assert_array_equal(out["forecast/a"]["mean"], c.forecast(10).mean)


def test_a_backlog_gives_only_the_newest_command_within_the_rate_of_the_last():
    node = looped(rate=1)
    for _ in range(50):
        node.node.handle(b"sample/a\0" + msgpack.packb({"y": 21.0}))
    out = node.send("series/a", ticks=1000, y=packed(np.full(1000, 21.0)))
    commands = [fields for topic, fields in out if topic == "command/a"]
    assert commands == [{"u": [1.0], "seq": 1050, "ttl": 3.0}]
    out = dict(node.send("tick/all", streams=["a", "b"], y=packed([21.0, 21.0])))
    assert (out["command/a"]["u"], out["command/b"]["seq"]) == ([2.0], 1)


def test_the_watchdog_covers_a_sensor_that_never_starts_or_stops():
    node = looped("oven")
    for _ in range(2):
        assert node.wait(0) == node.wait(2.5) == []
        out = dict(node.wait(1))
        assert (out["command/oven"]["u"], out["event/oven"]["active"]) == ([5.0], True)
        assert [(topic, fields["u"]) for topic, fields in node.wait(2)] == [("command/oven", [5.0])]
        out = dict(node.send("sample/oven", y=21.0))
        assert (out["event/oven"]["kind"], out["event/oven"]["active"]) == ("watchdog", False)
        assert 5 != out["command/oven"]["u"][0] < 20


@pytest.mark.parametrize("values", [[85.0], [None] * 11, [np.inf] * 4])
def test_unusable_samples_trip_it_too(values):
    node = looped()
    node.send("sample/a", y=21.0)
    outputs = [each for y in values for each in node.send("sample/a", y=y) + node.wait(1)]
    assert dict(outputs)["command/a"]["u"] == [5.0]
    assert node.ask("status/a")["fault"]


def test_modes_change_by_request_and_one_stream_at_a_time():
    node = looped()
    for name in "ab":
        node.send(f"sample/{name}", y=21.0, u=10.0)
    assert node.ask("mode/a", u=33)["mode"] == "manual"
    assert dict(node.send("sample/a", y=21.0))["command/a"]["u"] == [33.0]
    node.ask("mode/a", mode="off")
    assert dict(node.wait(0))["command/a"]["u"] == [5.0]
    node.ask("mode/a", mode="shadow")
    assert {topic for topic, _ in node.send("sample/a", y=21.0)} == {"forecast/a", "shadow/a"}
    assert "command/a" not in dict(node.wait(10))
    assert node.ask("status/b")["mode"] == "automatic"


@pytest.mark.parametrize(
    ("topic", "fields", "complaint"),
    [
        ("setpoint/oven", {"setpoint": "hot"}, "setpoint"),
        ("setpoint/oven", {"setpoint": 90}, "valid range"),
        ("setpoint/oven", {"setpoint": 40, "mode": "turbo"}, "mode must be"),
        ("setpoint/oven", {}, "give a setpoint"),
        ("mode/oven", {"u": 101}, "within the limits"),
        ("mode/flow", {"mode": "off"}, "no controller"),
    ],
)
def test_a_bad_request_is_refused_whole(topic, fields, complaint):
    node = Harness(recipe("oven", MODEL, control=SETTINGS), recipe(model=MODEL))
    before = node.ask("status/oven")
    assert complaint in node.ask(topic, **fields)["error"]
    assert node.ask("status/oven") == before


def test_an_unreachable_setpoint_is_explained():
    warning = looped().ask("setpoint/a", setpoint=10)["warning"]
    assert "y1 cannot rest at 10: with u1 at its lower limit, it rests at 21" in warning


def test_samples_that_a_sender_held_for_longer_than_the_ttl_give_no_command():
    node, samples = looped(), [frame("sample/a", y=21.0)]
    for number, age, commands in [(1, 2.9, 1), (2, 3.1, 0), (3, 0.0, 1)]:
        node.ask("parcel/s", number=number, after=number - 1, settled=0, frames=samples, age=age)
        assert [topic for topic, _ in node.wait(0)] == ["forecast/a"] + ["command/a"] * commands


@pytest.mark.parametrize(("downtime", "commands"), [(2.0, []), (4.0, [[5.0]]), (-9.0, [[5.0]])])
def test_commands_go_on_expiring_while_the_node_is_down(downtime, commands):
    node = looped()
    node.node.resume(1000.0)
    node.send("sample/a", y=21.0)
    node.node.handle(frame("sample/a", y=21.0))  # whose command had not gone out
    node.node.resume(1000.0 + downtime)
    assert [fields["u"] for topic, fields in node.wait(0) if topic == "command/a"] == commands
