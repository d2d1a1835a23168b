import subprocess
import sys

import pytest

import streamplg as sp
from tests.bridges.parts import forecasts
from tests.deploy.stack import ROOT, background
from tests.models import heater
from tests.processes import PATIENCE, serving

EXAMPLES = ROOT / "examples"
CONFIG = """
streams = [
    {match = "oven", model = "m.json", control = {setpoint = 50, safe = 7, ttl = 0.2}},
    {match = "*", model = "m.json"},
]
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    heater().save(folder / "m.json")
    (folder / "node.toml").write_text(CONFIG)
    with serving("--config", folder / "node.toml", "--state-dir", folder / "state") as process:
        yield process


def test_the_sensor(node):
    script = EXAMPLES / "sensor.py"
    with sp.Subscriber("wave", node.publish) as results:
        subprocess.run([sys.executable, script, node.listen], check=True, timeout=PATIENCE)
        assert [m["y"] for m in forecasts(results, 100)] == [20.5 + k % 8 for k in range(100)]


def test_the_publisher_in_c(node, program, tmp_path):
    if subprocess.run([program("pkg-config"), "--exists", "libzmq"]).returncode:
        program("libzmq3-dev")  # no such program, so this skips or fails with its name
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-o", tmp_path / "publisher"]
    subprocess.run([program("gcc"), *flags, EXAMPLES / "publisher.c", "-lzmq"], check=True)
    name, values = "t" * 255, [20 + k / 7 for k in range(3000)]
    with sp.Subscriber(name, node.publish) as results:
        command, text = [tmp_path / "publisher", name, node.listen], "\n".join(map(str, values))
        subprocess.run(command, input=text, text=True, check=True, timeout=PATIENCE)
        assert [(m["seq"], m["y"]) for m in forecasts(results, 3000)] == list(enumerate(values))


def test_the_actuator_follows_the_node_and_switches_off_at_its_end(node):
    command = [sys.executable, EXAMPLES / "actuator.py", "oven", node.publish]
    with background(command, stdout=subprocess.PIPE, text=True) as actuator:
        assert actuator.stdout.readline() == "power 0.0\n"
        assert actuator.stdout.readline() == "power 7.0\n"  # the node's, as no sensor reports
        actuator.terminate()
        assert actuator.stdout.readlines()[-1] == "power 0.0\n"
