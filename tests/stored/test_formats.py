"""Files as each released version stored them. They must open, whole, for good."""

import json
import shutil
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import streamplg as sp
from streamplg.loading import from_json
from streamplg.node import Setup, recipe
from streamplg.node.requests import answer
from streamplg.service.client import messages_in
from streamplg.storage.recording import replay
from tests.node.harness import frame
from tests.storage.feeds import Kept, untidy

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


def numbers(messages):
    return np.concatenate([np.ravel(each[3] or each[4] or []) for each in messages])


def test_version_2_a_checkpoint_and_its_journal_go_on_as_they_did(tmp_path):
    shutil.copytree(HERE / "version-2" / "state", folder := tmp_path / "state")
    kept = Kept(folder).take(untidy(130)[110:113])
    earlier = from_json(kept.store.last_model("fixed1"))
    kept.crash()
    keys, expected = (
        ("type", "stream", "seq", "mean", "u"),
        (HERE / "version-2/next.json").read_text(),
    )
    outputs = [[x.get(key) for key in keys] for each in kept.outputs for x in messages_in(each)]
    assert [each[:3] for each in outputs] == [each[:3] for each in json.loads(expected)]
    assert_allclose(numbers(outputs), numbers(json.loads(expected)), rtol=1e-6)
    assert (kept.damage, earlier.signals.actions) == ({}, ("u1",))


def test_version_2_a_recording_gives_the_state_that_the_directory_has(tmp_path):
    shutil.copytree(HERE / "version-2" / "state", folder := tmp_path / "state")
    kept, frames = Kept(folder), []
    kept.crash()
    streams = replay(HERE / "version-2" / "feed.recording", frames.append).directory.streams
    assert len(frames) > 40
    assert {name: stream.values.tobytes() for name, stream in streams.items()} == kept.rows()


def test_a_trained_psim_opens_with_what_it_had_learned():
    f = sp.load(HERE / "version-2" / "psim.json").filter(learn=False)
    f.run([y % 7 for y in range(70)])
    assert_allclose(f.forecast(7).mean[:, 0], range(7), atol=0.5)
