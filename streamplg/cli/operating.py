"""Asking a running node: `status`, `reload`, `forget`, `steer` and `model`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer
from typer import Argument, Option

from streamplg import wire
from streamplg.cli.control_options import Numbers
from streamplg.cli.files import check_outputs
from streamplg.cli.key_options import KeyOptions
from streamplg.cli.option_groups import takes
from streamplg.cli.terminal import console, printable, table
from streamplg.errors import DataError
from streamplg.files import write_whole

_PAGE = 1000  # the most streams in one answer
_PREPARING = 120.0  # seconds for a change, which may have to compile
Name = Annotated[str, Argument(metavar="STREAM")]


@dataclass
class LinkOptions(KeyOptions):
    to: Annotated[str, Option(metavar="ENDPOINT", help="The node.")] = wire.DEFAULT_REQUESTS
    timeout: Annotated[float, Option(min=0, max=1e6, help="Seconds to wait for the node.")] = 5

    def ask(self, kind: str, name: str = "", **fields: object) -> dict[str, Any]:
        from streamplg.service.client import request

        keys, timeout = self.load(), self.timeout
        if kind in ("reload", "rollback") or "file" in fields:
            request("status", "", {}, self.to, timeout, keys=keys)  # is it there at all?
            timeout = max(timeout, _PREPARING)
        answer = request(kind, name, fields, self.to, timeout, keys=keys)
        if warning := answer.pop("warning", None):
            print(printable(f"warning: {warning}"), file=sys.stderr)
        return answer


asks_node = takes(LinkOptions, "node")


def _print(answer: object) -> None:
    print(msgspec.json.encode(answer).decode())


@asks_node
def status(
    node: LinkOptions,
    search: Annotated[str, Argument(help="Only streams whose names hold this.")] = "",
    limit: Annotated[int, Option(min=1, help="The most streams to list.")] = 50,
    json: Annotated[bool, Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """List a node's streams, the most troubled first."""
    streams: list[dict[str, Any]] = []
    while True:
        count = min(limit - len(streams), _PAGE)
        listing = node.ask("streams", search=printable(search), limit=count, offset=len(streams))
        streams += listing["streams"]
        if len(streams) >= limit or len(listing["streams"]) < count:
            break
    if json:
        for stream in streams:
            _print(stream)
        return
    header = ["stream", "state", "samples", "missing", "error ratio", "idle, s"]
    console().print(table(header, map(_row, streams), labels=2))
    print(f"{len(streams):,} of {listing['total']:,} streams; {listing['troubled']:,} have alarms.")


def _row(stream: dict[str, Any]) -> list[object]:
    state = [*stream["alarms"], *["warming"] * stream["warming"]] or ["ok"]
    ratio, idle = (
        "" if stream[key] is None else f"{stream[key]:.2f}" for key in ("error_ratio", "idle")
    )
    state += [stream["mode"]] if "mode" in stream else []
    return [stream["name"], ", ".join(state), stream["samples"], stream["missing"], ratio, idle]


@asks_node
def reload(
    node: LinkOptions,
    check: Annotated[bool, Option("--check", help="Only say whether it would be taken.")] = False,
) -> None:
    """Make a node read its config and models again. An invalid change is refused whole."""
    _print(node.ask("reload", check=check))


@asks_node
def forget(node: LinkOptions, stream: Name) -> None:
    """Make a node drop a stream. What it had learned is archived, for `model rollback`."""
    node.ask("forget", stream)


@asks_node
def steer(
    node: LinkOptions,
    stream: Annotated[str, Argument(help="A controlled stream.")],
    setpoint: Annotated[
        Numbers, Option(metavar="X", help="Once for each observation; nan for a free one.")
    ] = None,
    mode: Literal["off", "manual", "shadow", "automatic"] | None = None,
    action: Annotated[
        Numbers, Option(metavar="X", help="To hold in manual mode. Once for each action.")
    ] = None,
) -> None:
    """Change a loop's setpoint or mode in a running node, and print the loop's status as JSON."""
    kind = "setpoint" if setpoint else "mode" if mode or action else "status"
    _print(node.ask(kind, stream, setpoint=setpoint or None, mode=mode, u=action or None))


model = typer.Typer(name="model", help="Inspect or change a stream's model in a running node.")


@model.command()
@asks_node
def show(node: LinkOptions, stream: Name) -> None:
    """Print a stream's model and how well it forecasts, as JSON."""
    _print(node.ask("status", stream))


@model.command()
@asks_node
def save(node: LinkOptions, stream: Name, file: Annotated[Path, Argument(metavar="FILE")]) -> None:
    """Write a stream's model, with all that it has learned, to a model file."""
    check_outputs([file], [])
    write_whole(file, node.ask("model", stream)["file"])


@model.command()
@asks_node
def load(node: LinkOptions, stream: Name, file: Annotated[Path, Argument(metavar="FILE")]) -> None:
    """Restart a stream with a model file. Its old state is archived."""
    text = file.read_bytes()
    if len(text) > wire.MAX_FRAME - 1024:
        raise DataError(f"{file} is too large to send; name it in the node's config, and reload")
    _print(node.ask("model", stream, file=text))


@model.command()
@asks_node
def rollback(node: LinkOptions, stream: Name) -> None:
    """Restart a stream with the model that it had before, and all that it had learned."""
    _print(node.ask("rollback", stream))
