import copy

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamplg as sp
from streamplg.cplg.model import linear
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
    with pytest.warns(UserWarning, match="cannot rest at 200: with u1 at its upper limit.* 101"):
        controller = sp.PLQG(heater(), setpoint=200.0, limits=(0.0, 100.0))
    _, u = closed_loop(controller, heater().lds, 3000)
    assert u[-1].item() == 100
    controller.setpoint = 50.0
    assert min(controller.step(101.0).item() for _ in range(5)) == 0


@pytest.mark.parametrize("make", [plants.random_plant, plants.integrating_plant])
@pytest.mark.parametrize(("l", "setpoint"), [(2, [1.0, -2.0]), (3, [1.0, -2.0]), (1, [None, 3.0])])
def test_several_channels(make, l, setpoint):
    model = sp.CPLG.from_lds(**make(np.random.default_rng(3), 4, 2, l), y_offset=[5, 6])
    y, _ = closed_loop(sp.PLQG(model, setpoint), model.lds, 8000, load=0.5)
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
        (heater(), {"limits": (0, 1), "safe": 2}, "within the limits"),
        (heater(), {"rate": 0}, "rate"),
        (heater(), {"speed": -1}, "speed"),
        (heater(), {"mode": "off"}, "safe action"),
        (heater(), {"measured": ["wind"]}, "wind"),
        (heater(), {"weights": sp.Weights(1.0, 0.0)}, "positive definite"),
        (sp.PSIM(1, 1), {}, "learned too little"),
        (heater(), {"limits": 100}, "pair"),
        (heater(), {"setpoint": [1, 2]}, "one number"),
        (heater(), {"setpoint": np.inf}, "finite"),
    ],
)
def test_an_impossible_controller_is_explained(model, settings, complaint):
    with pytest.raises(ControlError, match=complaint):
        sp.PLQG(model, **({"setpoint": 1.0} | settings))


def test_a_model_whose_log_could_not_show_an_effect_is_refused():
    model = heater()
    model.unknown_effects = {"u1": "it never changes"}
    with pytest.raises(ControlError, match="u1's effect: it never changes"):
        sp.PLQG(model, 50.0)


@pytest.mark.parametrize("make", [lambda: heater(delay=20), lambda: tank(), lambda: tank(lags=2)])
def test_a_rate_limit_is_kept_without_overshoot(make):
    model = make()
    y, u = closed_loop(sp.PLQG(model, 50.0, (0, 100), rate=0.5), model.lds, 6000)
    assert np.abs(np.diff(u, axis=0)).max() <= 0.5 + 1e-12
    assert y.max() < 50 + 0.05 * (50 - y[0])
    assert y[-1].item() == pytest.approx(50, abs=0.01)


def tank(lags=1):
    system = control.ss(control.tf(0.004, [1, 0]) * control.tf(1, [5, 1]) ** lags).sample(1.0)
    quiet = np.zeros((lags + 1, lags + 1))
    return sp.CPLG.from_state_space(system, quiet, 0.0025, y_offset=40, u_offset=40, P0=quiet)


def test_when_one_action_saturates_the_other_takes_over():
    model = sp.CPLG.from_lds(0.98, [0.02, 0.01], 1.0, 1e-5, 1e-4, P0=1e-4)
    y, u = closed_loop(sp.PLQG(model, 1.45, (0, 1)), model.lds, 2000)
    assert y[-1].item() == pytest.approx(1.45, abs=1e-3)
    assert u.max() == 1 > u[-1].min()


def test_a_measured_disturbance_is_met_before_it_shows():
    model = sp.CPLG.from_lds(0.99, [0.01, 0.01], 1.0, 1e-6, 1e-2, P0=1e-4, actions=["heat", "wind"])
    worst = {}
    for told in (True, False):
        c, x, heat, errors = sp.PLQG(model, 0.0, (-10, 10), measured=["wind"]), 0.0, 0.0, []
        for t in range(1500):
            wind = -3.0 * (t >= 100)
            command = c.step(x, [heat, wind * told])
            assert command[1] == wind * told
            x, heat = 0.99 * x + 0.01 * (heat + wind), command[0]
            errors.append(abs(x))
        worst[told] = max(errors)
        assert errors[-1] < 1e-3
    assert worst[True] < 0.5 * worst[False]


def test_an_actuator_that_rounds_leaves_no_offset():
    c, y, u, seen = sp.PLQG(heater(), 50.3, (0, 100), speed=0.3), 21.0, 0.0, []
    for _ in range(6000):
        command = c.step(y, u)
        y, u = y + (21 + 0.8 * u - y) / 120.5, 5.0 * round(command.item() / 5)
        seen.append(y)
    assert np.mean(seen[3000:]) == pytest.approx(50.3, abs=0.1)


@pytest.mark.parametrize("mode", ["manual", "shadow", "off"])
def test_an_hour_out_of_automatic_ends_without_a_bump(mode):
    c, y, u = sp.PLQG(heater(), 50.0, (0, 100), safe=10.0, mode=mode), 21.0, 10.0
    commands = []
    for t in range(6000):
        if t == 3600:
            c.mode = "automatic"
        command = c.step(y, u).item()
        y += (21 + 0.8 * (u - 4) - y) / 120.5  # with a load that the model does not know
        u = u if c.mode == "shadow" else command
        commands.append(u)
    assert commands[:3600] == [10.0] * 3600
    assert abs(commands[3600] - 10) < 2
    assert np.abs(np.diff(commands)).max() < 4
    assert y == pytest.approx(50, abs=0.01)


def test_a_manual_action_is_approached_at_the_allowed_rate():
    c = sp.PLQG(heater(), 50.0, (0, 100), rate=4)
    c.hold(10.0)
    assert [c.step(21.0).item() for _ in range(4)] == [4, 8, 10, 10]


def test_a_dead_sensor_at_full_power_gives_the_safe_action():
    c = sp.PLQG(heater(), 95.0, (0, 100), safe=0.0, valid=(0, 120), patience=3)
    closed_loop(c, heater().lds, 60)
    assert [c.step(None).item() for _ in range(5)] == [100, 100, 100, 0, 0]
    assert c.fault == "no usable observation has come"
    assert c.step(50.0).item() > 0
    assert (c.step(850.0).item(), c.fault) == (0, "an observation is out of its valid range")


def test_a_value_below_its_range_trips_the_watchdog_and_a_gap_does_not_clear_it():
    c = sp.PLQG(heater(), 95.0, (0, 100), safe=0.0, valid=(0, 120))
    assert closed_loop(c, heater().lds, 60)[1][-1] == 100
    assert [c.step(y).item() for y in (-127.0, None)] == [0, 0]
    assert c.fault == "an observation is out of its valid range"


def test_a_request_beyond_the_limits_is_refused_and_changes_nothing():
    c = sp.PLQG(heater(), 50.0, (0, 100), valid=(0, 60))
    with pytest.raises(ControlError, match="within the limits"):
        c.hold(101.0)
    with pytest.raises(ControlError, match="within the valid range"):
        c.setpoint = 61.0
    assert (c.mode, c.setpoint.item()) == ("automatic", 50)


def test_speed_trades_margins_for_time():
    model = heater(delay=20)
    slow, usual, fast = (sp.PLQG(model, 25.0, (0, 100), speed=speed) for speed in (0.3, 1, 3))
    errors = [
        np.abs(closed_loop(c, model.lds, 3000, -3)[0] - 25).sum() for c in (slow, usual, fast)
    ]
    assert errors == sorted(errors, reverse=True)
    assert slow.margins.sensitivity < usual.margins.sensitivity <= 1.9 < fast.margins.sensitivity


def test_the_margins_are_where_the_loop_turns_unstable():
    def rings(gain, delay):
        c.reset()
        y, _ = closed_loop(c, heater(delay, 0.8 * gain).lds, 12_000)
        return np.ptp(y[-2000:]) > np.ptp(y[2000:4000]) > 0.01 or np.ptp(y[-2000:]) > 1

    c = sp.PLQG(heater(delay=20), 50.0, (-1000, 1000))
    most, late = c.margins.gain[1], c.margins.delay
    assert (rings(0.95 * most, 20), rings(1.05 * most, 20)) == (False, True)
    assert (rings(1, 20 + int(0.9 * late)), rings(1, 21 + int(1.1 * late))) == (False, True)


def test_an_experts_weights_give_python_controls_gain():
    a, b, weights = 0.9, 0.5, sp.Weights(errors=3.0, moves=2.0)
    c = sp.PLQG(sp.CPLG.from_lds(a, b, 1.0, 1e-4, 1e-2, P0=1e-9), 0.0, weights=weights)
    # The state is [Δy; y], the input is Δu, and the cost is on the next y.
    A, B = np.array([[a, 0], [a, 1]]), np.array([[b], [b]])
    K, *_ = control.dlqr(A, B, np.diag([0.0, 3.0]), 2.0)
    c.step(0.0, 0.0)
    c.setpoint = 1.0
    assert c.step(0.0, 0.0).item() == pytest.approx(K[0, 1], rel=1e-5)


def test_it_controls_through_a_linear_psim_and_never_changes_with_it():
    rng = np.random.default_rng(0)
    record = heater(delay=2, noise=0.02).simulate(np.repeat(rng.uniform(0, 100, 400), 20), rng)
    f = sp.PSIM(1, 1, features="linear").filter()
    f.run(record.y, record.u)
    c = sp.PLQG(f.to_model(), 50.0, (0, 100))
    twin = copy.deepcopy(c)
    y, u = closed_loop(c, heater(delay=2).lds, 2000, load=-5)
    assert y[-1].item() == pytest.approx(50, abs=0.01)
    assert y.max() < 51.5
    f.run(-record.y, record.u)
    assert_allclose(closed_loop(twin, heater(delay=2).lds, 2000, load=-5)[1], u)


@pytest.mark.parametrize("phi", [1, 2])
def test_a_linear_psim_is_a_settled_cplg(phi):
    rng = np.random.default_rng(1)
    y, u = plants.simulate(rng, plants.random_plant(rng, 3, 2, 2), 3000)
    f = sp.PSIM(2, 2, features="linear", phi=phi).filter()
    f.run(y + 100, u - 7)
    ours = linear(f.to_model()).filter().run(y + 100, u - 7).mean[200:]
    theirs = f.to_model().filter(learn=False, robust=False).run(y + 100, u - 7)
    assert np.sqrt(np.mean(((ours - theirs.mean[200:]) / theirs.std[200:]) ** 2)) < 0.1


def test_a_loop_that_starts_at_its_setpoint_starts_without_a_kick():
    lds = heater(delay=20).lds
    model = sp.CPLG.from_lds(lds.A, lds.B, lds.H, lds.Q, lds.R, y_offset=21.0)  # a broad prior
    c, rng = sp.PLQG(model, 61.0, (0, 100)), np.random.default_rng(0)
    commands = [c.step(61 + 0.1 * rng.standard_normal(), 50.0).item() for _ in range(20)]
    assert_allclose(commands, 50, atol=10)


@pytest.mark.parametrize(("seed", "p", "l"), [(1, 2, 3), (4, 2, 3), (16, 1, 2)])
def test_spare_actions_are_no_obstacle(seed, p, l):
    model = sp.CPLG.from_lds(**plants.random_plant(np.random.default_rng(seed), 4, p, l))
    y, _ = closed_loop(sp.PLQG(model, 0.1, (-3, 3)), model.lds, 3000)
    assert_allclose(y[-1], 0.1, atol=1e-3)
