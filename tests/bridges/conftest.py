import pytest

from tests.bridges.parts import Mosquitto
from tests.models import heater
from tests.processes import serving

CONFIG = """
[[streams]]
match = "loop/*"
model = "heater.json"
control = {setpoint = 50, limits = [0, 100], safe = 0, ttl = 600}

[[streams]]
match = "*"
"""


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    heater().save(folder / "heater.json")
    (folder / "node.toml").write_text(CONFIG)
    with serving("--config", folder / "node.toml", "--state-dir", folder / "state") as process:
        yield process


@pytest.fixture
def broker(program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path) as running:
        yield running
