import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from streamplg.dashboard.history import TICKS, History, View

NAN = math.nan


def forecast(seq, y, u=None, boot=1, horizon=2):
    """A forecast that is y plus 10 for each step ahead, give or take 1."""
    mean = np.array(y, dtype=float, ndmin=1) + 10 * np.arange(1, horizon + 1)[:, None]
    fields = {"seq": seq, "boot": boot, "y": y, "u": u, "mean": mean, "std": np.ones_like(mean)}
    return {"type": "forecast", **fields}


def event(kind, active, seq):
    return {"type": "event", "kind": kind, "active": active, "seq": seq}


def status(samples=0, **fields):
    usual = {"next_seq": samples, "error_ratio": None, "learners": {}, "alarms": []}
    return {"samples": samples} | usual | fields


def told(*messages):
    history = History()
    for message in messages:
        history.add(message)
    return history


def test_a_forecast_stands_beside_the_tick_that_it_was_for_and_a_gap_stays_open():
    history = told(*(forecast(seq, [seq, -seq]) for seq in (5, 6, 8, 9)))
    columns = history.columns(View("a", channel=1, ahead=2))
    past, fan = columns["past"], columns["fan"]
    assert past["x"] == [-4, -3, -2, -1, 0, 1]
    assert_array_equal(past["y"], [-5, -6, NAN, -8, -9, NAN])
    assert_array_equal(past["mean"], [NAN, NAN, 15, 14, NAN, NAN])
    assert_allclose([past["low"][2], past["high"][2]], [13.04, 16.96])
    assert (fan["x"], fan["mean"]) == ([1, 2], [1, 11])
    assert_array_equal(history.columns(View("a", ahead=2, span=2))["past"]["mean"], [26, NAN, NAN])


def test_a_restart_is_marked_and_a_repeat_is_dropped():
    first = [forecast(seq, seq) for seq in (7, 8, 9)]
    history = told(*first, *first[1:], forecast(0, 50), forecast(100, 60, boot=2))
    columns = history.columns(View("a"))
    assert columns["past"]["y"][:-1] == [7, 8, 9, 50, 60]
    assert columns["past"]["seq"][:-1] == [7, 8, 9, 0, 100]
    assert columns["restarts"]["x"] == [-1.5, -0.5]
    at_rest = told(forecast(0, 1), event("restart", True, 0), forecast(0, 1))
    assert at_rest.columns(View("a"))["restarts"]["x"] == [-0.5]


def test_a_loop_shows_its_setpoint_and_the_last_command_for_each_tick():
    history = History()
    for seq, setpoint in enumerate((40, 50)):
        history.update(status(seq, setpoint=[setpoint]))
        history.add(forecast(seq, 20, u=[1, 2 + seq]))
        history.add({"type": "command", "seq": seq + 1, "u": [1, 3 + seq]})
    history.add({"type": "command", "seq": 2, "u": [0, 0]})  # the watchdog's
    past = history.columns(View("a", action=1))["past"]
    assert_array_equal(past["setpoint"], [40, 50, NAN])
    assert_array_equal(past["u"], [2, 3, NAN])
    assert_array_equal(past["command"], [NAN, 3, 0])


def test_alarms_span_their_ticks_even_if_an_event_was_missed():
    history = told(*(forecast(seq, 0) for seq in range(10)))
    for message in (event("stuck", True, 2), event("stuck", False, 5), event("drift", True, 7)):
        history.add(message)
    history.update(status(10, alarms=["limit"]))
    history.settle_alarms()
    assert history.columns(View("a"))["alarms"] == {
        "left": [-7.5, -2.5, -0.5],
        "right": [-4.5, -0.5, 0.5],
        "kind": ["stuck", "drift", "limit"],
    }


def test_what_is_kept_is_bounded():
    history = History()
    for seq in range(5 * TICKS):
        history.add(forecast(seq, 0))
        history.update(status(seq + 1, error_ratio=0.5))
    columns = history.columns(View("a", span=TICKS))
    assert len(columns["past"]["x"]) == TICKS + 1
    (samples,) = columns["progress"]["samples"]
    assert len(samples) <= 400
    assert (samples[0], samples[-1] > 4.9 * TICKS) == (1, True)
    wide = told(*(forecast(seq, [0] * 64, horizon=1000) for seq in range(20)))
    assert len(wide.columns(View("a"))["past"]["x"]) == 9


def test_a_view_of_what_is_not_there_is_empty():
    columns = told(forecast(0, None)).columns(View("a", channel=3, action=3, ahead=9))
    assert np.isnan([columns["past"][name] for name in ("y", "u", "mean", "setpoint")]).all()
    assert columns["fan"]["x"] == []
