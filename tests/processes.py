"""The `streamplg` command, run as users run it."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "streamplg"]
ANYWHERE = "tcp://127.0.0.1:*"
PATIENCE = 120  # seconds; a cold start compiles


def run(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


@contextlib.contextmanager
def started(*arguments, log=subprocess.PIPE, **options):
    command = [*COMMAND, *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": log, "text": True} | options
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(*arguments, verb="serve", log=subprocess.PIPE, **environment):
    """Yield a ready node's process, with its endpoints as attributes."""
    ports = ["--listen", ANYWHERE, "--publish", ANYWHERE, "--requests", ANYWHERE]
    with (
        tempfile.TemporaryDirectory() as home,  # a port may be one that an earlier node had
        started(
            *(verb, *ports, "--metrics", "127.0.0.1:0", *arguments),
            env=os.environ | {"XDG_STATE_HOME": home} | environment,
            log=log,
        ) as node,
    ):
        ready = node.stdout.readline()
        assert ready, node.stderr and node.stderr.read()
        vars(node).update(json.loads(ready))
        yield node


@contextlib.contextmanager
def dashboard(node, *arguments):
    """Yield the process of a node's ready dashboard, with its `url`."""
    ends = ["--from", node.publish, "--requests", node.requests]
    with started("dashboard", *ends, "--bind", "127.0.0.1:0", *arguments) as board:
        board.url = board.stdout.readline().strip()
        assert board.url, board.stderr.read()
        yield board


def same_ports(node):
    """Return the options that start another node where this one was."""
    names = ("listen", "publish", "requests", "metrics")
    return [part for name in names for part in (f"--{name}", getattr(node, name))]


def metrics(node):
    families = text_string_to_metric_families(fetch(node.metrics, "/metrics"))
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def fetch(address, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}{path}", timeout=PATIENCE) as response:
        return response.read().decode()
