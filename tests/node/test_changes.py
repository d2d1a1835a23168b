"""Another setup or another model, while the node runs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import streamplg as sp
from streamplg.errors import ConfigError
from streamplg.loading import from_json
from streamplg.node import Limits, Setup, recipe
from streamplg.node.archive import model_in
from tests.models import heater, model_of
from tests.node.harness import Harness, packed

WAVE = np.sin(0.3 * np.arange(300))
LOOP = {"setpoint": 30.0, "limits": (0.0, 100.0), "safe": 0.0}


def fed(*rules, names="ab"):
    node = Harness(*rules)
    for name in names:
        node.send(f"series/{name}", ticks=300, y=packed(WAVE))
    return node


@pytest.mark.parametrize("model", [heater(), None])
def test_a_stream_keeps_its_state_while_its_model_stays(model):
    changed, calm = fed(recipe(model=model)), fed(recipe(model=model))
    horizon = 10 if model is None else 25
    changed.set_up(recipe("x*"), recipe("?", model, horizon=horizon, sentinels=[85]))
    assert changed.wait(0) == changed.archives == []
    out, expected = changed.forecast("a", WAVE[0]), calm.forecast("a", WAVE[0])
    assert (out["seq"], len(out["std"])) == (300, horizon)
    assert (out["mean"][:10], out["std"][:10]) == (expected["mean"], expected["std"])


def test_a_changed_model_restarts_its_streams_alone_and_archives_them():
    node, calm = fed(recipe()), fed(recipe())
    learned = node.ask("model/a")["file"]
    node.set_up(recipe("a", heater()), recipe())
    events = [(topic, fields["kind"]) for topic, fields in node.wait(0)]
    assert events == [("event/a", "restart")]
    f = heater().filter(robust=True)
    f.step(22.0)
    assert_array_equal(node.forecast("a", 22.0, seq=300)["mean"], f.forecast(10).mean)
    assert node.forecast("b", 0.5) == calm.forecast("b", 0.5)
    [archive] = node.archives
    [sheet] = archive.sheets
    assert model_in(sheet, archive.recipes[sheet.rule], "a").to_json() == learned


def test_a_stream_that_no_rule_matches_any_more_is_archived():
    node = fed(recipe())
    node.set_up(recipe("a"))
    assert list(node.node.directory.streams) == ["a"]
    assert node.archives[0].sheets[0].names == ["b"]


@pytest.mark.parametrize(
    ("second", "limits", "complaint"),
    [
        (recipe("b", horizon=0), None, "horizon"),
        (recipe("b", model_of("cplg", 2, 1)), None, "does not fit 'b'"),
        (recipe("b", valid=([0, 0], [1, 1])), None, "does not fit 'b'"),
        (recipe("*"), Limits(memory_mb=1), "memory_mb"),
    ],
)
def test_an_invalid_change_is_refused_whole(second, limits, complaint):
    node, calm = (fed(recipe(psim={"features": "linear"}), names="abcdefghijklmno") for _ in "12")
    with pytest.raises(ConfigError, match=complaint):
        node.set_up(recipe("a", heater()), second, limits=limits)
    assert node.wait(0) == node.archives == []
    assert node.forecast("a", 0.5) == calm.forecast("a", 0.5)


def test_one_streams_model_can_be_saved_and_loaded_into_another():
    node, f = fed(recipe()), sp.PSIM().filter()
    f.run(WAVE)
    file = node.ask("model/a")["file"]
    assert file == f.to_model().to_json()
    for name in ("b", "new"):
        assert node.ask(f"model/{name}", file=file)["own_model"]
        f = from_json(file).filter()
        f.step(0.5)
        assert_array_equal(node.forecast(name, 0.5)["mean"], f.forecast(10).mean)
    assert "not a usable model" in node.ask("model/a", file=b"{")["error"]
    assert "does not fit" in node.ask("model/a", file=model_of("cplg").to_json())["error"]
    assert node.ask("status/a")["samples"] == 300


def test_a_loaded_model_outlasts_a_reload_unless_the_configs_model_is_edited():
    node = fed(recipe(model=heater()))
    node.ask("model/a", file=heater(delay=2).to_json())
    node.set_up(recipe(model=heater(), horizon=3))
    assert node.ask("model/a")["file"] == heater(delay=2).to_json()
    assert len(node.forecast("a", 21.0)["mean"]) == 3
    node.set_up(recipe(model=heater(delay=1)))
    assert node.ask("model/a")["file"] == heater(delay=1).to_json()


@pytest.mark.filterwarnings("ignore:by the model")
def test_an_edit_counts_but_never_closes_a_loop_that_was_left_open():
    def after(model, **control):
        node.set_up(recipe("*", model, control=LOOP | control))
        return [(s["setpoint"], s["mode"]) for s in map(node.ask, ("status/a", "status/b"))]

    node = Harness(recipe("*", heater(), control=LOOP | {"mode": "shadow"}))
    node.send("tick/all", streams=["a", "b"], y=packed([21, 21]))
    node.ask("mode/a", setpoint=60, u=12)
    assert after(heater()) == [([60], "manual"), ([30], "automatic")]
    assert after(heater(delay=1), setpoint=40) == [([40], "manual"), ([40], "automatic")]
    assert dict(node.send("sample/a", y=21.0))["command/a"]["u"] == [12.0]
    assert after(heater(), setpoint=40, limits=(0, 5))[0] == ([40], "off")


def test_a_new_setpoint_in_the_config_is_the_same_as_one_by_request():
    edited, asked = (Harness(recipe("*", heater(), control=LOOP)) for _ in range(2))
    for t in range(20):
        if t == 10:
            edited.set_up(recipe("*", heater(), control=LOOP | {"setpoint": 35}))
            asked.ask("setpoint/a", setpoint=35)
        assert edited.send("sample/a", y=21.0 + t / 9) == asked.send("sample/a", y=21.0 + t / 9)


def test_the_listing_puts_trouble_first_and_can_be_searched_and_paged():
    node, rng = (
        Harness(recipe("dead", heater(), silent=1.0), recipe(model=heater())),
        np.random.default_rng(0),
    )
    for name, y in {
        "fine": 21 + 0.1 * rng.standard_normal(99),
        "Poor": 21 + np.arange(99) / 20,
        "dead": [21] * 3,
    }.items():
        node.send(f"series/{name}", ticks=len(y), y=packed(y))
    node.wait(2)

    def names(**fields):
        return [stream["name"] for stream in node.ask("streams/", **fields)["streams"]]

    assert names()[2:] == ["fine"]
    assert names(offset=1, limit=1) == names()[1:2]
    assert names(search="poo") == ["Poor"]
    assert node.ask("streams/", search="dead", limit=0) == {
        "total": 1,
        "troubled": 1,
        "streams": [],
    }


def test_the_pages_of_a_listing_hold_each_stream_once():
    node, names = Harness(recipe(model=heater())), [str(k) for k in range(3000)]
    for seq in range(4):
        y = packed(21 + np.arange(3000) % 3 * seq**2)
        node.send("tick/all", streams=names, y=y, seq=seq)
    pages = (node.ask("streams/", offset=k, limit=300)["streams"] for k in range(0, 3000, 300))
    assert sorted(stream["name"] for page in pages for stream in page) == sorted(names)


def test_a_loop_that_is_given_the_same_model_again_is_still_the_one_that_is_steered():
    node = Harness(recipe("*", heater(), control=LOOP))
    node.send("tick/all", streams=["a", "b", "c"], y=packed([21, 21, 21]))
    node.ask("model/a", file=heater(delay=1).to_json())
    node.ask("mode/b", u=12)
    assert node.ask("model/b", file=heater().to_json())["mode"] == "manual"
    node.send("sample/d", y=21.0)
    assert dict(node.send("sample/b", y=21.0))["command/b"]["u"] == [12.0]


def test_a_model_with_the_same_experts_and_other_sizes_is_another_model():
    node = fed(recipe(psim={"features": "linear"}))
    other = Setup([recipe(model=sp.PSIM(2, features="linear"))])
    node.node.changes.set_up(other, live=False)
    assert [event["kind"] for _, event in node.wait(0)] == ["restart"] * 2
    assert node.forecast("a", [0.1, 0.2])["status"] == "warming"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_model_whose_numbers_defeat_the_tuning_is_refused():
    node = Harness(recipe("*", heater(), control=LOOP))
    assert "no controller" in node.ask("model/a", file=heater(gain=1e-318).to_json())["error"]


def test_a_forgotten_stream_is_archived_and_may_come_back_with_other_channels():
    node = fed(recipe("loop", heater(), control=LOOP), recipe())
    assert node.ask("forget/a") == node.ask("forget/loop") == {}
    assert [sheet.names for each in node.archives for sheet in each.sheets] == [["a"]]
    assert len(node.forecast("a", [1.0, 2.0])["mean"][0]) == 2
    assert "command/loop" not in dict(node.wait(10) + node.wait(10))
    assert "no stream" in node.ask("forget/loop")["error"]
