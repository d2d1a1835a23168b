"""A bad message is counted, and touches nothing else."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamplg.node import Limits, recipe
from tests.models import KINDS, heater, model_of
from tests.node.harness import Harness, frame, joined, packed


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
