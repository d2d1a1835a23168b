"""A bad message is counted, and touches nothing else."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from streamplg import wire
from streamplg.node import Limits, recipe
from streamplg.node.requests import answer
from streamplg.node.rules import Rule
from tests.models import KINDS, heater, model_of
from tests.node.harness import Harness, frame, joined, packed
from tools.junk import Trial


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"", "malformed"),
        (b"sample/a", "malformed"),
        (b"sample/\xff\0\x81\xa1y\x01", "bad_name"),
        (b"sample/a\0\x82\xa1y\x01\xa1z" + b"\x91" * 100_000, "malformed"),
        (frame("weather/a", y=1), "malformed"),
        (frame("sample/a"), "malformed"),
        (frame("sample/a", y="warm"), "malformed"),
        (frame("sample/a", y=[1, 2], seq=2**60), "malformed"),
        (frame("series/a", ticks=3, y=packed([1, 2])), "malformed"),
        (frame("tick/all", streams=["a", "a"], y=packed([1, 2, 3, 4])), "malformed"),
        (frame("tick/all", streams=[], y=b""), "malformed"),
        (frame("sample/", y=[1, 2]), "bad_name"),
        (frame("sample/\x1b[2J", y=[1, 2]), "bad_name"),
        (frame("sample/" + "n" * 256, y=[1, 2]), "bad_name"),
        (frame("sample/a", y=1), "wrong_size"),
        (frame("sample/a", y=[]), "wrong_size"),
        (frame("sample/a", y=[1, 2], u=[1, 2]), "wrong_size"),
        (frame("action/a", u=[1, 2]), "wrong_size"),
        (frame("series/a", ticks=1, y=packed([1, 2, 3])), "wrong_size"),
        (frame("sample/a", y=[1, np.inf]), "not_finite"),
        (frame("sample/a", y=[1, 2], u=1e300), "not_finite"),
        (frame("action/a", u=-np.inf), "not_finite"),
        (frame("sample/a", y=[1, 2], seq=5), "late"),
        (frame("sample/a", y=[1, 2], seq=4), "late"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_message(kind, bad, reason):
    troubled, calm = (Harness(recipe(model=model_of(kind))) for _ in range(2))
    for node in (troubled, calm):
        node.forecast("a", [0.5, 0.1], u=1.0, seq=5)
    assert troubled.handle(bad) == []
    assert troubled.refusals == {reason: 1}
    assert troubled.forecast("a", [0.6, 0.2]) == calm.forecast("a", [0.6, 0.2])


def test_one_streams_trouble_leaves_the_rest_of_a_tick():
    node = Harness(recipe("pair", model_of("cplg")), recipe("*", heater()))
    for count in (1, 2):
        out = node.send("tick/all", streams=["a", "b", "pair", "c"], y=packed([21, np.inf, 1, 23]))
        assert out[0][1]["streams"] == ["a", "c"]
        assert joined(out, "mean")[:, 0, 0] == pytest.approx([21, 23], abs=0.1)
        assert node.refusals == {"not_finite": count, "wrong_size": count}


@pytest.mark.parametrize("limits", [Limits(streams=3), Limits(memory_mb=1)])
def test_streams_and_memory_are_capped(limits):
    node = Harness(recipe(model=heater()), limits=limits)
    taken = sum(bool(node.send(f"sample/{k}", y=21.0)) for k in range(2000))
    assert 3 <= taken < 2000
    assert node.refusals == {"over_limit": 2000 - taken}
    assert node.forecast("0", 21.0)["seq"] == 1


def test_streams_that_take_up_actions_leave_no_pages_behind():
    node, names = Harness(recipe(psim={"features": "linear"})), [str(k) for k in range(2000)]
    node.send("tick/all", streams=names, y=packed(np.zeros(2000)))
    node.send("tick/all", streams=names, y=packed(np.zeros(2000)), u=packed(np.zeros(2000)))
    assert all(page.streams for _, page in node.node.directory.pages())


@pytest.mark.parametrize(
    ("options", "limits", "reason"),
    [
        ({"valid": ([0, 0], [9, 9])}, Limits(), "wrong_size"),
        ({"alarms": {"high": [9, 9]}}, Limits(), "wrong_size"),
        ({}, Limits(streams=1), "over_limit"),
    ],
)
def test_no_model_is_built_for_a_stream_that_is_refused(monkeypatch, options, limits, reason):
    node = Harness(recipe(**options), limits=limits)
    node.forecast("a", [1.0, 2.0])
    monkeypatch.delattr(Rule, "model_for")
    assert node.send("sample/b", y=[1.0] * 3) == []
    assert node.refusals == {reason: 1}


def test_a_stream_that_is_too_large_takes_no_memory_from_the_others(monkeypatch):
    node = Harness(recipe(), limits=Limits(memory_mb=4))
    node.forecast("a", 1.0, u=0.0)
    node.send("sample/large", y=[1.0] * 60)
    monkeypatch.delattr(Rule, "model_for")
    node.send("sample/large", y=[1.0] * 60)
    node.send("action/a", u=1.0, seq=5)
    node.forecast("b", 1.0)
    assert node.refusals == {"over_limit": 2}


def test_a_node_drops_the_tables_that_a_stream_has_left():
    node = Harness(recipe(psim={"features": "linear"}), limits=Limits(memory_mb=1))
    for p in range(1, 40):
        node.send("sample/restless", y=[None] * p)
    assert node.node.directory.bytes > 2**19
    node.wait(1.0)
    assert node.node.directory.bytes < 2**19


def test_a_list_that_is_too_long_is_refused_unread():
    node, many = Harness(recipe(model=heater())), wire.MAX_FRAME // 4
    frames = frame("sample/a", y=[0] * many), frame("action/a", u=[0] * many)
    frames += (frame("tick/all", streams=["ab"] * many, y=b""),)
    frames += (frame("parcel/p", number=1, after=0, settled=0, frames=[b""] * (2**16 + 1)),)
    tracemalloc.start()
    answers = [answer(node.node, each) for each in frames]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * wire.MAX_FRAME
    assert all("error" in each for each in answers)
    assert node.node.refusals.total == len(frames)


numbers = st.none() | st.floats() | st.integers(-(2**63), 2**64 - 1) | st.integers(0, 9)
values = numbers | st.lists(numbers, max_size=3) | st.lists(st.floats(), max_size=4).map(packed)
keys = st.sampled_from(["u", "seq", "t", "boot"])
messages = st.builds(
    lambda topic, y, ticks, streams, rest: frame(topic, y=y, ticks=ticks, streams=streams, **rest),
    st.sampled_from(
        [f"{kind}/{name}" for kind in ("sample", "action", "series", "tick") for name in "ab"]
    ),
    values,
    st.integers(0, 2),
    st.lists(st.sampled_from("ab"), max_size=2),
    st.dictionaries(keys, values, max_size=2),
)


@settings(max_examples=150)
@given(st.lists(messages, max_size=25))
def test_no_sequence_of_messages_stops_the_node_or_touches_another_stream(frames):
    troubled, calm = (Harness(recipe("a", heater()), recipe()) for _ in range(2))
    for each in frames:
        for topic, fields in troubled.handle(each):
            assert not topic.startswith("forecast/") or np.isfinite(fields["mean"]).all()
        assert troubled.forecast("good", 1.0) == calm.forecast("good", 1.0)


@pytest.mark.filterwarnings("ignore:by the model", "ignore::RuntimeWarning")
@settings(max_examples=5, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.lists(st.binary(max_size=40), min_size=50, max_size=50))
def test_junk_of_every_kind_touches_no_good_stream_and_replays_the_same(seed, spellings):
    trial = Trial(seed)
    for _ in range(300):
        trial.take()
    trial.remember()
    for data in spellings * 6:
        trial.take(data)
    trial.check_replay()
    assert len(trial.node.refusals.counts) >= 5
