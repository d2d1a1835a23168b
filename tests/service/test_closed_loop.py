"""A loop through a real node, whose parts are stopped and killed."""

import json
import signal
import time

import pytest

import streamplg as sp
from tests.models import heater
from tests.processes import PATIENCE, run, serving

CONFIG = """
[[streams]]
match = "oven"
model = "heater.json"
control = {setpoint = 95, limits = [0, 100], safe = 7, ttl = 0.5, speed = 3}

[[streams]]
match = "*"
model = "heater.json"
control = {setpoint = 50, limits = [0, 100], safe = 0, ttl = 600}
"""


@pytest.fixture
def node(tmp_path):
    heater().save(tmp_path / "heater.json")
    (tmp_path / "node.toml").write_text(CONFIG)
    with serving("--config", tmp_path / "node.toml") as process:
        yield process


def drive_to_full_power(sensor, actions):
    for _ in range(2000):
        sensor.sample("oven", 21.0, 0.0)
        if next(actions) == [100.0]:
            return
    pytest.fail("the loop never reached full power")


def test_the_node_covers_a_dead_sensor_and_the_actuator_covers_a_dead_node(node):
    with sp.Actuator("oven", 1.0, node.publish) as actuator, sp.Publisher(node.listen) as sensor:
        actions = iter(actuator)
        assert next(actions) == [1.0]  # its own fallback, before any command
        assert next(actions) == [7.0]  # the node's, as the sensor has not started
        drive_to_full_power(sensor, actions)
        assert [7.0] in (next(actions) for _ in range(5))
        drive_to_full_power(sensor, actions)
        node.kill()
        assert [1.0] in (next(actions) for _ in range(3))


def test_a_command_that_waited_past_its_ttl_is_never_applied(node):
    with sp.Actuator("oven", 1.0, node.publish) as actuator, sp.Publisher(node.listen) as sensor:
        actions = iter(actuator)
        drive_to_full_power(sensor, actions)
        with sp.Subscriber("oven", node.publish) as results:
            sensor.sample("oven", 21.0, 0.0)
            while results.receive(PATIENCE)["type"] != "command":
                pass
        node.send_signal(signal.SIGSTOP)
        time.sleep(0.6)
        assert next(actions) == [1.0]


def test_after_a_stall_the_backlog_gives_its_newest_command_and_few_others(node):
    with sp.Subscriber("kiln", node.publish) as results, sp.Publisher(node.listen) as sensor:
        node.send_signal(signal.SIGSTOP)
        for _ in range(500):
            sensor.sample("kiln", 21.0)
        time.sleep(0.2)
        node.send_signal(signal.SIGCONT)
        commands = []
        while commands[-1:] != [500]:
            message = results.receive(PATIENCE)
            commands += [message["seq"]] * (message["type"] == "command")
    assert len(commands) < 10  # the socket hands the backlog over in a few parts


def test_steering_from_the_command_line(node):
    def steer(*arguments):
        return run("steer", "kiln", *arguments, "--to", node.requests)

    changed = steer("--setpoint", 500)
    assert json.loads(changed.stdout)["setpoint"] == [500]
    assert "cannot rest at 500" in changed.stderr
    assert json.loads(steer("--action", 30).stdout)["mode"] == "manual"
    refused = steer("--action", 300)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    with sp.Subscriber("kiln", node.publish) as results, sp.Publisher(node.listen) as sensor:
        sensor.sample("kiln", 21.0)
        assert next(each for each in results if each["type"] == "command")["u"] == [30.0]
