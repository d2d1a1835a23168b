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
    listen: Annotated[str, _endpoint("Where samples come in.")] = wire.DEFAULT_LISTEN,
    publish: Annotated[str, _endpoint("Where results go out.")] = wire.DEFAULT_PUBLISH,
    requests: Annotated[str, _endpoint("Where requests are answered.")] = wire.DEFAULT_REQUESTS,
    metrics: Annotated[
        str, Option(metavar="HOST:PORT", help="Where /metrics and /ready are.")
    ] = wire.DEFAULT_METRICS,
) -> None:
    """Run a node. With neither model nor config, each stream learns its own PSIM.

    Once it is ready, it prints its endpoints as one line of JSON.
    """
    from streamplg.service.config import configure
    from streamplg.service.server import Endpoints, Server

    start_logging()
    rules, limits = configure(config, model, horizon)
    with Server(rules, limits, Endpoints(listen, publish, requests, metrics)) as server:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: server.stop())
        server.run(lambda: print(msgspec.json.encode(server.endpoints).decode(), flush=True))
