"""`serve` and `keys`."""

import contextlib
import functools
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from typer import Argument, Option

from streamplg import wire
from streamplg.cli.option_groups import takes
from streamplg.cli.terminal import console, printable, start_logging
from streamplg.errors import ConfigError

if TYPE_CHECKING:
    from streamplg.service.config import Config
    from streamplg.service.ports import Endpoints


def _endpoint(help: str) -> Any:
    return Option(metavar="ENDPOINT", help=help)


@dataclass
class NodeOptions:
    model: Annotated[Path | None, Option(help="A model file for every stream.")] = None
    config: Annotated[Path | None, Option(help="A TOML file: models by stream name.")] = None
    horizon: Annotated[int | None, Option(help="Steps in a forecast.  [default: 10]")] = None
    state_dir: Annotated[
        Path | None,
        Option(help="Where state is kept.  [default: ~/.local/state/streamplg/port-PORT]"),
    ] = None
    listen: Annotated[str, _endpoint("Where samples come in.")] = wire.DEFAULT_LISTEN
    publish: Annotated[str, _endpoint("Where results go out.")] = wire.DEFAULT_PUBLISH
    requests: Annotated[str, _endpoint("Where requests are answered.")] = wire.DEFAULT_REQUESTS
    metrics: Annotated[str, Option(metavar="HOST:PORT", help="Where /metrics and /ready are.")] = (
        wire.DEFAULT_METRICS
    )
    insecure: Annotated[
        bool, Option("--insecure", help="Allow sockets beyond loopback without keys.")
    ] = False
    insecure_metrics: Annotated[
        bool, Option("--insecure-metrics", help="Allow only the metrics beyond loopback.")
    ] = False

    @property
    def source(self) -> "Callable[[], Config]":
        from streamplg.service.config import configure

        return functools.partial(configure, self.config, self.model, self.horizon)

    @property
    def endpoints(self) -> "Endpoints":
        from streamplg.service.ports import Endpoints

        return Endpoints(self.listen, self.publish, self.requests, self.metrics)


runs_node = takes(NodeOptions, "node")


def run_until_stopped(server: Any) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.stop())
    signal.signal(signal.SIGHUP, lambda *_: server.reload())
    server.run(lambda: print(msgspec.json.encode(server.endpoints).decode(), flush=True))


@runs_node
def serve(
    node: NodeOptions,
    record: Annotated[Path | None, Option(help="A new file, for `replay`.")] = None,
    no_state: Annotated[bool, Option("--no-state", help="Keep nothing on disk.")] = False,
) -> None:
    """Run a node. With neither model nor config, each stream learns its own PSIM.

    Once it is ready, it prints its endpoints as one line of JSON. SIGHUP reloads its config.
    """
    from streamplg.service.server import Server, default_state_dir
    from streamplg.storage.store import Store

    if no_state and node.state_dir:
        raise ConfigError("give either --state-dir or --no-state")
    start_logging()
    spinner = console(stderr=True).status("Starting. The first start compiles, so takes longer.")
    with spinner if sys.stderr.isatty() else contextlib.nullcontext():
        server = Server(
            node.source,
            node.endpoints,
            None
            if no_state
            else lambda bound: Store(node.state_dir or default_state_dir(bound.listen)),
            recording=record,
            insecure=node.insecure,
            insecure_metrics=node.insecure_metrics,
        )
    with server:
        run_until_stopped(server)


def keys(
    names: Annotated[list[str], Argument(metavar="NAME...", help="Such as: node oven operator.")],
    folder: Annotated[Path, Option("--dir", help="Where the files go.")] = Path(),
) -> None:
    """Make a CURVE key pair for each name: NAME.key to hand out, and NAME.key_secret to keep."""
    from streamplg.service.keys import make_keys

    for name in names:
        print(*(printable(str(path)) for path in make_keys(folder, name)))
