"""Each guide's own commands, run in order, do what it says."""

import contextlib
import json
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from streamplg.cli import main
from streamplg.service.client import request
from tests.processes import ANYWHERE, COMMAND, PATIENCE, fetch

ROOT = Path(__file__).parent.parent
PROGRAMS = {"streamplg": COMMAND, "python": [sys.executable]}
# What moves a command from the default ports to free ones.
PORTS = {
    "streamplg serve": "--listen {any} --publish {any} --requests {any} --metrics 127.0.0.1:0",
    "streamplg dashboard": "--from {publish} --requests {requests} --bind 127.0.0.1:0",
    "streamplg watch": "--from {publish}",
    "streamplg steer": "--to {requests}",
    "streamplg status": "--to {requests}",
    "python examples/heater.py live": "--to {requests} --from {publish}",
    "python examples/freezers.py live": "--to {requests}",
}


class Reader:
    """Types a guide's commands one by one. Each call names how the next one begins."""

    def __init__(self, name, stack, capsys, monkeypatch):
        self.text = (ROOT / "docs" / "guides" / name).read_text("utf-8")
        self.commands = "".join(self.blocks("sh")).splitlines()
        self.endpoints = {"any": ANYWHERE}
        self._stack, self._capsys, self._monkeypatch = stack, capsys, monkeypatch
        for file, text in re.findall(r"Save this as `(.+?)`:\s+```toml\n(.*?)```", self.text, re.S):
            Path(file).write_text(text, "utf-8")

    def blocks(self, language):
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.S | re.M)

    def run(self, start):
        """Return what a command prints."""
        (program, *arguments), output = self._next(start)
        if program == "streamplg":  # in this process, which saves importing it all each time
            self._monkeypatch.setattr(sys, "argv", [program, *arguments])
            with pytest.raises(SystemExit) as end:
                main()
            printed, errors = self._capsys.readouterr()
            assert not end.value.code, errors
        else:
            command = [*PROGRAMS.get(program, [program]), *arguments]
            printed = subprocess.check_output(command, text=True, timeout=PATIENCE)
        if output:
            Path(output).write_text(printed, "utf-8")
        return printed

    def start(self, start):
        """Return the process of a command that keeps running."""
        (program, *arguments), _ = self._next(start)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([*PROGRAMS[program], *arguments], **pipes)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        deadline = threading.Timer(2 * PATIENCE, process.kill)  # or a reader might wait for ever
        deadline.start()
        self._stack.callback(deadline.cancel)
        if start == "streamplg serve":
            self.endpoints |= json.loads(process.stdout.readline() or process.stderr.read())
        return process

    def _next(self, start):
        command, _, output = self.commands.pop(0).partition(" > ")
        assert command.startswith(start)
        ports = next((PORTS[known] for known in PORTS if command.startswith(known)), "")
        return shlex.split(f"{command} {ports.format(**self.endpoints)}"), output


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with contextlib.ExitStack() as stack:
        yield lambda name: Reader(name, stack, capsys, monkeypatch)


def read_until(process, wanted):
    """Return a running command's lines, up to the first that is `wanted`."""
    lines = []
    while not (lines and wanted(lines[-1])):
        lines.append(process.stdout.readline())
        assert lines[-1], (lines[-5:], process.stderr.read())
    return lines


def gain(fitted, action):
    return float(re.search(rf"^{action} .* (\S+) *$", fitted, re.M)[1])


def is_stable(rehearsal):
    return set(re.findall(r"  (yes|no)  ", rehearsal, re.I)) == {"yes"}


def degrees(line):
    return float(line.split()[2])


def power(line):
    return float(line.split()[4])


def test_the_heater_reaches_its_setpoint_and_goes_off_without_its_node(follow):
    guide = follow("heater.md")
    guide.run("streamplg excite")
    guide.run("python examples/heater.py test")
    assert gain(guide.run("streamplg fit"), "Q1") == pytest.approx(0.6, rel=0.02)
    assert is_stable(guide.run("streamplg rehearse"))

    node, heater = guide.start("streamplg serve"), guide.start("python examples/heater.py live")
    shadow = guide.start("streamplg watch")
    assert all(" shadow " in line for line in read_until(shadow, lambda line: " 100 " in line))
    assert power(heater.stdout.readline()) == power(heater.stdout.readline()) == 0

    guide.run("streamplg steer")
    assert "automatic" in guide.run("streamplg status")
    read_until(heater, lambda line: degrees(line) > 49.7)

    node.send_signal(signal.SIGINT)
    assert node.wait(PATIENCE) == 0
    read_until(heater, lambda line: power(line) == 0)
    read_until(heater, lambda line: degrees(line) < 40)
    assert not guide.commands


def test_the_dashboard_lists_the_failed_freezers_first(follow):
    guide = follow("fleet.md")
    guide.run("python examples/freezers.py log")
    guide.run("streamplg fit")
    guide.start("streamplg serve")
    board, events = guide.start("streamplg dashboard"), guide.start("streamplg watch")
    assert "Watching" in events.stderr.readline()
    guide.start("python examples/freezers.py live")

    heard = "".join(read_until(events, lambda line: re.match(r"freezer/0017 .* limit:", line)))
    failed = {"freezer/0017": "drift", "freezer/1234": "stuck", "freezer/2500": "spike"}
    assert set(failed.items()) <= set(re.findall(r"^(\S+) +\d+ event +(\w+):", heard, re.M))
    assert set(re.findall(r"^\S+", heard, re.M)) == set(failed)

    address = board.stdout.readline().split("/")[2]
    while not (fleet := json.loads(fetch(address, "/api/fleet"))["fleet"]):
        time.sleep(0.1)  # it has not heard from the node yet
    assert fleet["total"] == 5000
    assert {stream["name"] for stream in fleet["streams"][:3]} <= {*failed, "freezer/4321"}
    listed = guide.run("streamplg status")
    assert all(name in listed for name in failed)
    # Its alarm takes 50 s, which tests/node/test_time.py checks on a clock of its own.
    assert request("status", "freezer/4321", {}, guide.endpoints["requests"])["missing"] > 20
    assert not guide.commands


def test_the_exported_controller_holds_the_motors_speed(follow, program):
    program("cc")
    guide = follow("firmware.md")
    guide.run("streamplg excite")
    guide.run("python examples/motor.py")
    fitted = guide.run("streamplg fit")
    assert "ticks of 0.001 s" in fitted
    assert gain(fitted, "volts") == pytest.approx(250, rel=0.02)
    assert is_stable(guide.run("streamplg rehearse"))
    guide.run("streamplg export-c")
    guide.run("cc")
    assert "agree with Python" in guide.run("./selftest")
    guide.run("cc")
    assert [guide.run("./loop")] == guide.blocks("text")
    assert not guide.commands
