import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import streamplg as sp
from streamplg.reports.findings import Findings
from streamplg.reports.validation import validation_page
from tests.models import heater
from tests.reports.test_page import NAME, Parsed

BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom"
)
# Chooses the second observation, and reports where the step response then ends.
PROBE = """<script>const timer = setInterval(() => {
  const models = [...(Bokeh.documents[0]?.all_models ?? [])]
  if (!Bokeh.documents[0]?.is_idle) return
  models.find(each => each.options?.length).value = "1"
  const curve = models.find(each => Object.keys(each.data ?? {}).join() == "t,y")
  document.title = `gain ${curve.data.y.at(-1).toFixed(1)}`
}, 100)</script>"""


def two_sensors():
    return sp.CPLG.from_lds(
        0.5, 1.0, [[1.0], [3.0]], 0.01, 0.01 * np.eye(2), observations=[NAME, "b"]
    )


def page(model, record):
    return validation_page(Findings(sp.evaluate(model, record)), [record], NAME).html()


def actions(ticks):
    return np.repeat(np.random.default_rng(0).uniform(0, 100, ticks // 50), 50)


def test_a_heater_is_described_in_its_own_units():
    model = heater(delay=45)
    findings = Findings(sp.evaluate(model, model.simulate(actions(2000), seed=0)))
    assert findings.effects(10).rows == [["u1", "y1", "time constant 120 s", "45 s", "0.8"]]
    assert findings.checks([0]).rows[0][:2] == ["y1", "white"]
    assert findings.warnings == []


def test_an_unknown_effect_is_stated_and_has_no_gain():
    model = heater()
    model.unknown_effects = {"u1": "it never changes"}
    html = page(model, model.simulate(200, seed=0))
    assert "could not show the effect of u1: it never changes." in html
    assert "dead time" not in html


def test_a_page_does_not_grow_with_the_log_and_names_stay_text():
    model = two_sensors()
    short, long = (page(model, model.simulate(actions(ticks), seed=0)) for ticks in (5000, 200_000))
    assert len(long) < 1.05 * len(short)
    assert "img" not in Parsed(long).tags


@pytest.mark.parametrize(
    "model",
    [sp.CPLG.from_lds(1.5, 1.0, 1.0, 1.0, 1.0), sp.PSIM(1, 1, features="linear")],
    ids=["unstable", "untrained"],
)
@pytest.mark.parametrize(
    "y", [np.ones(3000), np.r_[np.arange(30.0), np.full(30, np.nan)], np.sin(np.arange(3000))]
)
def test_awkward_models_and_logs_still_get_a_page(model, y):
    assert "Response to a step" in page(model, sp.Record(y, np.ones(len(y))))


def test_the_menu_swaps_the_plots_in_a_browser(tmp_path):
    if not (browser := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    model, path = two_sensors(), tmp_path / "page.html"
    start, _, end = page(model, model.simulate(actions(300), seed=0)).rpartition("</body>")
    path.write_text(start + PROBE + end, "utf-8")
    flags = [*BROWSER_FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run([browser, *flags, path.as_uri()], capture_output=True, timeout=120)
    assert re.search(rb"<title>(.*?)</title>", shown.stdout)[1] == b"gain 6.0"
