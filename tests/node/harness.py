"""A node joined to a test in memory, spoken to through the independent msgpack codec."""

import msgpack
import numpy as np

from streamplg import wire
from streamplg.node import Limits, Node, Setup, recipe
from streamplg.node.requests import answer


def frame(topic, **fields):
    return topic.encode() + b"\0" + msgpack.packb(fields)


def packed(values):
    return np.asarray(values, "<f8").tobytes()


class Harness:
    def __init__(self, *rules, limits=None):
        self._frames, self.archives = [], []
        self.node = Node(self._frames.append)
        self.node.changes.keep = self.archives.append
        self.set_up(*rules, limits=limits)

    def set_up(self, *rules, limits=None):
        self.node.changes.set_up(Setup(list(rules or [recipe()]), limits or Limits()), live=True)

    @property
    def refusals(self):
        return {reason.value: count for reason, count in self.node.refusals.counts.items()}

    def handle(self, frame):
        """Return the (topic, map) pairs that a frame gives."""
        self.node.handle(frame)
        return self.wait(0.0)

    def ask(self, topic, **fields):
        reply = answer(self.node, frame(topic, **fields))
        return msgpack.unpackb(wire.encode(reply))

    def wait(self, seconds):
        """Let time pass, and return the (topic, map) pairs that have come out."""
        self.node.directory.now += seconds
        self.node.tend()
        frames, self._frames[:] = list(self._frames), []
        parts = (frame.split(b"\0", 1) for frame in frames)
        return [(topic.decode(), msgpack.unpackb(body)) for topic, body in parts]

    def send(self, topic, **fields):
        return self.handle(frame(topic, **fields))

    def forecast(self, name, y, **fields):
        """Return a sample's forecast, after waiting for any that it follows."""
        outputs = self.send(f"sample/{name}", y=y, **fields)
        return dict(outputs + self.wait(0.2 * bool(self.node.waiting.streams)))[f"forecast/{name}"]


def joined(outputs, key):
    """Join one packed field of the batches among the outputs."""
    batches = [fields for _, fields in outputs if "shape" in fields]
    values = np.concatenate([np.frombuffer(batch[key], "<f8") for batch in batches])
    return values.reshape(-1, *batches[0]["shape"][1:]) if key in ("mean", "std") else values
