"""Write a sample of each stored format, for tests/stored/: python -m tools.stored_samples

Run it once for each new format version. The samples of earlier versions stay as they are.
"""

import json
from pathlib import Path

import streamplg as sp
from streamplg.node.steps import Step
from streamplg.service.client import messages_in
from streamplg.storage.chunks import VERSION
from streamplg.storage.recording import record
from tests.storage.feeds import Kept, untidy

if __name__ == "__main__":
    folder, steps = Path("tests/stored") / f"version-{VERSION}", untidy(130)
    folder.mkdir()
    kept = Kept(folder / "state").take(steps[:100])
    kept.store.checkpoint()
    recording = record(folder / "feed.recording", kept.node)
    for step in steps[100:110]:
        kept.take([step])
        recording.append(Step(step.now, step.samples, step.requests, 0b1111), 0)
    recording.close()
    kept.crash()
    for old in (*(folder / "state").glob("0000000001.*"), folder / "state" / "lock"):
        old.unlink()
    kept.outputs.clear()
    kept.take(steps[110:113])
    outputs = [message for frame in kept.outputs for message in messages_in(frame)]
    keys = ("type", "stream", "seq", "mean", "u")
    (folder / "next.json").write_text(json.dumps([[x.get(key) for key in keys] for x in outputs]))
    f = sp.PSIM(features="linear").filter()
    f.run([y % 7 for y in range(200)])
    f.to_model().save(folder / "psim.json")
