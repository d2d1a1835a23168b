"""From a noisy test to a closed loop, with nothing set but the limits."""

from itertools import product

import numpy as np
import pytest

import streamplg as sp
from tests.oracles.loops import CASES, closed_loop, logged_test


@pytest.mark.filterwarnings("ignore::streamplg.control.UnreachableWarning")
@pytest.mark.parametrize("name", CASES)
def test_the_default_is_accurate_calm_and_robust(name):
    case = CASES[name]
    c = sp.PLQG(sp.fit(sp.Record(*logged_test(case), case.dt)), case.rest_y, case.limits)
    size, last = case.step.max(), -case.ticks // 5
    errors, u = closed_loop(case, c)
    assert errors[1].max() < 0.05 * size
    assert np.abs(errors[1:, last:].mean(axis=1)).max() < 0.005 * size
    assert case.limits[0] <= u.min() <= u.max() <= case.limits[1]
    for gain, delay in product((0.7, 1.3), repeat=2):
        c.reset()
        errors, _ = closed_loop(case, c, gain=gain, delay=delay)
        assert np.abs(errors[2, last:]).max() < 0.03 * size
