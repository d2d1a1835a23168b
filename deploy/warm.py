"""Compile what a node needs into numba's cache, by serving a stream of each kind once."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from demo import HEATER

import streamplg as sp

CONFIG = """
streams = [
    { match = "loop", model = "m.json", control = { setpoint = 50, safe = 0 } },
    { match = "model", model = "m.json" },
    { match = "learner" },
]
"""

with tempfile.TemporaryDirectory() as folder:
    HEATER.save(Path(folder, "m.json"))
    Path(folder, "node.toml").write_text(CONFIG)
    command = [sys.executable, "-m", "streamplg", "serve", "--config", f"{folder}/node.toml"]
    command += ["--state-dir", f"{folder}/state", "--metrics", "127.0.0.1:0"]
    command += [f"--{name}=tcp://127.0.0.1:*" for name in ("listen", "publish", "requests")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as node:
        try:
            with sp.Publisher(json.loads(node.stdout.readline())["requests"]) as sensor:
                for stream in ("loop", "model", "learner"):
                    sensor.sample(stream, 21.0, 0.0)
        finally:
            node.terminate()
sys.exit(node.returncode)
