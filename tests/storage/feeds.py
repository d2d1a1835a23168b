"""A busy and untidy feed, and a node with a state directory that is driven without sockets."""

import numpy as np

from streamplg.node import Setup, recipe
from streamplg.node.steps import Step, repeat
from streamplg.storage.store import Store
from tests.models import heater
from tests.node.harness import frame, packed

EVERY_CHORE = 0b1111  # at each step, since when they fall due is no part of the state
LOOP = {"setpoint": 30.0, "limits": (0.0, 100.0), "safe": 0.0, "ttl": 0.3}
SETUP = Setup(
    [
        recipe("loop", heater(), control=LOOP),
        recipe("fixed*", heater(), silent=0.5),
        recipe(psim={"features": "linear"}),
    ]
)


def untidy(count, seed=0):
    """Return steps with every kind of input: swapped and lost samples, bulk, actions, changes."""
    rng, steps = np.random.default_rng(seed), []
    for k in range(count):
        y, seq = 21 + np.sin(k / 5) + 0.1 * rng.standard_normal(), k ^ (k % 7 in (2, 3))
        samples = [
            frame(f"sample/{name}", y=y, seq=seq) for name in ("a", "fixed") if rng.random() > 0.1
        ]
        samples += [frame("tick/all", streams=["fixed1", "b"], y=packed([y, -y]), seq=seq)]
        samples += [frame("action/fixed", u=float(k), seq=k + 9)] * (k % 10 == 0)
        samples += [frame(f"sample/{name}", y=y) for name in ("loop", "fixed2") if k % 50 < 25]
        requests = [frame("setpoint/loop", setpoint=30 + k / 10)] * (k % 40 == 7)
        requests += [frame("model/fixed1", file=heater(delay=k % 3).to_json())] * (k % 70 == 33)
        steps.append(Step(0.03 * k, samples, requests))
    return steps


class Kept:
    def __init__(self, folder, setup=SETUP):
        self.store, self.outputs = Store(folder), []
        try:
            self.node, self.unsure, self.damage = self.store.open(setup)
        except Exception:
            self.store.close()
            raise
        self.node.connect(self.outputs.append)

    def take(self, steps):
        for step in steps:
            repeat(self.node, step)
            self.store.journal.append(
                Step(step.now, step.samples, step.requests, self.node.tend(EVERY_CHORE)), 0
            )
        return self

    def crash(self):
        """End with no last checkpoint."""
        self.store.close()

    def rows(self):
        return {
            name: stream.values.tobytes() for name, stream in self.node.directory.streams.items()
        }
