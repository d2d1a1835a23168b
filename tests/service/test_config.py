import pytest

import streamplg as sp
from streamplg.errors import ConfigError
from streamplg.node.changes import tried
from streamplg.service.config import configure
from streamplg.service.ports import Endpoints
from tests.models import heater


def rules_of(*arguments):
    setup = configure(*arguments).setup
    return [tried(recipe).rule for recipe in setup.recipes], setup.limits


@pytest.fixture
def config(tmp_path):
    heater().save(tmp_path / "heater.json")
    sp.CPLG.from_lds(0.9, 1, 1, 1, 1).save(tmp_path / "timeless.json")
    return tmp_path / "node.toml"


def test_a_horizon_of_any_size_is_named_as_the_mistake():
    with pytest.raises(ConfigError, match="horizon must be"):
        rules_of(None, None, 10**20)


def test_the_defaults_are_loopback_and_an_online_psim():
    [rule], _ = rules_of()
    assert (rule.pattern, rule.model, rule.horizon) == ("*", None, 10)
    assert all("127.0.0.1:" in getattr(Endpoints(), name) for name in Endpoints.__struct_fields__)


def test_a_model_option_serves_what_the_patterns_leave(config):
    entry = '[[streams]]\nmatch = "a*"\nhorizon = 2\npsim.features = "linear"'
    config.write_text(f"horizon = 4\n[limits]\nstreams = 9\n{entry}")
    rules, limits = rules_of(config, config.with_name("heater.json"))
    assert [(rule.pattern, rule.horizon) for rule in rules] == [("a*", 2), ("*", 4)]
    assert rules[0].model_for(1, 0).engine().learners == ("direct",)
    assert (rules[1].model.order, limits.streams) == (1, 9)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("modle = 'heater.json'", "unknown field `modle`"),
        ("psim.learner = 'sgd'", "sgd"),
        ("horizon = 0", "horizon must be"),
        ("valid = [9, 0]", "lowest, highest"),
        ("model = 'heater.json'\nvalid = [[0, 0], 9]", "a list of 1"),
        ("reorder = -1", "reorder"),
        ("horizon =", "line 3"),
        ("control = {setpoint = 1}", "control needs a model"),
        ("model = 'timeless.json'\ncontrol = {setpoint = 1}", "ttl"),
        ("model = 'heater.json'\ncontrol = {setpoint = 1, limits = [9, 0]}", "limit"),
        ("model = 'heater.json'\ncontrol = {setpoint = 21}", "needs safe"),
        ("model = 'node.toml'", "not a usable model file"),
    ],
)
def test_a_mistake_is_named(config, lines, complaint):
    config.write_text(f"[[streams]]\nmatch = '*'\n{lines}\n")
    with pytest.raises(ConfigError, match=complaint):
        rules_of(config)
