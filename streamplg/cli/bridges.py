"""`from-json`, `from-mqtt` and `to-mqtt`."""

import hashlib
import os
import signal
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import streamplg as sp
from streamplg import wire
from streamplg.cli.feeds import Only
from streamplg.cli.key_options import KeyOptions, takes_keys
from streamplg.cli.option_groups import takes
from streamplg.cli.terminal import start_logging
from streamplg.errors import DataError, LinkError

if TYPE_CHECKING:
    from streamplg.bridges.broker import Broker
    from streamplg.bridges.payloads import Reader

Node = Annotated[str, Option(metavar="ENDPOINT", help="The node.")]


def _field(*flags: str, help: str) -> Any:
    return Option(*flags, metavar="FIELD", help=help)


@dataclass
class FieldOptions:
    observations: Annotated[
        list[str] | None, _field("-y", help="An observation, such as env.temp. Repeatable.")
    ] = None
    actions: Annotated[list[str] | None, _field("-u", help="An action. Repeatable.")] = None
    time: Annotated[str | None, _field(help="The time, as a number or in ISO 8601.")] = None
    time_format: Annotated[
        str | None, Option(help="A strptime pattern, or the time's unit: s, ms, us or ns.")
    ] = None
    stamp: Annotated[bool, Option("--stamp", help="Use the time of arrival.")] = False
    seq: Annotated[str | None, _field(help="The sensor's count of ticks.")] = None
    boot: Annotated[str | None, _field(help="What changes when the sensor starts anew.")] = None
    stream: Annotated[str | None, Option(metavar="NAME", help="The stream to feed.")] = None
    stream_field: Annotated[str | None, _field(help="The stream's name.")] = None

    def reader(self, stream_field: str | None = None) -> "Reader":
        from streamplg.bridges.payloads import Fields, Reader
        from streamplg.service.client import checked_name

        if self.stream is not None:
            checked_name(self.stream)
            stream_field = None
        return Reader(
            Fields(
                self.observations or (),
                self.actions or (),
                self.time,
                self.time_format,
                self.stamp,
                self.seq,
                self.boot,
                self.stream_field or stream_field,
            )
        )


@dataclass
class BrokerOptions:
    broker: Annotated[str, Option(metavar="URL", help="mqtt://HOST, or mqtts://HOST for TLS.")] = (
        "mqtt://127.0.0.1:1883"
    )
    user: Annotated[str | None, Option(envvar="STREAMPLG_MQTT_USER", help="For the broker.")] = None
    password_file: Annotated[
        Path | None, Option(help="Holds the password; or set STREAMPLG_MQTT_PASSWORD.")
    ] = None
    ca_file: Annotated[Path | None, Option(help="Whom to trust, in place of the system's.")] = None
    cert: Annotated[Path | None, Option(help="A client certificate.")] = None
    cert_key: Annotated[Path | None, Option(help="Its private key.")] = None
    client_id: Annotated[str | None, Option(help="This bridge's name at the broker.")] = None
    protocol: Annotated[Literal["5", "3.1.1"], Option(help="MQTT's version.")] = "5"
    insecure: Annotated[
        bool, Option("--insecure", help="Allow a password without TLS beyond loopback.")
    ] = False

    def settings(self) -> "Broker":
        from streamplg.bridges.broker import Broker

        password = os.environ.get("STREAMPLG_MQTT_PASSWORD") or None
        if self.password_file:
            password = self.password_file.read_text("utf-8-sig", "replace").rstrip("\r\n")
        files = self.ca_file, self.cert, self.cert_key
        return Broker(self.broker, self.user, password, *files, self.protocol == "5", self.insecure)


@takes_keys
@takes(FieldOptions, "fields")
def from_json(keys: KeyOptions, fields: FieldOptions, to: Node = wire.DEFAULT_REQUESTS) -> None:
    """Send JSON lines from stdin to a node: bare numbers, lists or objects, one sample each."""
    from streamplg.bridges.feeder import Feeder
    from streamplg.bridges.lines import forward_lines

    stop, reader = _begin(), fields.reader("stream")
    feeder = Feeder(to, keys.load())
    forward_lines(sys.stdin.fileno(), reader, fields.stream, feeder, stop)
    print(f"Lines: {feeder.tally}.", file=sys.stderr)
    if waiting := feeder.added - feeder.journalled:
        raise LinkError(f"the node at {to} has not confirmed the last {waiting:,} samples")
    if feeder.tally.total() and not feeder.tally["taken"]:
        raise DataError("no line gave a sample that the node could use")


@takes_keys
@takes(FieldOptions, "fields")
@takes(BrokerOptions, "mqtt")
def from_mqtt(
    keys: KeyOptions,
    fields: FieldOptions,
    mqtt: BrokerOptions,
    topics: Annotated[list[str], Argument(help="Topics, which may hold + and #.")],
    to: Node = wire.DEFAULT_REQUESTS,
) -> None:
    """Feed a node from MQTT. Each topic is a stream, and each message a sample."""
    from streamplg.bridges.feeder import Feeder
    from streamplg.bridges.mqtt_in import HURRY, Inbound

    # The same command on the same machine finds its session again. Every broker allows 23 letters.
    purpose = [socket.gethostname(), to, sorted(topics), fields.stream, fields.observations]
    name = mqtt.client_id or "streamplg" + hashlib.sha256(ascii(purpose).encode()).hexdigest()[:14]
    stop, reader = _begin(), fields.reader()
    broker, feeder = mqtt.settings(), Feeder(to, keys.load(), HURRY)
    Inbound(broker, name, topics, reader, fields.stream, feeder).run(stop)
    feeder.tally["unconfirmed"] = feeder.added - feeder.journalled
    print(f"Messages: {feeder.tally}.", file=sys.stderr)


@takes_keys
@takes(BrokerOptions, "mqtt")
def to_mqtt(
    keys: KeyOptions,
    mqtt: BrokerOptions,
    stream: Annotated[str | None, Argument(help="One stream; all if left out.")] = None,
    source: Annotated[
        str, Option("--from", metavar="ENDPOINT", help="The node.")
    ] = wire.DEFAULT_PUBLISH,
    prefix: Annotated[str, Option(help="Topics are PREFIX/KIND/STREAM.")] = "streamplg",
    only: Only = None,
    qos: Annotated[int, Option(min=0, max=1, help="Of forecasts.")] = 0,
) -> None:
    """Publish a node's forecasts, commands and events to MQTT, as JSON."""
    from streamplg.bridges.feeder import FOREVER
    from streamplg.bridges.mqtt_out import Outbound

    start_logging()
    bridge = Outbound(mqtt.settings(), mqtt.client_id, prefix, qos)
    bridge.connect()
    print(f"Waiting for the node at {source!r}", file=sys.stderr)
    with sp.Subscriber(stream, source, FOREVER, only=only, keys=keys.load()) as subscriber:
        print(f"Watching {source!r}", file=sys.stderr)
        bridge.run(subscriber, _begin())
    print(f"Messages: {bridge.tally}.", file=sys.stderr)


def _begin() -> Event:
    """Start logging, and return what SIGTERM and Ctrl-C set."""
    start_logging()
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop
