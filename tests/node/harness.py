"""A node joined to a test in memory, spoken to through the independent msgpack codec."""

import msgpack
import numpy as np

from streamplg.node import Node, Rule
from streamplg.node.requests import answer


def packed(values):
    return np.asarray(values, "<f8").tobytes()


class Harness:
    def __init__(self, *rules, limits=None):
        self._frames, self._now = [], 0.0
        self.node = Node(rules or [Rule()], self._frames.append, limits)

    @property
    def refusals(self):
        return {reason.value: count for reason, count in self.node.intake.refusals.items()}

    def handle(self, frame):
        """Return the (topic, map) pairs that a frame gives."""
        self.node.handle(frame)
        return self.wait(0.0)

    def ask(self, topic, **fields):
        reply = answer(self.node, topic.encode() + b"\0" + msgpack.packb(fields))
        return msgpack.unpackb(reply.split(b"\0", 1)[1])

    def wait(self, seconds):
        """Let time pass, and return the (topic, map) pairs that have come out."""
        self._now += seconds
        self.node.loops.flush(self._now)
        frames, self._frames[:] = list(self._frames), []
        parts = (frame.split(b"\0", 1) for frame in frames)
        return [(topic.decode(), msgpack.unpackb(body)) for topic, body in parts]

    def send(self, topic, **fields):
        return self.handle(topic.encode() + b"\0" + msgpack.packb(fields))

    def forecast(self, name, y, **fields):
        return dict(self.send(f"sample/{name}", y=y, **fields))[f"forecast/{name}"]


def joined(outputs, key):
    """Join one packed field of the batches among the outputs."""
    batches = [fields for _, fields in outputs if "shape" in fields]
    values = np.concatenate([np.frombuffer(batch[key], "<f8") for batch in batches])
    return values.reshape(-1, *batches[0]["shape"][1:]) if key in ("mean", "std") else values
