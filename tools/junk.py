"""Bad frames of every kind, and a node that gets them beside three good streams.

A frame is spelled out by a run of bytes, so that both atheris and hypothesis can steer it.
"""

import functools
import itertools
import math
import random
import re
import struct
import tempfile
import time
from pathlib import Path

import msgpack
import msgspec

import streamplg as sp
from streamplg import wire
from streamplg.node import Node
from streamplg.node.archive import Sheet
from streamplg.node.changes import tried
from streamplg.node.requests import answer
from streamplg.node.snapshot import Head, Snapshot, restore
from streamplg.node.steps import Step, repeat
from streamplg.service.config import configure
from tests.models import heater

GOOD = ("fixed-good", "loop-good", "learner-good")
MEMORY_MB = 16
CONFIG = f"""
[[streams]]
match = "loop*"
model = "heater.json"
control = {{setpoint = 30, limits = [0, 100], safe = 0, ttl = 0.5}}

[[streams]]
match = "fixed*"
model = "heater.json"
sentinels = [85]
alarms.high = 25

[[streams]]
match = "held*"
model = "heater.json"
held = true
reorder = 0.2

[[streams]]
match = "pair*"
valid = [[0, 0], [99, 99]]
psim.features = "linear"

[[streams]]
match = "learner*"
horizon = 4

[limits]
streams = 60
memory_mb = {MEMORY_MB}
expire_hours = 0.1
archive_mb = 4
"""

_FAMILIES = re.findall(r'match = "(\w+)', CONFIG)
_ODD_NAMES = ["", "other", "fixed/../x", "fixed\x1b[2J", "fixed\udcff", "fixed" * 60, 'fixed"{é}']
_ODD_NUMBERS = [None, math.nan, math.inf, -math.inf, 1e100, -1e100, 1e101, 5e-324, 0, -1, 85.0]
_ODD_COUNTS = [0, 1, -1, 2**31, 2**52, -(2**52), 2**52 + 1, 2**64 - 1, -(2**63)]
_ODD_THINGS = [
    True,
    "",
    "warm",
    b"",
    b"\xff",
    [],
    {},
    [[1.0]],
    [None],
    0.5,
    msgpack.ExtType(5, b""),
]
_STEPS = [1] * 12 + [0, -1, -2, 2, 2, 3, 5, 40, -40, 999, 1001, -2000]
_KINDS = [*["sample"] * 8, *wire.FEEDS * 2, "parcel", "setpoint", "mode", "status", "streams"]
_NUMBER = re.compile(rb"-?\d[\d.e+-]*")


@functools.cache
def model_files():
    psims = (sp.PSIM(1, l, 4, features="linear") for l in (0, 1))
    return [model.to_json() for model in (heater(), heater(delay=1), *psims)]


def written(folder, config=CONFIG):
    heater().save(folder / "heater.json")
    (folder / "node.toml").write_text(config)
    return folder / "node.toml"


@functools.cache
def setup():
    with tempfile.TemporaryDirectory() as folder:
        return configure(written(Path(folder))).setup


def good_frames(seq):
    y = 21 + math.sin(seq / 9) + math.sin(seq * seq) / 9
    return [wire.frame("sample", name, wire.Sample(y, seq=seq)) for name in GOOD]


def is_good(output):
    return wire.split(output)[1] in GOOD


class Junk:
    """Most frames are nearly right, with counts that mostly go on, so that they get far."""

    def __init__(self, seed=0):
        self._random, self._counts = random.Random(seed), {}

    def frame(self, data=b""):
        """Return the frame that `data` spells. Past its end, the choices are random."""
        more = itertools.chain.from_iterable(iter(lambda: self._random.randbytes(64), None))
        self._byte = itertools.chain(data, more).__next__
        frame, harm = self._message(), self.pick(range(24))
        topic, place = frame.partition(b"\0")[0], self.pick(range(len(frame)))
        raw = bytes(data[1:]) or self._random.randbytes(self.pick(range(40)))
        harmed = (
            raw,
            topic + b"\0" + raw,
            frame[:place],
            frame[:place] + bytes([self.pick(range(256))]) + frame[place + 1 :],
        )
        frame = harmed[harm] if harm < len(harmed) else frame
        return frame.replace(b"good", b"evil")

    def pick(self, options):
        count, index = len(options), self._byte()
        return options[(index << 8 | self._byte() if count > 256 else index) % count]

    def chance(self, one_in):
        return self._byte() % one_in == one_in - 1

    def _name(self):
        if self.chance(16):
            return self.pick(_ODD_NAMES)
        return self.pick(_FAMILIES) + str(self.pick(range(250 if self.chance(16) else 3)))

    def _number(self):
        return self.pick(_ODD_NUMBERS) if self.chance(8) else 18 + self.pick(range(64)) / 8

    def _width(self):
        return self.pick([0, 2, 2, 2, 3, 3, 7, 65]) if self.chance(4) else 1

    def _values(self):
        return [self._number() for _ in range(self._width())] if self.chance(2) else self._number()

    def _packed(self, count):
        numbers = [self._number() for _ in range(min(count, 12))]
        numbers = [math.nan if number is None else number for number in numbers] * count
        return struct.pack(f"<{count}d", *numbers[:count])

    def _stamp(self, name, ticks):
        seq = self._counts.get(name, 0) + self.pick(_STEPS)
        self._counts[name] = seq + ticks - 1
        return {"seq": seq, "t": 1.0 * seq, "boot": self.pick([7] * 30 + [8, 9])}

    def _model_file(self):
        file = self.pick(model_files())
        if self.chance(2):
            return file
        start, end = self.pick(list(_NUMBER.finditer(file))).span()
        other = self.pick([b"0", b"-1", b"3", b"1e308", b"1e-320", b"null", b"[]", b"9" * 19])
        return file[:start] + other + file[end:]

    def _message(self, depth=0):
        kind, name = self.pick(_KINDS), self._name()
        if self._random.random() < 0.01:  # not spelled, or atheris would dwell on tuning loops
            kind = self.pick(["model"] * 4 + ["rollback", "reload", "forecast", "hello", ""])
        ticks = self.pick([1, 2, 3, 5, 40]) if kind == "series" else 1
        optional = self._stamp(name, ticks) | {"u": self._values()}
        if kind in ("sample", "action"):
            fields = {"y" if kind == "sample" else "u": self._values()}
        elif kind in ("series", "tick"):
            names = [name, *(self._name() for _ in range(self.pick(range(4))))]
            rows = ticks if kind == "series" else len(names)
            fields = {"ticks": ticks, "streams": names, "y": self._packed(rows * self._width())}
            optional["u"] = self._packed(rows * self._width())
            if kind == "series":
                pace = self.pick([1.0, 1.0, 0.0, -1.0, 0.3, 7.0])
                optional["t"] = struct.pack(
                    f"<{ticks}d", *(optional["t"] + pace * k for k in range(ticks))
                )
        elif kind == "parcel":
            number, count = optional["seq"], self.pick(range(4)) * (depth < 2)
            fields = {"number": number, "after": number - 1, "settled": number - self.pick([1, 9])}
            fields["frames"] = [self._message(depth + 1) for _ in range(count)]
        elif kind == "model":
            fields = {} if self.chance(4) else {"file": self._model_file()}
        else:
            fields = {"search": name[:3], "limit": 3, "offset": self.pick(range(4))}
            optional["setpoint"] = self._values()
            optional["mode"] = self.pick(["off", "manual", "shadow", "automatic", "on"])
        fields = {key: value for key, value in optional.items() if self.chance(2)} | fields
        if fields and self.chance(8):
            fields[self.pick(list(fields))] = self.pick(_ODD_NUMBERS + _ODD_COUNTS + _ODD_THINGS)
        return wire.topic(kind, name) + msgpack.packb(fields, unicode_errors="surrogateescape")


def stored(value, kind):
    return msgspec.msgpack.decode(wire.encode(value), type=kind)


def contents(node):
    snapshot = Snapshot(node)
    recipes, snapshot.head.recipes = snapshot.head.recipes, {}  # they come in any order
    head = stored(snapshot.head, Head)
    return sorted(recipes), wire.encode([head, *snapshot.sheets()]), node.directory.bytes


class Trial:
    """A node that gets junk and the good streams, and a calm one that gets only those."""

    ROUND = 16  # bad frames between the good ones

    def __init__(self, seed=0):
        self.junk, self.frames, self.slowest = Junk(seed), 0, (0.0, b"")
        self._outputs, self._expected = [], []
        self.node, self._calm = Node(self._outputs.append), Node(self._expected.append)
        for node in (self.node, self._calm):
            node.changes.set_up(setup(), live=False)
        loop = self.node.directory.rules[0]
        self._tuned = [tried(loop.with_model(file)) for file in model_files()[:2]]
        self._seq, self._snapshot, self._steps, self._since = 0, None, [], []
        for _ in range(10):  # a crowded node forgets streams with fewer samples
            self._round(0.0)

    def take(self, data=b""):
        frame, now = self.junk.frame(data), self.node.directory.now
        asks = wire.split(frame)[0] not in wire.FEEDS or self.junk.chance(4)
        start = time.process_time()
        if asks:
            wire.encode(answer(self.node, frame))
        else:
            self.node.handle(frame)
        self.slowest = max(self.slowest, (time.process_time() - start, frame))
        self._note(Step(now, (), [frame]) if asks else Step(now, [frame]))
        self.frames += 1
        if self.frames % self.ROUND == 0:
            self._round(self.junk.pick([0.001, 0.01, 0.03] * 20 + [0.3, 1.0, 7.0, 90.0]))

    def _round(self, pause):
        step = Step(self.node.directory.now + pause, good_frames(self._seq))
        self._seq += 1
        for node in (self.node, self._calm):
            repeat(node, step)
        self._calm.tend()
        self._note(msgspec.structs.replace(step, chores=self.node.tend()))
        assert list(filter(is_good, self._outputs)) == self._expected
        assert len(self._expected) > len(GOOD)
        for output in self._outputs:
            if output.startswith(b"command/"):
                [u] = msgpack.unpackb(wire.split(output)[2])["u"]
                assert 0 <= u <= 100, output
        self._since += self._outputs if self._snapshot else []
        self._outputs.clear()
        self._expected.clear()

    def _note(self, step):
        if self._snapshot:
            self._steps.append(step)

    def remember(self):
        """Take a snapshot, whose pages are copied only as the node goes on to change them."""
        self._round(0.0)
        self._snapshot, self._steps, self._since = Snapshot(self.node), [], []

    def check_replay(self):
        """The snapshot and the steps since must give the same outputs and the same state."""
        self._round(0.0)
        snapshot, self._snapshot, outputs = self._snapshot, None, []
        sheets = stored(list(snapshot.sheets()), list[Sheet])
        restore(twin := Node(outputs.append), stored(snapshot.head, Head), sheets)
        for step in stored(self._steps, list[Step]):
            repeat(twin, step)
        assert outputs == self._since
        assert contents(twin) == contents(self.node)
        for name in GOOD:
            rows = (node.directory.streams[name].values for node in (self.node, self._calm))
            assert len({row.tobytes() for row in rows}) == 1
