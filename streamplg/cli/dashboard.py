"""`dashboard`."""

import contextlib
from typing import Annotated

from typer import Option

from streamplg import wire
from streamplg.cli.key_options import KeyOptions, takes_keys


@takes_keys
def dashboard(
    keys: KeyOptions,
    publish: Annotated[
        str, Option("--from", metavar="ENDPOINT", help="The node's --publish endpoint.")
    ] = wire.DEFAULT_PUBLISH,
    requests: Annotated[
        str, Option(metavar="ENDPOINT", help="The node's --requests endpoint.")
    ] = wire.DEFAULT_REQUESTS,
    bind: Annotated[
        str, Option(metavar="HOST:PORT", help="Where the page is. Port 0 takes any that is free.")
    ] = "127.0.0.1:5558",
    keep: Annotated[
        list[str] | None,
        Option(metavar="STREAM", help="Follow it while nobody looks, too. Can be repeated."),
    ] = None,
    host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Another name that browsers reach the page by. Can be repeated."
        ),
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Allow an address beyond loopback, open to anyone.")
    ] = False,
) -> None:
    """Serve a live, read-only web page about a node. Once it is ready, it prints its address."""
    from streamplg.dashboard import Monitor, serve

    monitor = Monitor(publish, requests, keep or (), keys.load())
    with contextlib.suppress(KeyboardInterrupt):
        serve(
            monitor, bind, lambda url: print(url, flush=True), hosts=host or (), insecure=insecure
        )
