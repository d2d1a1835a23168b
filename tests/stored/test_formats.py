"""Files as each released version stored them. They must open, whole, for good."""

import shutil
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import streamplg as sp
from streamplg.node import Setup, recipe
from streamplg.node.requests import answer
from streamplg.service.client import messages_in
from tests.node.harness import frame
from tests.storage.feeds import Kept

HERE = Path(__file__).parent


def test_version_1_a_model_and_a_state_directory(tmp_path):
    shutil.copytree(HERE / "version-1" / "state", folder := tmp_path / "state")
    control = {"setpoint": 50, "limits": (0, 100), "safe": 0}
    loop = recipe("oven", sp.load(HERE / "version-1" / "heater.json"), control=control)
    setup = Setup([loop, recipe(psim={"features": "linear"})])
    Kept(folder, setup).crash()
    kept = Kept(folder, setup)  # from the checkpoint that the first start wrote
    kept.take([]).node.handle(frame("sample/oven", y=21.0))
    kept.node.tend()
    kept.node.handle(frame("sample/flow", y=0.5))
    kept.crash()
    _, command, forecast = (messages_in(each)[0] for each in kept.outputs)
    assert (command["u"], answer(kept.node, frame("status/oven"))["setpoint"]) == ([12], [60])
    f = sp.PSIM(features="linear").filter()
    f.run(np.sin(0.3 * np.arange(300)))
    f.reset()
    f.step(0.5)
    assert_allclose(forecast["mean"], f.forecast(10).mean, atol=1e-6)
