import signal
import time

import pytest

import streamplg as sp
from streamplg.service.client import request
from tests.bridges.parts import Device, bridge, ended, forecasts, free_port, logged, until
from tests.processes import serving


def test_topics_are_streams_and_only_live_readings_count(node, broker):
    def reading(second, value):
        return {"Time": f"2024-03-01T12:00:{second:02}Z", "AM2301": {"Temperature": value}}

    options = ["-y", "AM2301.Temperature", "--time", "Time", "--protocol", "3.1.1"]
    with Device(broker) as device, sp.Subscriber(None, node.publish) as results:
        device.send("tele/a", reading(0, 99), retain=True)
        with bridge(
            "from-mqtt", "tele/+", *options, "--broker", broker.url, "--to", node.requests
        ) as process:
            device.send("tele/a", reading(1, 20), "Online", "", retain=True)
            device.send("tele/b", reading(1, 30))
            got = [(each["stream"], each["y"], each["t"] % 60) for each in forecasts(results, 2)]
            log = ended(process)
    assert got == [("tele/a", 20, 1), ("tele/b", 30, 1)]
    for part in ("topic='tele/a'", "1 retained", "1 bad", "1 ignored", "2 taken"):
        assert part in log


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_what_a_restarted_broker_sends_again_counts_once(node, broker, protocol):
    topic, values = f"again/{protocol}", [7, 7, 7, 8, 9]  # equal readings are no repeats
    options = ["--broker", broker.url, "--protocol", protocol, "--to", node.requests]
    with (
        sp.Subscriber(topic, node.publish) as results,
        bridge("from-mqtt", topic, *options) as process,
    ):
        node.send_signal(signal.SIGSTOP)  # so that nothing is acknowledged
        try:
            with Device(broker) as device:
                device.send(topic, *values, "marker")
            logged(process, "marker")
            broker.stop()
            broker.start()
            logged(process, "subscribed")
        finally:
            node.send_signal(signal.SIGCONT)
        with Device(broker) as device:
            device.send(topic, 10)
        assert [each["y"] for each in forecasts(results, 6)] == [*values, 10]
        assert "6 repeated" in ended(process)


def test_nothing_is_lost_when_node_and_bridge_are_killed(broker, tmp_path):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    serve = ["--requests", endpoint, "--state-dir", tmp_path / "state"]
    command = ["from-mqtt", "tank", "--broker", broker.url, "--to", endpoint]

    def samples():
        return request("status", "", None, endpoint)["samples"]

    with Device(broker) as device:
        with bridge(*command) as first:  # killed with all that it has, as no node is there
            device.send("tank", *range(100), "marker")
            logged(first, "marker")
        device.send("tank", *range(100, 200))
        with bridge(*command) as second:
            with serving(*serve):
                until(lambda: samples() >= 200)
                device.send("tank", *range(200, 300))
            device.send("tank", *range(300, 400))
            with serving(*serve) as node, sp.Subscriber("tank", node.publish) as results:
                device.send("tank", 400)
                while forecasts(results, 1)[0]["y"] != 400:
                    pass
                assert "401 taken" in ended(second)
                assert request("status", "tank", None, endpoint)["samples"] == 401
        with bridge(*command) as third:  # all was acknowledged, so the broker has nothing left
            time.sleep(0.1)
            assert "Messages: nothing" in ended(third)
