"""From a log to forecasts, through the commands."""

import json
import os
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import streamplg as sp
from tests.models import heater
from tests.processes import run, serving, started

COLUMNS = ["-y", "T1", "-u", "Q1", "--time", "Time"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with a log of a heater, and the model that `fit` makes of it."""
    folder, rng = tmp_path_factory.mktemp("pipeline"), np.random.default_rng(0)
    record = heater().simulate(np.repeat(rng.uniform(0, 100, 30), 40), seed=rng)
    rows = np.column_stack([np.arange(1200) + 0.01 * rng.random(1200), record.y, record.u])
    np.savetxt(folder / "run.csv", rows, "%.3f", ",", header="Time,T1,Q1", comments="")
    fitted = run("fit", "run.csv", *COLUMNS, "-o", "heater.json", cwd=folder)
    assert fitted.returncode == 0, fitted.stderr
    assert "repeating the last" in fitted.stdout
    return folder


def test_evaluate_finds_the_models_columns(folder):
    result = run("evaluate", "run.csv", "--model", "heater.json", cwd=folder)
    assert float(re.search(r"Squared error is (\S+)", result.stdout)[1]) < 0.1


@pytest.mark.parametrize("fitted", [True, False])
def test_watch_shows_the_librarys_forecast_for_every_row(folder, fitted):
    record = sp.read_log(folder / "run.csv", ["T1"], ["Q1"], "Time")
    model = sp.load(folder / "heater.json") if fitted else sp.PSIM(observations=1, actions=1)
    with (
        serving(*(["--model", folder / "heater.json"] * fitted)) as node,
        started("watch", "oven", "--from", node.publish, "--json") as machine,
        started("watch", "--from", node.publish) as person,
    ):
        assert "Watching" in machine.stderr.readline()
        assert "Watching" in person.stderr.readline()
        sent = run("publish", folder / "run.csv", "--stream", "oven", *COLUMNS, "--to", node.listen)
        assert sent.returncode == 0, sent.stderr
        f = model.filter(robust=True)
        for t in range(len(record)):
            f.step(record.y[t], record.u[t])
            shown, expected = json.loads(machine.stdout.readline()), f.forecast(10)
            assert (shown["stream"], shown["seq"]) == ("oven", t)
            assert shown["t"] == record.times.seconds[t] == pytest.approx(t + 0.005, abs=0.006)
            assert_array_equal(shown["mean"], expected.mean)
            assert_array_equal(shown["std"], expected.std)
            assert f"{expected.mean[-1, 0]:.6g} ±" in person.stdout.readline()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --config absent.toml", "absent.toml"),
        ("serve --listen 5555", "cannot bind 5555"),
    ],
)
def test_a_mistake_gets_one_line(folder, arguments, cause):
    result = run(*arguments.split(), cwd=folder)
    assert result.returncode != 0
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert cause in result.stderr


def test_the_demo_runs_and_leaves_nothing_behind(tmp_path):
    # Its output only ends once every process that inherited the pipes has gone.
    result = run("demo", "--seconds", 1, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"to (\S+) °C, for", result.stdout)[1]) == pytest.approx(50, abs=0.5)
    assert "flow, l/s" in result.stdout
    assert list(tmp_path.iterdir()) == []
