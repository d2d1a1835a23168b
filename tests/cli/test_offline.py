"""The commands that go from a log to a model, a page or a table, run in this process."""

import io
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamplg as sp
from streamplg.fitting import replay
from tests.models import heater

OPTIONS = "-y T1 -u Q1 --time Clock --time-format ms --missing -200"


@pytest.fixture(autouse=True)
def _files(command):
    """Leave run.csv, a log with a gap and a sentinel, and a model that reads it as `fit` would."""
    plant = heater()
    record = plant.simulate(np.repeat(np.random.default_rng(0).uniform(0, 100, 15), 40), seed=0)
    rows = np.column_stack([5000 + 1000 * np.arange(600), record.y, record.u])
    rows[300, 1] = -200
    np.savetxt("run.csv", np.delete(rows, range(205, 210), 0), "%.3f", ",", header="Clock,T1,Q1")
    plant.signals = log().signals
    plant.save("m.json")


def log():
    return sp.read_log("run.csv", "T1", "Q1", "Clock", time_format="ms", missing=-200)


def table(text):
    return np.genfromtxt(io.StringIO(text), delimiter=",", names=True)


def test_fit_says_how_far_to_trust_the_model(command, tmp_path):
    shown = command(f"fit run.csv {OPTIONS} -o m.json --report page.html")
    for part in ("last quarter", "free-run fit", "one-step errors", "time constant", "dead time"):
        assert part in shown
        assert part in (tmp_path / "page.html").read_text("utf-8")


def test_a_log_that_starts_with_its_step_needs_the_rest_before_it(command):
    record = heater().simulate(np.full(1200, 50.0), seed=0)
    np.savetxt("step.csv", np.hstack([record.y, record.u]), "%.3f", ",", header="T1,Q1")
    line = "fit step.csv -y T1 -u Q1 -o step.json"
    assert "could not show the effect of Q1" in command(line)
    shown = command(f"{line} --rest 0")
    assert "too flat" in shown
    gain = re.search(r"^Q1 +T1 .* (\S+)$", shown, re.MULTILINE)[1]
    assert float(gain) == pytest.approx(0.8, rel=0.1)


def test_evaluate_reads_a_log_as_fit_did(command):
    command(f"fit run.csv {OPTIONS} --order 1 -o m.json")
    shown = command("evaluate run.csv --model m.json")
    assert shown == command(f"evaluate run.csv --model m.json {OPTIONS}")
    assert "600 ticks" in shown
    assert "595 ticks" in command("evaluate run.csv --model m.json --time=")


def test_forecast_writes_the_filters_run(command, monkeypatch):
    monkeypatch.setattr(replay, "_CHUNK", 200)
    found, record = table(command("forecast run.csv --model m.json --horizon 3")), log()
    run = sp.load("m.json").filter().run(record.y, record.u, 3)
    assert_array_equal(found["Clock"], 5000 + 1000 * np.arange(600))
    assert_array_equal(found["T1"], record.y[:, 0])
    assert_array_equal(found["score"], np.where(np.isnan(found["T1"]), np.nan, run.score))
    for h in range(3):
        assert_array_equal(found[f"T1_mean_{h + 1}"], run.mean[:, h, 0])
        assert_array_equal(found[f"T1_std_{h + 1}"], run.std[:, h, 0])


def test_smooth_fills_the_gaps_and_keeps_the_readings(command):
    found, record = table(command("smooth run.csv --model m.json")), log()
    missing, estimate = np.isnan(record.y[:, 0]), sp.load("m.json").smooth(record)
    assert_array_equal(np.flatnonzero(found["T1_filled"]), [*range(205, 210), 300])
    assert_array_equal(found["T1"][~missing], record.y[~missing, 0])
    assert_allclose(found["T1"][missing], found["T1_smooth"][missing], atol=0.3)
    assert_array_equal(found["T1_smooth"], estimate.observation[:, 0])
    command("smooth run.csv --model m.json -o filled.parquet")
    assert "600 ticks" in command("evaluate filled.parquet --model m.json")


def test_fit_trains_a_psim(command):
    shown = command(f"fit run.csv {OPTIONS} --method dagger -o psim.json")
    assert "trained PSIM" in shown
    assert float(re.search(r"Squared error is (\S+)", shown)[1]) < 0.2
    assert sp.load("psim.json").signals.actions == ("Q1",)


def test_an_undeclared_sentinel_gets_one_line(command, tmp_path):
    (tmp_path / "raw.csv").write_text("T1,Q1\n" + "".join(f"{t},1\n-999,1\n" for t in range(30)))
    heater().save("bare.json")
    found = table(command("forecast raw.csv --model bare.json -y T1 -u Q1"))
    assert np.isnan(found["T1"][1::2]).all()
    assert re.fullmatch(r"warning: raw.csv: -999 in column 'T1' .* --missing\n", command.stderr)


def test_commands_import_only_what_they_need():
    script = """if True:
        import sys, streamplg.fitting.excitation
        assert "numba" not in sys.modules
        import streamplg.fitting.replay
        assert "scipy.optimize" not in sys.modules
        import streamplg.reports.rehearsal, streamplg.reports.findings
        assert "bokeh" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("forecast run.csv --model m.json -o run.csv", "overwrite"),
        ("evaluate run.csv --model m.json --report m.json", "overwrite"),
        ("fit run.csv -y T1 -o a.json --report a.json", "overwrite"),
        ("fit run.csv -y T1 -o absent/a.json", "no folder absent"),
        ("fit run.csv -y T1 -o a.json --method dagger --direct", "for a cPLG"),
        ("forecast run.csv --model m.json --horizon 10000", "shorten --horizon"),
        ("forecast run.csv --model m.json --time-format s", "1000 s"),
        ("forecast bare.csv --model m.json", "--time ''"),
        ("forecast bare.csv --model m.json --time=", "list it in --missing"),
        ("fit absent.csv -y T1 -o a.json", "absent.csv"),
        ("fit run.csv -y T9 -o a.json", "T9"),
        ("fit run.csv -o a.json", "-y COLUMN"),
        ("fit run.csv -y T1", "-o"),
        ("fit run.csv -y T1 -o run.csv", "overwrite"),
        ("fit run.csv -y T1 -o link.csv", "overwrite"),
        ("evaluate run.csv --model run.csv", "not a usable model file"),
        ("evaluate run.csv --model m.json -y Q1 -u T1", "in the order"),
        ("frobnicate", "frobnicate"),
        ("smooth run.csv --model psim.json -y T1 -u Q1", "needs a cPLG"),
    ],
)
def test_a_mistake_is_named(command, tmp_path, line, cause):
    sp.PSIM(1, 1).save("psim.json")
    (tmp_path / "link.csv").hardlink_to("run.csv")
    (tmp_path / "bare.csv").write_text("T1,Q1\n1,2\nERR,3\n4,5\n")
    assert cause in command(line, fails=True)
