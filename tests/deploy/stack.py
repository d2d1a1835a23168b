"""The compose file's own commands and configs, run as processes in a folder, on loopback."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.processes import PATIENCE

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


@contextlib.contextmanager
def background(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def demo_stack(folder, python=sys.executable, scripts=DEPLOY, env=None):
    """Run `prepare`, `node` and `feed`, and yield the node's endpoints."""

    def moved(text):
        text = re.sub("/(var/lib|etc)/streamplg", str(folder), text)
        text = re.sub(r"tcp://0\.0\.0\.0:\d+", "tcp://127.0.0.1:*", text)
        return re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", text).replace(
            "/opt/streamplg", str(scripts)
        )

    def command(service):
        first, *rest = map(moved, SERVICES[service]["command"])
        return [python, *(["-m", first] if first == "streamplg" else []), *rest]

    for name in ("node", "feed"):
        (folder / name).mkdir(exist_ok=True)
    (folder / "node.toml").write_text(moved((DEPLOY / "compose/streamplg/node.toml").read_text()))
    subprocess.run(command("prepare"), check=True, timeout=PATIENCE, env=env)
    with background(command("node"), stdout=subprocess.PIPE, env=env) as node:
        endpoints = json.loads(node.stdout.readline())
        known = {"tcp://node:5557": endpoints["requests"], "tcp://node:5556": endpoints["publish"]}
        feed = [known.get(word, word) for word in command("feed")]
        with background([*feed, "--pause", "0.002"], env=env):
            yield endpoints
