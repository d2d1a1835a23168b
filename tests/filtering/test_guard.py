import numpy as np
import pytest

import streamplg as sp


def forecasts(y):
    walk = sp.CPLG.from_lds(1.0, None, 1.0, 0.01, 1e-6, x0=y[0], P0=0.01)
    return walk.filter(robust=True).run(y).mean[:, 0, 0]


def test_jumps_are_believed_at_once_after_two_proved_true_but_a_larger_spike_is_not():
    y = np.repeat([20.0, 30.0, 20.0, 30.0], 100)
    y[350] = 1000.0
    mean = forecasts(y)
    assert mean[[100, 101, 200, 201, 300, 350]] == pytest.approx([20, 30, 30, 20, 30, 30], abs=0.01)


def test_the_gate_narrows_again():
    y = np.repeat([20.0, 30.0, 20.0], [100, 100, 5000])
    y[-1] = 30.0
    assert forecasts(y)[-1] == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize(("deviations", "believed"), [(5.9, True), (6.1, False)])
def test_the_gate_is_six_standard_deviations(deviations, believed):
    y = np.r_[np.zeros(50), 0.1 * deviations]
    assert forecasts(y)[-1] == pytest.approx(y[-1] * believed, abs=0.01)


def test_the_gate_widens_while_errors_run_large():
    y = np.r_[np.tile([0.4, 0.0], 100), 1.5]  # errors of 4 standard deviations, and then of 15
    assert forecasts(y)[-1] == pytest.approx(1.5, abs=0.01)
