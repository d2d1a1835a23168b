import signal
import threading
import time
from urllib.parse import unquote

import pytest
import zmq

import streamplg as sp
from streamplg import wire
from streamplg.bridges.broker import Broker
from streamplg.bridges.mqtt_out import Outbound, topic_of
from tests.bridges.parts import Device, bridge, ended, until


def test_a_loop_closes_over_mqtt_and_outputs_do_not_come_back_in(node, broker):
    with (
        bridge("from-mqtt", "#", "--broker", broker.url, "--to", node.requests) as inward,
        bridge("to-mqtt", "--prefix", "plant", "--broker", broker.url, "--from", node.publish),
        Device(broker, "plant/+/loop/#") as device,
        sp.Publisher(node.requests) as sensor,
    ):
        device.send("loop/1", 21.0)
        got = {message.topic: (message, body) for message, body in (device.receive() for _ in "12")}
        assert got["plant/forecast/loop/1"][1]["y"] == 21.0
        message, command = got["plant/command/loop/1"]
        assert (message.retain, message.qos, command["seq"]) == (False, 0, 1)
        assert 590 < command["ttl"] < 600
        assert command["expires"] == pytest.approx(time.time() + command["ttl"], abs=10)
        assert 590 < message.properties.MessageExpiryInterval <= 600

        sensor.sample("loop/a+b/#", 21.0)
        message, body = device.receive()
        assert message.topic == f"plant/{body['type']}/loop/a%2Bb/%23"
        assert body["stream"] == "loop/a+b/#"
        log = ended(inward)
    assert "1 taken" in log
    assert "ignored" in log
    assert "bad" not in log


@pytest.mark.parametrize("name", ["a/b", "+", "#", "50%2B", "$SYS", "é ü", "/" * 255])
def test_names_survive_as_topics(name):
    topic = topic_of("p", "event", name)
    assert unquote(topic) == f"p/event/{name}"
    assert not {"+", "#"} & set(topic)
    assert topic.count("/") < 200


@pytest.fixture
def outward(broker):
    """A running bridge, with `emit` to send it frames as a node would, when we choose."""
    outbound = Outbound(Broker(broker.url), None, "p", 0)
    stop, ready = threading.Event(), threading.Event()
    with zmq.Context() as context, context.socket(zmq.XPUB) as source:
        source.bind("tcp://127.0.0.1:*")
        endpoint = source.last_endpoint.decode()

        def work():
            outbound.connect()
            with sp.Subscriber(None, endpoint, only=["command", "event"]) as subscriber:
                ready.set()
                outbound.run(subscriber, stop)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        while not (topic := source.recv()[1:]).startswith(b"hello/"):
            pass
        source.send(topic + wire.encode({}))
        ready.wait()
        outbound.emit = lambda kind, name, message: source.send(wire.frame(kind, name, message))
        yield outbound
        stop.set()
        thread.join()


def test_events_outlast_the_brokers_absence_and_commands_do_not(outward, broker):
    with Device(broker, "p/#", "panel"):
        pass
    broker.stop()
    until(lambda: not outward._connection.ready)
    outward.emit("command", "a", wire.Command([1.0], 1, 0.01))
    outward.emit("event", "a", wire.Event("watchdog", True, 1, "It tripped."))
    time.sleep(0.05)
    broker.start()
    with Device(broker, "p/#", "panel") as panel:
        assert panel.receive()[1]["message"] == "It tripped."
        outward.emit("command", "a", wire.Command([2.0], 2, 60.0))
        assert panel.receive()[1]["u"] == [2.0]
    assert outward.tally["stale commands withheld"] == 1


def test_commands_do_not_pile_up_behind_a_stalled_broker(outward, broker):
    with Device(broker, "p/#") as device:
        broker.process.send_signal(signal.SIGSTOP)
        for seq in range(20):
            outward.emit("command", "a", wire.Command([1.0], seq, 60.0))
            time.sleep(0.01)
        until(lambda: outward.tally.total() >= 19)
        broker.process.send_signal(signal.SIGCONT)
        assert 19 in (device.receive()[1]["seq"] for _ in range(2))


def test_a_command_that_expired_while_the_bridge_was_stalled_is_withheld(outward, broker):
    connection, stalled = outward._connection, threading.Event()

    def stall(_):
        del connection.serve
        stalled.set()
        time.sleep(0.3)

    with Device(broker, "p/#") as device:
        connection.serve = stall
        stalled.wait()
        outward.emit("command", "a", wire.Command([1.0], 1, 0.2))
        outward.emit("command", "b", wire.Command([2.0], 1, 60.0))
        command = device.receive()[1]
    assert command["stream"] == "b"
    assert command["ttl"] < 59.71


def test_a_link_that_is_silent_past_a_commands_life_is_cut_and_made_anew(outward, broker):
    with Device(broker, "p/event/#") as device:
        broker.process.send_signal(signal.SIGSTOP)
        outward.emit("command", "a", wire.Command([1.0], 1, 0.5))
        until(lambda: not outward._connection.ready)
        broker.process.send_signal(signal.SIGCONT)
        outward.emit("event", "a", wire.Event("restart", True, 1, "It is back."))
        assert device.receive()[1]["message"] == "It is back."
