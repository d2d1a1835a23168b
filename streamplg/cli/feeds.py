"""`publish`, `watch` and `replay`."""

import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Option

import streamplg as sp
from streamplg import wire
from streamplg.cli.files import LogPath
from streamplg.cli.key_options import KeyOptions, takes_keys
from streamplg.cli.log_options import LogOptions, reads_logs
from streamplg.cli.terminal import console, printable
from streamplg.errors import LinkError

if TYPE_CHECKING:
    from streamplg.service.client import Message


class Kind(StrEnum):
    forecast = "forecast"
    command = "command"
    shadow = "shadow"
    event = "event"


Only = Annotated[list[Kind] | None, Option(help="Only this kind of message. Repeatable.")]
OneStream = Annotated[str | None, Argument(help="One stream; all if left out.")]
AsJson = Annotated[bool, Option("--json", help="Print whole messages as JSON lines.")]


@takes_keys
@reads_logs
def publish(
    keys: KeyOptions,
    log: LogOptions,
    path: LogPath,
    stream: Annotated[str, Option(metavar="NAME", help="The stream to feed.")],
    to: Annotated[str, Option(metavar="ENDPOINT", help="The node.")] = wire.DEFAULT_REQUESTS,
    speed: Annotated[
        float, Option(min=0, help="Times real time; 0 is as fast as the node goes.")
    ] = 0,
) -> None:
    """Send a log to a node, one sample for each tick."""
    from streamplg.progress import tracked

    record, errors = log.read(path), console(stderr=True)
    pause = (record.dt or 1.0) / speed if speed else 0.0
    with errors.status(printable(f"Waiting for the node at {to}")):
        publisher = sp.Publisher(to, keys=keys.load())
    with publisher:
        start = time.monotonic()
        for seq in tracked(range(len(record)), "Sending"):
            if pause:
                time.sleep(max(0.0, start + seq * pause - time.monotonic()))
            y, u = record.y[seq].tolist(), record.u[seq].tolist() or None
            t = float(record.times.seconds[seq]) if record.times else record.dt and seq * record.dt
            publisher.sample(stream, y, u, seq=seq, t=t)
    if publisher.refused:
        refused = f"{publisher.refused:,} of {len(record):,} samples"
        raise LinkError(f"the node refused {refused}: {publisher.cause}")
    errors.print(f"Sent {len(record):,} samples.")


@takes_keys
def watch(
    keys: KeyOptions,
    stream: OneStream = None,
    source: Annotated[
        str, Option("--from", metavar="ENDPOINT", help="The node.")
    ] = wire.DEFAULT_PUBLISH,
    only: Only = None,
    json: AsJson = False,
) -> None:
    """Print a node's forecasts, commands and events as they come."""
    with sp.Subscriber(stream, source, only=only, keys=keys.load()) as subscriber:
        print(printable(f"Watching {source}"), file=sys.stderr, flush=True)
        while True:
            message = subscriber.receive(0)
            if message is None:  # flushing only when idle keeps up with a node at full speed
                sys.stdout.flush()
                message = next(iter(subscriber))
            _show(message, json)


def replay(
    recording: Annotated[Path, Argument(help="A file that `serve --record` wrote.")],
    stream: OneStream = None,
    json: AsJson = False,
    model: Annotated[Path | None, Option(help="Try this model in place of the node's.")] = None,
    config: Annotated[Path | None, Option(help="Or this config.")] = None,
) -> None:
    """Run a recorded feed through a node's logic again, and print what `watch` would have."""
    from streamplg.service.client import messages_in
    from streamplg.service.config import configure
    from streamplg.storage.recording import replay

    def show(frame: bytes) -> None:
        for message in messages_in(frame, stream):
            if stream in (None, message["stream"]):
                _show(message, json)

    replay(recording, show, configure(config, model).setup if config or model else None)


def _show(message: "Message", json: bool) -> None:
    sys.stdout.write((msgspec.json.encode(message).decode() if json else _describe(message)) + "\n")


def _describe(message: "Message") -> str:
    if message["type"] == "forecast":
        steps = sorted({0, len(message["mean"]) - 1})
        parts = [f"+{h + 1}: {_spread(message['mean'][h], message['std'][h])}" for h in steps]
        details = "  ".join([*parts, f"score {message['score']:.1f}", message["status"]])
    elif message["type"] in ("command", "shadow"):
        details = ", ".join(f"{u:.6g}" for u in message["u"]) + f"  for {message['ttl']:g} s"
    else:
        details = printable(f"{message['kind']}: {message['message']}")
    return f"{printable(message['stream'])} {message['seq']:>6} {message['type']:<8} {details}"


def _spread(means: list[float], stds: list[float]) -> str:
    return ", ".join(f"{mean:.6g} ± {std:.2g}" for mean, std in zip(means, stds, strict=True))
