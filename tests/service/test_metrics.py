import numpy as np
import pytest

from streamplg.service.metrics import NodeCollector
from tests.node.harness import Harness, packed
from tests.psim.plants import lag


def test_each_learners_loss_and_the_regret_are_exported():
    rng, node = np.random.default_rng(0), Harness()
    u = rng.uniform(-2, 2, 3000)
    node.send("series/a", ticks=3000, y=packed(lag(rng, u**2)), u=packed(u))
    node.send("series/still", ticks=100, y=packed(np.ones(100)))
    values = {
        (sample.name, sample.labels.get("learner")): sample.value
        for family in NodeCollector(node.node).collect()
        for sample in family.samples
    }
    direct, rff, mixture = (
        values["streamplg_learner_error_ratio", name] for name in ("direct", "rff", "mixture")
    )
    assert rff < 0.1 < 0.4 < direct < 1.2
    assert values["streamplg_learner_regret_ratio", None] == pytest.approx(mixture - rff)
    assert mixture < 1.2 * rff
