"""A node's state directory."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import streamplg as sp
from streamplg.errors import ConfigError
from streamplg.node import Rule
from streamplg.service.keeping import Keeper
from streamplg.service.sockets import is_local
from tests.models import data, heater
from tests.node.harness import Harness, packed
from tests.processes import PATIENCE, serving

NAME = "../odd/name"


def test_a_stream_goes_on_from_what_it_had_learned(tmp_path):
    (y, u), f, folder = data(300, missing=0), sp.PSIM(2, 1).filter(), tmp_path / "state"
    for part in (slice(0, 280), slice(280, 300)):
        with (
            serving("--state-dir", folder) as node,
            sp.Subscriber(NAME, node.publish) as results,
            sp.Publisher(node.listen) as sensor,
        ):
            sensor.series(NAME, y[part], u[part])
            last = [results.receive(PATIENCE) for _ in y[part]][-1]
            node.send_signal(signal.SIGTERM)
            assert node.wait(PATIENCE) == 0
        f.run(y[part], u[part])
        assert_array_equal(last["mean"], f.forecast(10).mean)
        f.reset()
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_a_loop_left_in_manual_stays_there_and_an_edited_setpoint_counts(tmp_path):
    def restarted(configured, **request):
        controller = sp.PLQG(heater(), configured, (0, 100), safe=0)
        node = Harness(Rule("oven", heater(), controller=controller, ttl=1.0))
        keeper = Keeper(tmp_path, node.node.directory)
        if request:
            node.ask("mode/oven", **request)
        keeper.close()
        command = dict(node.send("sample/oven", y=21.0))["command/oven"]
        return node.ask("status/oven")["setpoint"], command["u"]

    restarted(50, setpoint=60, u=12)
    assert restarted(50) == ([60], [12])
    assert restarted(40) == ([40], [12])


def test_a_changed_model_or_a_damaged_file_starts_a_stream_anew_and_loses_no_file(tmp_path):
    def is_warm(rule):
        node = Harness(rule)
        keeper = Keeper(tmp_path, node.node.directory)
        out = node.send("series/a", ticks=200, y=packed(np.sin(np.arange(200))))
        keeper.close()
        return out[0][1]["status"][20] == 0

    assert [is_warm(Rule()), is_warm(Rule()), is_warm(Rule(horizon=3))] == [False, True, False]
    models = [path for path in tmp_path.glob("*.json") if path.name != "streams.json"]
    assert len(models) == 2
    for path in models:
        path.write_text("{")
    assert not is_warm(Rule(horizon=3))


def test_a_directory_in_use_or_with_a_damaged_index_is_refused(tmp_path):
    keeper = Keeper(tmp_path, Harness().node.directory)
    with pytest.raises(ConfigError, match="another node"):
        Keeper(tmp_path, Harness().node.directory)
    keeper.close()
    (tmp_path / "streams.json").write_text("[")
    with pytest.raises(ConfigError, match="damaged"):
        Keeper(tmp_path, Harness().node.directory)


def test_only_loopback_counts_as_local():
    local = ["tcp://127.0.0.1:*", "tcp://[::1]:5555", "tcp://lo:1", "ipc://node"]
    open_to_all = ["tcp://*:5555", "tcp://0.0.0.0:5555", "tcp://[::]:1", "tcp://eth0:1"]
    assert [is_local(each) for each in local + open_to_all] == [True] * 4 + [False] * 4
