"""A real broker, a device that talks to it, and a bridge's process."""

import contextlib
import getpass
import json
import queue
import socket
import subprocess
import time

from paho.mqtt import client as paho

from tests.processes import started

SOON = 30  # seconds


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition):
    deadline = time.monotonic() + SOON
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Mosquitto:
    def __init__(self, program, folder, *settings):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        lines = [f"user {getpass.getuser()}", "persistence true", f"persistence_location {folder}/"]
        lines += ["set_tcp_nodelay true", f"listener {self.port} 127.0.0.1"]
        lines += settings or ["allow_anonymous true"]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self._command = [program, "-c", folder / "mosquitto.conf"]

    def start(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        until(self._listens)

    def stop(self):
        self.process.terminate()  # it saves its sessions
        self.process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Device:
    """An MQTT client. With a name, the broker keeps its session while it is away."""

    def __init__(self, broker, topic=None, name="", prepare=lambda client: None):
        self.inbox, ready = queue.Queue(), queue.Queue()
        self.client = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, name, protocol=paho.MQTTv5
        )
        client.on_message = lambda _, __, message: self.inbox.put(message)
        client.on_connect = client.on_subscribe = lambda *_: ready.put(None)
        client.reconnect_delay_set(0.05, 0.05)
        prepare(client)
        terms = paho.Properties(paho.PacketTypes.CONNECT)
        terms.SessionExpiryInterval = 600 if name else 0
        client.connect("127.0.0.1", broker.port, clean_start=not name, properties=terms)
        client.loop_start()
        ready.get(timeout=SOON)
        if topic:
            client.subscribe(topic, options=paho.SubscribeOptions(1, retainAsPublished=True))
            ready.get(timeout=SOON)

    def send(self, topic, *payloads, retain=False):
        texts = [json.dumps(each) if isinstance(each, dict) else each for each in payloads]
        for receipt in [self.client.publish(topic, text, 1, retain) for text in texts]:
            receipt.wait_for_publish(SOON)

    def receive(self):
        message = self.inbox.get(timeout=SOON)
        return message, json.loads(message.payload)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


@contextlib.contextmanager
def bridge(*arguments):
    """Yield a bridge's process, once it is at work."""
    with started(*arguments) as process:
        logged(process, "subscribed" if arguments[0] == "from-mqtt" else "Watching")
        yield process


def logged(process, word):
    lines = []
    for line in process.stderr:
        if word in line:
            return
        lines.append(line)
    raise AssertionError("".join(lines))


def ended(process):
    """Stop a bridge as a service manager does, and return the rest of its log."""
    process.terminate()
    log = process.stderr.read()
    assert process.wait() == 0, log
    return log


def forecasts(subscriber, count):
    found = []
    while len(found) < count:
        message = subscriber.receive(SOON)
        assert message, f"only {len(found)} of {count} came"
        found += [message] * (message["type"] == "forecast")
    return found
