"""The files as users get them."""

import subprocess

import numpy as np
import pytest

import streamplg as sp
from streamplg.errors import DataError, ModelError
from tests.models import heater, plant
from tests.processes import run
from tools.c_footprint import footprint

LOOP = ["--setpoint", 50, "--lower", 0, "--upper", 100, "--safe", 0, "--highest", 150]


@pytest.fixture(scope="module")
def controller():
    return sp.PLQG(heater(delay=2), 50, (0, 100), safe=0, valid=(0, 150))


def self_test(cc, folder):
    cc(*folder.glob("*.c"), "-o", folder / "test")
    return subprocess.run([folder / "test"], capture_output=True, text=True)


def test_the_command_writes_a_controller_that_passes(cc, tmp_path):
    heater().save(tmp_path / "m.json")
    result = run("export-c", "m.json", *LOOP, "--name", "oven", "-o", "c", cwd=tmp_path)
    assert result.stdout.split() == ["c/oven.h", "c/oven.c", "c/oven_selftest.c"]
    assert "float holds while y1 stays within 21 +/- " in result.stderr
    assert "oven_set_setpoint" in (tmp_path / "c/oven.h").read_text()
    assert "agree with Python" in self_test(cc, tmp_path / "c").stdout


def test_limits_without_a_setpoint_are_not_dropped(tmp_path):
    heater().save(tmp_path / "m.json")
    result = run("export-c", "m.json", "--upper", 100, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (1, "error: give a setpoint with --setpoint X\n")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("GATE = 6.0f", "GATE = 60.0f"),
        ("UPPER[C] = {100.0f}", "UPPER[C] = {110.0f}"),
        ("PATIENCE = 10", "PATIENCE = 11"),
        ("HIGHEST[P] = {150.0f}", "HIGHEST[P] = {1500.0f}"),
        ("!seen[i] || ", "!seen || "),
    ],
)
def test_the_self_test_finds_a_fault(cc, tmp_path, controller, right, wrong):
    _, source, _ = sp.export_c(controller).save(tmp_path)
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    result = self_test(cc, tmp_path)
    assert result.returncode == 1
    assert "differs from Python" in result.stdout


def test_names_stay_text(cc, tmp_path):
    observations = ["*/ #error no /*", "a\n#error b\\", "??/", "Tür °C \u202e", "t r c", "温度"]
    model = sp.CPLG.from_lds(**plant(6, 2), observations=observations, actions=["{{ 7*7 }}", "\0"])
    sources = sp.export_c(model)
    sources.save(tmp_path)
    assert all(text.isascii() for text in sources.files.values())
    assert '"{{ 7\\u002a7 }}"' in sources.files["plg.h"]
    assert self_test(cc, tmp_path).returncode == 0


def test_several_exports_link_into_one_program(cc, tmp_path, controller):
    sp.export_c(controller, "oven").save(tmp_path)
    sp.export_c(heater(), "probe", "double").save(tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "oven.h"\n#include "probe.h"\n'
        "int main(void) { return oven_selftest() || probe_selftest() || OVEN_Y_Y1 + PROBE_U_U1; }\n"
    )
    cc("-O2", "-DOVEN_NO_MAIN", "-DPROBE_NO_MAIN", *tmp_path.glob("*.c"), "-o", tmp_path / "both")
    assert subprocess.run([tmp_path / "both"]).returncode == 0


def test_fast_math_is_refused(program, tmp_path):
    _, source, _ = sp.export_c(heater()).save(tmp_path)
    command = [program("gcc"), "-ffast-math", "-fsyntax-only", source]
    assert "fast-math removes" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("name", ["", "2fast", "../up", "a b", "a\n", "é", "math", "x" * 32])
def test_a_bad_name_is_refused(name):
    with pytest.raises(DataError, match="name"):
        sp.export_c(heater(), name)


def test_only_an_earlier_export_is_overwritten(tmp_path):
    sources = sp.export_c(heater(), "main")
    assert sources.save(tmp_path) == sources.save(tmp_path)
    (tmp_path / "main.c").write_text("int main(void) {}")
    with pytest.raises(DataError, match=r"main\.c exists"):
        sources.save(tmp_path)
    assert (tmp_path / "main.c").read_text() == "int main(void) {}"


def test_what_cannot_be_exported():
    with pytest.raises(ModelError, match="learned too little"):
        sp.export_c(sp.PSIM(observations=1, actions=1))
    with pytest.raises(ModelError, match="128 states and observations, not 129"):
        sp.export_c(sp.CPLG.from_lds(np.eye(128), None, np.ones(128), np.eye(128), 1))


@pytest.mark.parametrize("precision", ["float", "double"])
def test_the_self_test_passes_on_a_cortex_m4(program, tmp_path, controller, precision):
    program("arm-none-eabi-gcc"), program("qemu-system-arm")
    _, source, _ = sp.export_c(controller, "plg", precision).save(tmp_path)
    found = footprint(tmp_path, "plg")
    assert found.failing_tick == 0
    assert found.flash < 16_000
    assert found.state + found.stack < 3000
    source.write_text(source.read_text().replace("GATE = 6.0", "GATE = 60.0"))
    assert footprint(tmp_path, "plg").failing_tick > 0
