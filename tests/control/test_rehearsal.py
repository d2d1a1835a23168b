import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamplg as sp
from streamplg.control.rehearsal import _delayed, rehearse
from tests.models import heater
from tests.processes import run


@pytest.mark.parametrize("ticks", [-4, 1, 5])
def test_a_changed_dead_time_shifts_the_response(ticks):
    def response(model):
        return model.filter().forecast(40, u=[1.0]).mean

    assert_allclose(response(_delayed(heater(10), ticks)), response(heater(10 + ticks)))


def test_it_tells_a_robust_tuning_from_a_rash_one():
    usual, rash = (
        rehearse(sp.PLQG(heater(20), 40.0, (-1000, 1000), speed=speed)) for speed in (1, 30)
    )
    assert [(each.gain, each.delay) for each in usual[:2]] == [
        (1, 0),
        (0.7, pytest.approx(-6, abs=1)),
    ]
    assert all(each.stable for each in usual)
    assert usual[0].overshoot < 0.05
    assert np.abs(usual[0].y[usual[0].settling : len(usual[0].y) // 2] - 40).max() <= 0.05 * 19
    assert rash[0].stable
    assert not all(each.stable for each in rash)


def test_the_command_prints_margins_and_keeps_names_as_text(tmp_path):
    lds = heater(10).lds
    sp.CPLG(lds, 1.0, ["<b>T</b>"], ["</script>"]).save(tmp_path / "model.json")
    options = "--model model.json --setpoint 50 --lower 0 --upper 100 --report page.html"
    result = run("rehearse", *options.split(), cwd=tmp_path)
    assert "phase margin" in result.stdout, result.stderr
    assert result.stdout.count("yes") == 5
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;T&lt;/b&gt;" in page
    assert "<b>T</b>" not in page


@pytest.mark.parametrize("limits", [(0, 100), None])
def test_a_setpoint_at_the_operating_point_still_gets_a_real_step(limits):
    model = sp.CPLG.from_lds(0.99, 0.008, 1.0, 1e-5, 1e-3, y_offset=45.0, u_offset=30.0)
    nominal = rehearse(sp.PLQG(model, 45.1, limits))[0]
    assert abs(nominal.y[0].item() - 45.1) > 1
    assert nominal.overshoot < 0.05
    assert nominal.settling > 0


def test_a_slow_loop_is_not_taken_for_an_unstable_one():
    calm = sp.PLQG(heater(20), 40.0, (0, 100), speed=0.1)
    assert all(each.stable for each in rehearse(calm, ticks=1000))
