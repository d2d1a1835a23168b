"""Everything that starts Ray runs in a network of its own, which has only loopback."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tools.isolation import isolated

ROOT = Path(__file__).parents[2]


@pytest.fixture
def inside(program):
    def run(*arguments):
        return subprocess.run(isolated(*arguments), capture_output=True, text=True, cwd=ROOT)

    for name in ("unshare", "ip"):
        program(name)
    if (tried := run("-c", "")).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no namespace: {tried.stderr}")
    return run


def test_a_cluster_on_one_machine(inside, tmp_path):
    result = inside("-m", "pytest", "-xq", "tests/cluster/local.py", "--basetemp", tmp_path / "t")
    assert result.returncode == 0, result.stdout[-6000:]


def test_no_failure_loses_or_doubles_a_sample(inside):
    result = inside("-m", "tools.cluster_failures", "1")
    assert result.returncode == 0, result.stderr[-6000:]
    assert json.loads(result.stdout.splitlines()[-1])["summary"] == {"forecasts": 0, "states": 0}
    assert "this shard has been replaced" in result.stderr
