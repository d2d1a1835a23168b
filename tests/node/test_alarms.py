"""Alarms as a node raises them, for a fixed model and for a stream that learns."""

import functools
import math

import msgspec
import numpy as np
import pytest
from river.drift import PageHinkley

import streamplg as sp
from streamplg.errors import ConfigError
from streamplg.kernels.alarms import errors
from streamplg.kernels.jit import kernel
from streamplg.kernels.memory import pointer
from streamplg.node import alarms, recipe
from tests.models import heater
from tests.node.harness import Harness, packed
from tests.node.watching import Watched
from tests.oracles import feeds

T = np.arange(4000)
QUIET = {"false_every": 1e7}  # so that no test meets a false alarm
both_kinds = pytest.mark.parametrize("learns", [False, True], ids=["cplg", "psim"])


def level(wander=1e-3):
    """Return a model of unit noise around a level that wanders."""
    return sp.CPLG.from_lds(1.0, None, 1.0, wander, 1.0)


def steady():
    """Return a model of unit noise around 20."""
    return sp.CPLG.from_lds(0.5, None, 1.0, 1e-6, 1.0, P0=1e-6, y_offset=20.0)


def watched(learns, model=None, **settings):
    return Watched(None if learns else model or level(), alarms=settings)


def noise(shape=T.shape, seed=0):
    return 20.0 + np.random.default_rng(seed).standard_normal(shape)


@both_kinds
@pytest.mark.parametrize("at", [300, 3000])
def test_one_spike_is_flagged_once_and_is_no_drift(learns, at):
    spans = watched(learns, **QUIET).spans(noise() + 1000 * (at == T))
    assert spans == {"spike": [(at, at + 10)]}


@both_kinds
def test_true_spikes_do_not_deafen_the_alarm(learns):
    ticks = range(2200, 4000, 150)
    spans = watched(learns).spans(noise() + 15 * np.isin(T, ticks))
    assert [raised for raised, _ in spans["spike"]] == list(ticks)


@both_kinds
@pytest.mark.parametrize("sigma", [1.0, 0.1])
def test_a_true_step_is_flagged_and_then_followed(learns, sigma):
    node = watched(learns)
    spans = node.spans(20 + sigma * (noise() - 20) + 10 * (T >= 200))
    every = np.concatenate(list(spans.values()))
    assert 200 <= every.min() <= 215
    assert every.max() < 600
    assert node.harness.forecast("s1", 30.0)["mean"][0][0] == pytest.approx(30, abs=sigma)


@both_kinds
def test_a_slow_ramp_is_not_learned_away(learns):
    spans = watched(learns, steady()).spans(noise() + 0.002 * np.maximum(T - 1500, 0))
    assert 1500 < spans["drift"][0][0] < 2200


def test_the_reference_allows_for_actions():
    plant, u = heater(), np.random.default_rng(0).uniform(0, 50, 160).repeat(25)
    assert watched(True, **QUIET).spans(plant.simulate(u, seed=0).y, u) == {}
    weakened = plant.simulate(u * np.where(T < 3000, 1.0, 0.6), seed=0).y
    assert 3000 <= watched(True, **QUIET).spans(weakened, u)["drift"][0][0] < 3100


def test_an_action_that_first_moves_late_is_no_drift():
    u = np.where(T < 2000, 0.0, T // 40 % 2 * 50.0)
    assert "drift" not in watched(True, **QUIET).spans(heater().simulate(u, seed=0).y, u)


@both_kinds
def test_a_passing_drift_clears_soon_and_a_lasting_one_becomes_normal(learns):
    shift = 3.0 * ((T >= 1500) & (T < 1700)) + 3.0 * (T >= 2200) + 3.0 * (T >= 3800)
    spans = watched(learns, steady(), accept_after=400, kinds=["drift"]).spans(noise() + shift)
    raised, cleared = np.transpose(spans["drift"])
    assert raised == pytest.approx([1510, 2210, 3810], abs=10)
    assert 1700 < cleared[0] < 1850
    assert cleared[1] == pytest.approx(raised[1] + 400, abs=10)


@both_kinds
def test_growing_noise_is_a_drift(learns):
    y = 20 + (noise() - 20) * np.where(T < 2000, 1.0, 2.5)
    assert 2000 < watched(learns, steady()).spans(y)["drift"][0][0] < 2100


@both_kinds
def test_a_flat_line_is_stuck_until_it_moves(learns):
    node = watched(learns, kinds=["stuck"])
    assert node.spans(np.array([4.0, 4.0] + [85.0] * 30)) == {"stuck": [(13, 32)]}
    y = np.where((T >= 1000) & (T < 1500), 20.0, noise())
    y[1200] = np.nan
    assert node.spans(y) == {"stuck": [(1011, 1500)]}
    coarse = np.round(noise())
    coarse[3000:] = 20.0
    assert 3000 < node.spans(coarse)["stuck"][0][0] < 3100


@both_kinds
def test_channels_that_rest_by_nature_do_not_nag(learns):
    node = watched(learns, kinds=["stuck"])
    assert node.spans(np.full(4000, 20.0)) == {}
    assert node.spans(np.round(20 + 3 * np.sin(T / 300) + 0.1 * (noise() - 20))) == {}
    assert node.spans(T // 400 % 2 * 1.0) == {}
    assert len(node.spans((T % 200 < 100) * noise())["stuck"]) == 3  # an idle pump's flow
    assert Watched(held=True).spans(np.array([4.0, 4.0] + [85.0] * 30)) == {}


def test_a_limit_is_raised_before_the_value_crosses_it():
    plant, u = heater(), np.where(T[:1000] < 300, 50.0, 0.0)
    y = plant.simulate(u, seed=0).y[:, 0]
    above = np.flatnonzero(y > 45)
    ((raised, cleared),) = Watched(plant, horizon=30, alarms={"high": 45}).spans(y, u)["limit"]
    assert above[0] - 35 < raised < above[0] - 20
    assert above[-1] < cleared < above[-1] + 20


@both_kinds
def test_a_forecast_that_hovers_at_a_limit_raises_it_once(learns):
    y = noise() + np.where((T >= 1000) & (T < 3000), 0.0, 10.0)
    ((raised, cleared),) = watched(learns, level(0.1), low=20, kinds=["limit"]).spans(y)["limit"]
    assert 1000 <= raised < 1200
    assert 3000 < cleared < 3100


def test_an_event_names_its_channel_and_one_channel_does_not_deafen_another():
    y = noise((4000, 3))
    y[:, 0] = np.random.default_rng(1).standard_t(2, 4000)
    y[3000, 2] = 35.0
    raised, cleared = (e for e in watched(True).events(y) if 3000 <= e["seq"] <= 3010)
    assert raised["message"] == "y3 is far from its forecast; it reads 35."
    assert (raised["active"], cleared["active"], cleared["kind"]) == (True, False, "spike")


@both_kinds
def test_a_spike_is_seen_after_a_gap_but_a_reboot_is_none(learns):
    node = watched(learns, **QUIET)
    node.events(noise(), name="a", seq=0, boot=1)
    node.harness.send("sample/a", y=1000.0, seq=4005, boot=1)
    assert dict(node.harness.wait(0.2))["event/a"]["kind"] == "spike"
    events = node.events(noise(seed=1), name="a", seq=0, boot=2)
    assert [e["kind"] for e in events if e["active"]] == ["restart"]


def test_a_change_only_sensors_change_is_no_spike():
    node = Harness(recipe("*", steady(), held=True))
    outputs = [node.send("sample/a", y=20.0 + 1000 * (t == 50), seq=9 * t) for t in range(51)]
    assert {topic for each in outputs for topic, _ in each} == {"forecast/a"}


def test_an_action_that_shows_at_once_is_no_spike():
    model = sp.CPLG.from_lds(0.5, 1.0, 1.0, 0.01, 0.01, D=5.0)
    u = T // 700 % 2 * 10.0
    assert watched(False, model, **QUIET).spans(model.simulate(u, seed=0).y, u) == {}


def test_a_loop_is_quiet_through_setpoint_changes_and_sees_its_sensor_stick():
    control = {"setpoint": 30.0, "limits": (0.0, 100.0), "safe": 0.0}
    node, rng = Harness(recipe("*", heater(), control=control)), np.random.default_rng(0)
    rise, pole, u, raised = 0.0, math.exp(-1 / 120), 0.0, {}
    for t in range(2100):
        if t in (700, 1400):
            node.ask("setpoint/a", setpoint=t / 25)
        y = 21 + rise + rng.normal(0, 0.1) if t < 2000 else 77.0
        outputs, rise = node.send("sample/a", y=y), pole * rise + (1 - pole) * 0.8 * u
        u = dict(outputs)["command/a"]["u"][0]
        for topic, event in outputs:
            if topic == "event/a":
                raised.setdefault(event["kind"], t)
    assert min(raised.values()) >= 2000
    assert raised["stuck"] == 2011


@both_kinds
def test_every_form_of_message_raises_the_same_alarms(learns):
    y = noise(1000) + 100 * (T[:1000] == 300) + 5 * (T[:1000] > 600)
    y[900:] = 7.0
    node = watched(learns, level(), high=23)
    whole = node.events(y)
    assert {event["kind"] for event in whole} == set(alarms.KINDS)
    single = [node.harness.send("sample/a", y=value) for value in y.tolist()]
    ticks = [node.harness.send("tick/x", streams=["b", "c"], y=packed([20.0, v])) for v in y]
    for outputs, own in ((single, "event/a"), (ticks, "event/c")):
        assert [body for each in outputs for topic, body in each if topic == own] == whole


@both_kinds
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0.0), (1.0, 101_325.0), (1e40, 0.0)])
def test_units_do_not_matter(learns, scale, offset):
    def spans(scale, offset):
        model = sp.CPLG.from_lds(0.5, None, scale, 1e-6, scale**2, P0=1.0, y_offset=offset)
        y = noise() - 20 + 50 * (T == 1500) + 3 * (T > 2500)
        return watched(learns, model).spans(offset + scale * y)

    assert spans(scale, offset) == spans(1.0, 0.0) != {}


@both_kinds
def test_wild_values_leave_the_alarms_working(learns):
    rng, node = np.random.default_rng(0), watched(learns, level(1.0), accept_after=100)
    node.events(noise(), name="a")
    node.events(rng.choice([0.0, 1e100, -1e100, 1e-300, np.nan], 5), name="a")
    node.events(noise(20_000), name="a")
    assert node.harness.ask("status/a")["alarms"] == []
    assert node.events(np.array([1e99]), name="a")[0]["kind"] == "spike"


@both_kinds
@pytest.mark.parametrize("feed", feeds.FEEDS)
def test_false_alarms_are_within_twice_the_budget(learns, feed):
    rng, raised = np.random.default_rng(0), 0
    for p in (1, 1, 2, 3):
        plant, y, u = feeds.healthy(rng, feed, p, 10_000)
        model = None if learns else sp.CPLG.from_lds(**plant)
        node = Watched(model, horizon=1, alarms={"false_every": 500})
        raised += sum(event["active"] for event in node.events(y, u))
    assert 40 <= raised <= 160


@pytest.mark.parametrize("feed", ["gaussian", "t5", "t3"])
def test_a_budget_much_rarer_than_the_samples_seen_is_not_overspent(feed):
    plant, y, u = feeds.healthy(np.random.default_rng(1), feed, 1, 10**6)
    node = Watched(sp.CPLG.from_lds(**plant), horizon=1, alarms={"false_every": 20_000})
    streams = zip(np.split(y, 250), np.split(u, 250), strict=True)
    # 50 are due. Streams this young are cautious, so the floor is a third of that.
    assert 16 < sum(event["active"] for each in streams for event in node.events(*each)) <= 100


@functools.cache
def detector():
    def step(memory, error):
        # With the usual size and the echo pinned, what is left is Page-Hinkley's test.
        own = pointer(memory)
        own[errors.SIZE], own[errors.ECHO], own[errors.WEIGHT] = errors.SIZE_OF_STD, 0.0, 1.0
        errors.take_error(own, error, 0.0, 0.0, False)
        return max(own[errors.RISE], own[errors.FALL])

    return kernel(step)


@pytest.mark.parametrize("threshold", [2.0, 5.0, 12.0])
def test_the_compiled_detector_agrees_with_rivers(threshold):
    values = np.random.default_rng(0).uniform(-0.6, 0.6, 4000) + 0.6 * np.sign(np.sin(T / 60))
    river = PageHinkley(min_instances=1, delta=errors.DELTA, threshold=threshold, alpha=1.0)
    memory, detections = np.zeros(errors.ERRORS_SIZE), 0
    for value in values.tolist():
        river.update(value)
        assert (detector()(memory, value) > threshold) == river.drift_detected
        if river.drift_detected:
            memory[:], detections = 0.0, detections + 1
    assert detections >= 10


def settings(dt=None, **fields):
    own = alarms.Alarms(**fields)
    return alarms.settings(own, 2, 0, dt=dt, learns=False, held=False)


def test_settings_round_trip_and_a_daily_budget_is_one_in_samples():
    own = alarms.Alarms(false_per_day=2.0, low=(0.0, 1.0), high=5.0, kinds=("limit",))
    for codec in (msgspec.json, msgspec.msgpack):
        assert codec.decode(codec.encode(own), type=alarms.Alarms) == own
    assert list(settings(dt=10.0, false_per_day=2)) == list(settings(false_every=4320))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"false_every": 5}, "100 to"),
        ({"false_every": math.nan}, "100 to"),
        ({"false_per_day": 1}, "needs dt"),
        ({"false_per_day": 0, "dt": 1.0}, "above 0"),
        ({"false_per_day": 1, "false_every": 1000}, "not both"),
        ({"low": (1.0, 2.0, 3.0)}, "3 values for 2 channels"),
        ({"low": 5.0, "high": (9.0, 5.0)}, "below"),
        ({"high": math.nan}, "below"),
        ({"accept_after": 0}, "at least"),
        ({"kinds": ("spikes",)}, "'spikes'"),
    ],
)
def test_invalid_settings_are_refused(fields, cause):
    with pytest.raises(ConfigError, match=cause):
        settings(**fields)
