import control
import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamplg as sp
from streamplg.errors import ControlError
from tests.models import heater
from tests.oracles import plants


def closed_loop(controller, lds, ticks, load=0.0):
    """Run a noise-free plant under the controller, with a load added to its actions."""
    x, u, ys, us = np.zeros(len(lds.A)), lds.u_offset, [], []
    for _ in range(ticks):
        ys.append(lds.y_offset + lds.H @ x)
        us.append(u)
        x = lds.A @ x + lds.B @ (u - lds.u_offset + load)
        u = controller.step(ys[-1], u)
    return np.array(ys), np.array(us)


@pytest.mark.parametrize(("gain", "load"), [(0.8, 0.0), (0.8, -10.0), (0.6, 0.0), (1.0, 5.0)])
def test_a_heater_reaches_its_setpoint_within_its_limits(gain, load):
    controller = sp.PLQG(heater(delay=10), setpoint=50.0, limits=(0.0, 100.0))
    y, u = closed_loop(controller, heater(10, gain).lds, 1500, load)
    assert y[-1].item() == pytest.approx(50.0, abs=0.01)
    assert y.max() < 52
    assert 0 <= u.min() <= u.max() <= 100


def test_long_saturation_winds_nothing_up():
    controller = sp.PLQG(heater(), setpoint=200.0, limits=(0.0, 100.0))
    _, u = closed_loop(controller, heater().lds, 3000)
    assert u[-1].item() == 100
    controller.setpoint = 50.0
    assert controller.step(101.0, 100.0).item() == 0


@pytest.mark.parametrize("make", [plants.random_plant, plants.integrating_plant])
@pytest.mark.parametrize(("l", "setpoint"), [(2, [1.0, -2.0]), (3, [1.0, -2.0]), (1, [None, 3.0])])
def test_several_channels(make, l, setpoint):
    model = sp.CPLG.from_lds(**make(np.random.default_rng(3), 4, 2, l), y_offset=[5, 6])
    y, _ = closed_loop(sp.PLQG(model, setpoint), model.lds, 4000, load=0.5)
    wanted = np.array(setpoint, dtype=float)
    assert_allclose(y[-1][~np.isnan(wanted)], wanted[~np.isnan(wanted)], atol=1e-3)


def test_an_unstable_plant_is_stabilised():
    system = control.ss([[0, 1], [9.8, 0]], [[0], [1]], [[1, 0]], 0).sample(0.01)
    model = sp.CPLG.from_state_space(system, 1e-6 * np.eye(2), 1e-6, P0=np.eye(2))
    y, _ = closed_loop(sp.PLQG(model, 0.1), model.lds, 2000, load=0.2)
    assert y[-1].item() == pytest.approx(0.1, abs=1e-4)


def test_forecasts_follow_the_controllers_own_plan():
    model = heater(delay=3)
    whole, _ = closed_loop(sp.PLQG(model, 50.0, (0, 100)), model.lds, 150)
    controller = sp.PLQG(model, 50.0, (0, 100))
    closed_loop(controller, model.lds, 30)
    assert_allclose(controller.forecast(120).mean, whole[30:], atol=1e-8)


@pytest.mark.parametrize(
    ("model", "settings", "complaint"),
    [
        (sp.CPLG.from_lds(0.9, None, 1, 1, 1), {}, "no actions"),
        (sp.CPLG.from_lds(0.9, 0.0, 1, 1, 1), {}, "no effect"),
        (sp.CPLG.from_lds(0.9, 1.0, [[1], [2]], 1, np.eye(2)), {}, "all the setpoints"),
        (sp.CPLG.from_lds(np.diag([0.5, 1.2]), [1, 0], [1, 1], np.eye(2), 1), {}, "stabilise"),
        (heater(), {"limits": (100, 0)}, "below its upper"),
        (heater(), {"limits": 100}, "pair"),
        (heater(), {"setpoint": [1, 2]}, "one number"),
        (heater(), {"setpoint": np.inf}, "finite"),
    ],
)
def test_an_impossible_controller_is_explained(model, settings, complaint):
    with pytest.raises(ControlError, match=complaint):
        sp.PLQG(model, **({"setpoint": 1.0} | settings))
