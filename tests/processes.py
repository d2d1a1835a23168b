"""The `streamplg` command, run as users run it."""

import contextlib
import json
import subprocess
import sys
import urllib.request

COMMAND = [sys.executable, "-m", "streamplg"]
ANYWHERE = "tcp://127.0.0.1:*"
PATIENCE = 120  # seconds; a cold start compiles


def run(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


@contextlib.contextmanager
def started(*arguments):
    command, pipe = [*COMMAND, *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(*arguments):
    """Yield a ready node's process, with its endpoints as attributes."""
    ports = ["--listen", ANYWHERE, "--publish", ANYWHERE, "--requests", ANYWHERE]
    with started("serve", *ports, "--metrics", "127.0.0.1:0", *arguments) as node:
        ready = node.stdout.readline()
        assert ready, node.stderr.read()
        vars(node).update(json.loads(ready))
        yield node


def fetch(address, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}{path}", timeout=PATIENCE) as response:
        return response.read().decode()
