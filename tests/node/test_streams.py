"""A node's streams equal the library's filters."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import streamplg as sp
from streamplg.node import recipe
from tests.models import KINDS, data, heater, model_of
from tests.node.harness import Harness, joined, packed

both_kinds = pytest.mark.parametrize("kind", KINDS)


def library(model, y, u):
    """Return the means, stds and scores of a guarded filter that holds the last action."""
    f, rows = model.filter(robust=True), []
    for y_t, u_t in zip(y, u, strict=True):
        score, forecast = f.step(y_t, u_t), f.forecast(10)
        rows.append((forecast.mean, forecast.std, score))
    return [np.array(column) for column in zip(*rows, strict=True)]


@both_kinds
def test_single_samples_of_interleaved_streams(kind):
    model = model_of(kind)
    node, feeds = (
        Harness(recipe(model=model)),
        {name: data(250, missing=0.01, seed=ord(name)) for name in "ab"},
    )
    feeds["a"][0][100] += 1e4
    expected = {name: library(model, *feed) for name, feed in feeds.items()}
    for t in range(250):
        for name, (y, u) in feeds.items():
            values = [None if np.isnan(value) else value for value in y[t].tolist()]
            out = node.forecast(name, values, u=u[t].item(), seq=t, t=t + 0.5, boot=2**63, more=1)
            assert (out["seq"], out["t"], out["boot"]) == (t, t + 0.5, 2**63)
            for key, column in zip(("mean", "std", "score"), expected[name], strict=True):
                assert_array_equal(out[key], column[t])
    assert out["status"] == "ok"


@both_kinds
def test_a_series(kind):
    model, (y, u) = model_of(kind), data(700, missing=0.005)
    node = Harness(recipe(model=model))
    out = node.send("series/a", ticks=700, y=packed(y), u=packed(u), seq=5)
    assert {topic for topic, _ in out} - {"event/a"} == {"forecasts/a"}
    assert_array_equal(joined(out, "seq"), 5 + np.arange(700))
    for key, column in zip(("mean", "std", "score"), library(model, y, u), strict=True):
        assert_array_equal(joined(out, key), column)


@both_kinds
def test_ticks_of_many_streams_mixed_with_single_samples(kind):
    model, names = model_of(kind), [f"s{k}" for k in range(200)]
    y, u = (values.reshape(12, 200, -1) for values in data(2400))
    node = Harness(recipe(model=model))
    for t in range(11):
        out = node.send("tick/all", streams=names, y=packed(y[t]), u=packed(u[t]), seq=t)
    assert [name for _, batch in out for name in batch.get("streams", [])] == names
    for k in (0, 77, 199):
        mean, std, _ = library(model, y[:, k], u[:, k])
        assert_array_equal(joined(out, "mean")[k], mean[10])
        assert_array_equal(joined(out, "std")[k], std[10])
        single = node.forecast(names[k], y[11, k].tolist(), u=u[11, k].tolist())
        assert_array_equal(single["mean"], mean[11])


@both_kinds
@pytest.mark.parametrize("clock", ["seq", "t"])
def test_a_gap_is_filled_with_missing_ticks(kind, clock):
    model, (y, u) = model_of(kind), data(60, missing=0)
    model.signals = sp.Record(y, u, dt=1.0).signals
    y[40:44] = u[40:44] = np.nan
    node = Harness(recipe(model=model))
    for t in (*range(40), *range(44, 60)):
        stamp = t if clock == "seq" else t + 0.02 * (t % 3)
        out = node.forecast("a", y[t].tolist(), u=u[t].tolist(), **{clock: stamp})
    assert out["seq"] == 59
    assert_array_equal(out["mean"], library(model, y, u)[0][-1])
    assert node.ask("status/a")["missing"] == 4


@both_kinds
@pytest.mark.parametrize("form", ["sample", "series", "tick"])
def test_actions_from_another_publisher_hold_from_their_tick(kind, form):
    model, (y, _) = model_of(kind), data(100, missing=0)
    u, node = np.full(100, np.nan), Harness(recipe(model=model))
    for tick, action in [(70, 3.0), (0, 1.0), (52, -2.0), (20, 4.0)]:
        u[tick] = action
        assert node.send("action/a", u=action, seq=tick) == []
    y[50:55] = np.nan
    for first, end in [(0, 50), (55, 99)]:
        if form == "series":
            node.send("series/a", ticks=end - first, y=packed(y[first:end]), seq=first)
        for t in range(first, end):
            if form == "sample":
                node.send("sample/a", y=y[t].tolist(), seq=t)
            elif form == "tick":
                node.send("tick/all", streams=["a"], y=packed(y[t]), seq=t)
    node.send("action/a", u=[5.0])
    u[99] = 5.0
    assert_array_equal(node.forecast("a", y[99].tolist())["mean"], library(model, y, u)[0][-1])


def test_without_a_model_each_stream_learns_its_own_psim():
    node, (y, u) = Harness(), data(200, missing=0)
    node.send("action/pair", u=u[0].item())
    assert node.forecast("one", 1.0)["status"] == "warming"
    for t in range(200):
        out = node.forecast("pair", y[t].tolist(), u=u[t].item() if t else None)
    assert_array_equal(out["mean"], library(sp.PSIM(2, 1), y, u)[0][-1])


def test_a_learning_stream_takes_up_actions_that_come_late():
    node = Harness()
    node.forecast("a", 1.0, seq=0)
    out = dict(node.send("sample/a", y=1.0, u=5.0, seq=1))
    assert out["event/a"]["kind"] == "restart"
    assert node.node.directory.streams["a"].table.l == 1
    assert node.forecast("a", 1.0)["seq"] == 2


def test_the_first_matching_pattern_chooses_the_model():
    node = Harness(recipe("oven/*", heater(), horizon=3), recipe("oven*", horizon=4))
    assert len(node.forecast("oven/1", 21.0)["mean"]) == 3
    assert len(node.forecast("ovens", 21.0)["mean"]) == 4
    assert node.send("sample/Oven/1", y=21.0) == []
    assert node.refusals == {"unmatched": 1}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"seq": 9, "boot": 1}, {"seq": 3, "boot": 2}),
        ({"seq": 9}, {"seq": 0}),
        ({"seq": 900}, {"seq": 1}),
        ({"seq": 9}, {"seq": 10**12}),
        ({"t": 2.0}, {"t": 1.8e9}),
        ({"t": 1.8e9}, {"t": 2.0}),
    ],
)
def test_a_reboot_or_a_jump_restarts_the_stream_and_it_carries_on(before, after):
    node = Harness(recipe(model=heater()))
    node.forecast("a", 80.0, **before)
    out = dict(node.send("sample/a", y=22.0, **after))
    assert out["event/a"]["kind"] == "restart"
    assert_array_equal(out["forecast/a"]["mean"], library(heater(), [22.0], [None])[0][0])


@pytest.mark.parametrize(("p", "horizon"), [(1, 1), (15, 16), (16, 15), (20, 200)])
def test_forecasts_of_any_size_are_encoded_whole(p, horizon):
    model, y = model_of("cplg", p, 0), np.arange(p) / 7
    out, f = Harness(recipe(model=model, horizon=horizon)).forecast("a", y.tolist()), model.filter()
    f.step(y)
    assert_array_equal(out["mean"], f.forecast(horizon).mean)
    assert_array_equal(out["std"], f.forecast(horizon).std)
