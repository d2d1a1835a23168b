"""Each stream's own clock: gaps, jitter, order, repeats, jumps and reboots."""

import copy
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamplg.node import Limits, recipe
from streamplg.records import Signals
from tests.models import KINDS, heater, model_of
from tests.node.harness import Harness, joined, packed

FORMS = ["sample", "series", "tick"]
every_kind = pytest.mark.parametrize("kind", KINDS)
every_form = pytest.mark.parametrize("form", FORMS)


def value(position):
    return float(np.sin(0.3 * position))


def send(node, form, y, **stamp):
    if form == "sample":
        return node.send("sample/a", y=y, **stamp)
    if form == "tick":
        return node.send("tick/all", streams=["a"], y=packed([y]), **stamp)
    times = {"t": packed([stamp["t"]])} if "t" in stamp else {}
    return node.send("series/a", ticks=1, y=packed([y]), **stamp | times)


def feed(node, form, clock, positions, **stamp):
    """Return the seq and the mean of each forecast, and the kinds of the events."""
    out = [x for at in positions for x in send(node, form, value(at), **{clock: at}, **stamp)]
    out += node.wait(1.0)
    events = [fields["kind"] for topic, fields in out if topic == "event/a"]
    if form != "sample":
        return joined(out, "seq").tolist(), joined(out, "mean"), events
    forecasts = [fields for topic, fields in out if topic == "forecast/a"]
    return [each["seq"] for each in forecasts], np.array([x["mean"] for x in forecasts]), events


def node_of(kind, **options):
    """Return a node whose model has no sample time."""
    model = copy.copy(model_of(kind, 1, 0))
    model.signals = Signals.of(1, 0)
    return Harness(recipe(model=model, **options))


@every_kind
@every_form
def test_without_a_sample_time_gaps_are_read_from_regular_times(kind, form):
    node = node_of(kind)
    assert feed(node, form, "t", [0, 1, 2, 7, 8.02])[0] == [0, 1, 2, 7, 8]
    assert node.ask("status/a")["missing"] == 4


@pytest.mark.parametrize("dt", [1.0, None])
def test_jitter_and_a_drifting_clock_make_no_gaps(dt):
    spread = 0.25 if dt else 0.12
    times = 1.003 * np.arange(2000) + np.random.default_rng(0).uniform(-spread, spread, 2000)
    node = node_of("cplg", dt=dt)
    node.send("series/a", ticks=2000, y=packed(np.zeros(2000)), t=packed(times))
    assert node.ask("status/a")["missing"] == 0


def test_a_period_is_learned_from_a_lossy_feed_and_again_when_it_changes():
    ticks = np.flatnonzero(np.random.default_rng(0).random(3000) > 0.3)
    times = np.concatenate([0.1 * ticks, 300 + 2.0 * np.arange(200)])
    out = node_of("cplg").send("series/a", ticks=len(times), y=packed(0 * times), t=packed(times))
    steps = np.diff(joined(out, "seq"))
    assert_array_equal(steps[100 : len(ticks) - 1], np.diff(ticks)[100:])
    assert set(steps[-150:]) == {1}


def test_irregular_times_are_not_taken_for_gaps():
    times = np.cumsum(np.random.default_rng(0).exponential(1.0, 3000))
    node = node_of("cplg")
    node.send("series/a", ticks=3000, y=packed(0 * times), t=packed(times))
    assert node.ask("status/a")["missing"] < 30


@every_kind
@every_form
@pytest.mark.parametrize("clock", ["seq", "t"])
def test_samples_out_of_order_give_the_sorted_result_and_a_repeat_counts_once(kind, form, clock):
    mixed, tidy = node_of(kind, dt=1.0), node_of(kind, dt=1.0)
    seqs, means, events = feed(mixed, form, clock, [1, 2, 4, 3, 5, 4, 8, 8, 7, 6, 9])
    expected = feed(tidy, form, clock, range(1, 10))
    assert (seqs, events, mixed.refusals) == (expected[0], [], {"late": 2})
    assert_array_equal(means, expected[1])


@every_form
def test_the_wait_is_bounded_in_time_and_in_samples(form):
    node = node_of("cplg")
    send(node, form, 0.0, seq=1)
    assert send(node, form, 0.0, seq=3) == node.wait(0.09) == []
    assert len(node.wait(0.02)) == 1
    assert send(node, form, 0.0, seq=2) == []
    assert node.refusals == {"late": 1}
    answered = [len(send(node, form, value(seq), seq=seq)) for seq in range(5, 39)]
    assert answered == [0] * 32 + [33, 1]


def test_series_that_have_swapped_places_are_sorted():
    node, y = node_of("cplg"), np.sin(np.arange(300))
    parts = [
        node.send("series/a", ticks=100, y=packed(y[k : k + 100]), seq=k) for k in (0, 200, 100)
    ]
    expected = model_of("cplg", 1, 0).filter(robust=True).run(y, horizon=10).mean
    assert_array_equal(joined([each for part in parts for each in part], "mean"), expected)


@every_form
def test_a_controlled_stream_never_waits(form):
    node = Harness(recipe(model=heater(), control={"setpoint": 30, "safe": 0}))
    send(node, form, 21.0, seq=1)
    assert dict(send(node, form, 21.0, seq=4))["command/a"]["seq"] == 5


@every_kind
@every_form
@pytest.mark.parametrize(
    ("clock", "positions"),
    [
        ("t", [0, 1, 2, 1.8e9, 1.8e9 + 1]),
        ("t", [1.8e9, 1.8e9 + 1, 1.8e9 + 2, 5, 6]),
        ("t", [0, 1, 2, 0, 1]),
        ("seq", [7, 8, 9, 0, 1]),
        ("seq", [7, 8, 10, 0, 1]),
    ],
)
def test_a_clock_that_is_set_or_a_reboot_restarts_once(kind, form, clock, positions):
    node = node_of(kind)
    seqs, _, events = feed(node, form, clock, positions)
    assert (len(seqs), events, node.refusals) == (5, ["restart"], {})


@pytest.mark.parametrize("clock", ["seq", "t"])
def test_one_very_late_sample_is_late_and_two_in_a_row_are_a_new_count(clock):
    node = node_of("cplg", dt=1.0)
    assert feed(node, "sample", clock, [200, 201, 50, 202])[2] == []
    assert feed(node, "sample", clock, [60, 61, 62])[2] == ["restart"]
    assert (node.refusals, node.ask("status/a")["samples"]) == ({"late": 2}, 5)


def test_with_a_boot_any_amount_may_be_sent_again_and_a_new_boot_is_no_repeat():
    node = node_of("cplg")
    assert feed(node, "sample", "seq", [*range(100), *range(101)], boot=1)[0] == list(range(101))
    assert feed(node, "sample", "seq", [0, 1], boot=2)[::2] == ([0, 1], ["restart"])
    assert feed(node, "sample", "seq", [100], boot=1)[0] == []
    assert feed(node, "sample", "seq", [2], boot=2)[::2] == ([2], [])


def test_times_that_are_coarser_than_the_ticks_lose_nothing():
    node = node_of("cplg", dt=0.25)
    times = np.arange(400) // 4
    node.send("series/a", ticks=400, y=packed(np.sin(np.arange(400))), t=packed(times))
    assert (node.ask("status/a")["next_seq"], node.refusals) == (400, {})


@every_kind
@pytest.mark.parametrize("clock", ["seq", "t", "arrival"])
def test_silence_means_held_where_a_stream_declares_it(kind, clock):
    node, changes = node_of(kind, held=True, dt=1.0), {0: 1.0, 1: 1.2, 30: 0.9, 42: 1.1}
    for tick in range(43):
        if tick in changes:
            out = node.forecast("a", changes[tick], **{clock: tick})
        assert node.wait(1.0) == []
    f = model_of(kind, 1, 0).filter(robust=True)
    f.run(np.repeat(list(changes.values()), [1, 29, 12, 1]))
    assert_array_equal(out["mean"], f.forecast(10).mean)
    assert (out["seq"], node.ask("status/a")["missing"]) == (42, 0)


@every_kind
@every_form
def test_a_sentinel_or_a_value_out_of_range_is_missing(kind, form):
    guarded, told = node_of(kind, valid=(-50, 99), sentinels=[85]), node_of(kind)
    for y, seen in [(4, 4), (85, np.nan), (-127, np.nan), (99, 99), (99.5, np.nan), (4, 4)]:
        out, expected = (send(*each)[0][1] for each in ((guarded, form, y), (told, form, seen)))
        assert out["mean"] == expected["mean"]
    assert guarded.node.directory.counters()["*"].tolist() == [3, 3, 0, 3]


def alarms(outputs):
    return [(x["kind"], x["active"]) for topic, x in outputs if topic.startswith("event/")]


def test_silence_is_raised_once_after_the_streams_own_pace_and_cleared_by_a_value():
    node = Harness(recipe(sentinels=[85]))
    for second in range(0, 300, 10):
        assert alarms(node.send("sample/fast", y=value(second)) + node.wait(10)) == []
        if second % 60 == 0:
            node.send("sample/slow", y=value(second))
    assert alarms(node.wait(39)) == []
    assert [topic for topic, _ in node.wait(2) + node.wait(60)] == ["event/fast"]
    assert node.ask("status/fast")["alarms"] == ["silent"]
    assert alarms(node.send("sample/fast", y=85.0)) == []
    assert alarms(node.send("sample/fast", y=0.0)) == [("silent", False)]


def test_a_stated_silence_counts_from_the_first_sample():
    node = Harness(recipe(silent=2.0))
    node.send("sample/a", y=1.0)
    assert (alarms(node.wait(1.5)), alarms(node.wait(1))) == ([], [("silent", True)])


def test_names_used_once_make_room_and_the_rest_expire_into_the_archive():
    node = Harness(recipe(psim={"features": "linear"}), limits=Limits(streams=50, expire_hours=1))
    node.send("series/old", ticks=50, y=packed(np.sin(np.arange(50))))
    for batch in range(3):
        taken = sum(bool(node.send(f"sample/{batch}-{k}", y=1.0)) for k in range(100))
        node.wait(61)
        assert (taken, list(node.node.directory.streams), node.archives) == (49, ["old"], [])
    node.wait(3600)
    assert [sheet.names for each in node.archives for sheet in each.sheets] == [["old"]]
    assert (list(node.node.directory.pages()), node.node.patrol.expired) == ([], 148)
    assert node.forecast("old", 1.0)["seq"] == 0


@pytest.mark.parametrize("held", [False, True])
def test_a_series_that_is_mostly_gaps_is_cut_off(held):
    node, times = Harness(recipe(model=heater(), held=held)), 999.0 * np.arange(9000)
    node.send("series/a", ticks=9000, y=packed(0 * times + 21), t=packed(times))
    assert node.refusals == {"over_limit": 1}
    assert 4096 <= node.ask("status/a")["samples"] < 5000  # a publisher's part always fits


@pytest.mark.parametrize("stamps", [[{"seq": 0}, {"seq": 5000}, {"seq": 5001}], [{}, {}, {}]])
def test_a_held_stream_that_may_wait_loses_no_sample_after_a_long_hold(stamps):
    node = Harness(recipe(model=heater(), held=True, reorder=0.1))
    for k, stamp in enumerate(stamps):
        assert node.forecast("a", 21.0 + k, **stamp)["y"] == 21.0 + k
        node.wait(5.0)


def test_a_waiting_action_and_a_sample_of_the_boot_before():
    node = Harness(recipe(model=heater()))
    node.forecast("a", 21.0, seq=50, boot=1)
    node.forecast("a", 21.0, seq=0, boot=2)
    node.send("action/a", u=1.0, seq=9)
    assert node.send("sample/a", y=21.0, seq=49, boot=1) == []
    assert node.refusals == {"late": 1}
    calm = Harness(recipe(model=heater()))
    calm.forecast("a", 21.0, seq=0, boot=2)
    assert node.forecast("a", 21.0, seq=1, boot=2) == calm.forecast("a", 21.0, seq=1, boot=2)


def test_a_series_fits_its_stream_as_the_frames_that_waited_have_left_it():
    node = Harness(recipe(psim={"features": "linear"}))
    node.send("sample/a", y=None, seq=0)
    node.send("sample/a", y=[None] * 3, seq=5)
    node.send("sample/a", y=[1.0, 2.0], seq=6)
    node.send("series/a", ticks=1, y=packed([1, 2, 3]), seq=5000)
    assert (node.refusals, node.ask("status/a")["next_seq"]) == ({"wrong_size": 1}, 7)


def test_a_model_that_was_loaded_into_a_stream_does_not_expire():
    node = Harness(recipe(model=heater(), silent=1.0), limits=Limits(expire_hours=1.0))
    node.ask("model/a", file=heater(delay=1).to_json())
    node.send("tick/all", streams=["a", "b"], y=packed([21, 21]))
    assert [(topic, event["kind"]) for topic, event in node.wait(4000)] == [("event/a", "silent")]
    assert node.wait(4000) == []
    assert list(node.node.directory.streams) == ["a"]


def test_a_tick_does_not_wait_for_a_stream_whose_value_was_refused():
    node = Harness(recipe(model=heater()))
    for seq in range(5):
        y = packed([np.inf if seq else 21.0, 21.0])
        assert joined(node.send("tick/all", streams=["a", "b"], y=y, seq=seq), "seq")[-1] == seq


def test_the_labels_of_old_ticks_keep_no_expired_stream_in_memory():
    node, pages = Harness(recipe(model=heater()), limits=Limits(expire_hours=1.0)), []
    for k in range(9):
        node.send(f"tick/{k}", streams=[f"s{k}"], y=packed([21]))
        pages += [weakref.ref(page) for _, page in node.node.directory.pages()]
        node.wait(4000)
    assert sum(page() is not None for page in pages) <= 1


def test_a_16_bit_count_that_wraps_goes_on_under_one_boot():
    node = node_of("cplg")
    seqs, _, events = feed(node, "sample", "seq", [65534, 65535, 0, 1], boot=1)
    assert (seqs, events) == ([65534, 65535, 0, 1], ["restart"])
