"""`serve`."""

import signal
from pathlib import Path
from typing import Annotated, Any

import msgspec
from typer import Option

from streamplg import wire
from streamplg.cli.terminal import start_logging


def _endpoint(help: str) -> Any:
    return Option(metavar="ENDPOINT", help=help)


def serve(
    model: Annotated[Path | None, Option(help="A model file for every stream.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file: models by stream name.")] = None,
    horizon: Annotated[int | None, Option(help="Steps in a forecast.  [default: 10]")] = None,
    state_dir: Annotated[
        Path | None, Option(help="Keeps learned models, setpoints and modes across restarts.")
    ] = None,
    listen: Annotated[str, _endpoint("Where samples come in.")] = wire.DEFAULT_LISTEN,
    publish: Annotated[str, _endpoint("Where results go out.")] = wire.DEFAULT_PUBLISH,
    requests: Annotated[str, _endpoint("Where requests are answered.")] = wire.DEFAULT_REQUESTS,
    metrics: Annotated[
        str, Option(metavar="HOST:PORT", help="Where /metrics and /ready are.")
    ] = wire.DEFAULT_METRICS,
    insecure: Annotated[
        bool, Option("--insecure", help="Allow sockets beyond loopback, open to anyone.")
    ] = False,
) -> None:
    """Run a node. With neither model nor config, each stream learns its own PSIM.

    Once it is ready, it prints its endpoints as one line of JSON.
    """
    from streamplg.service.config import configure
    from streamplg.service.server import Endpoints, Server

    start_logging()
    rules, limits = configure(config, model, horizon)
    endpoints = Endpoints(listen, publish, requests, metrics)
    with Server(rules, limits, endpoints, state_dir=state_dir, insecure=insecure) as server:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: server.stop())
        server.run(lambda: print(msgspec.json.encode(server.endpoints).decode(), flush=True))
