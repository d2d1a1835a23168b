"""`cluster`."""

import contextlib
import os
from typing import Annotated

from typer import Option

from streamplg.cli.serving import NodeOptions, run_until_stopped, runs_node
from streamplg.cli.terminal import start_logging
from streamplg.errors import ConfigError


@runs_node
def cluster(
    node: NodeOptions,
    shards: Annotated[
        int | None,
        Option(
            min=1, max=1024, help="One core each.  [default: as many as run, or half the cores]"
        ),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Ray cluster to run on, such as `auto`.")
    ] = None,
    name: Annotated[str, Option(help="Tells apart the clusters on one Ray.")] = "streamplg",
    join: Annotated[bool, Option("--join", help="Be a further gateway to its shards.")] = False,
    stop: Annotated[bool, Option("--stop", help="Stop its shards, and exit.")] = False,
) -> None:
    """Run a node's streams on several cores or machines, on Ray. This process is their gateway.

    Without --ray, it starts a Ray of its own, which ends with it.
    """
    from streamplg.cluster.local import on_ray
    from streamplg.node.changes import tried
    from streamplg.service.server import default_state_dir

    if (join or stop) and not ray:
        raise ConfigError("--join and --stop need --ray")
    if ray and not (node.state_dir or join or stop):
        raise ConfigError("--ray needs a --state-dir that all of Ray's machines share")
    start_logging()
    setup = node.source().setup
    for recipe in [] if ray else setup.recipes:
        tried(recipe)  # so that the shards find their kernels compiled
    count = shards or max(2, (os.cpu_count() or 1) // 2)
    with on_ray(ray, name, count), contextlib.ExitStack() as stack:
        from streamplg.cluster import shards as actors
        from streamplg.cluster.gateway import Gateway

        if stop:
            print(f"Stopped {actors.stop()} shards.")
            return
        flags = {"insecure": node.insecure, "insecure_metrics": node.insecure_metrics}
        gateway = stack.enter_context(Gateway(node.source, node.endpoints, **flags))
        if not ray:
            stack.callback(actors.stop)
        folder = (node.state_dir or default_state_dir(gateway.endpoints.listen)).absolute()
        found = actors.find_or_start(folder, setup, shards if ray else count, join=join)
        gateway.attach(stack.enter_context(contextlib.closing(found)), leading=not join)
        run_until_stopped(gateway)
