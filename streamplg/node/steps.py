"""Everything that happens to a node, as data. A journal and a recording are lists of steps."""

from collections.abc import Sequence

import msgspec

from streamplg.node.node import Node
from streamplg.node.requests import answer
from streamplg.node.setup import Setup


class Step(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """In the order in which they take effect."""

    now: float
    samples: Sequence[bytes] = ()
    requests: Sequence[bytes] = ()
    chores: int = 0
    setup: Setup | None = None
    epoch: float | None = None  # at each start; see `Node.resume`


def repeat(node: Node, step: Step) -> None:
    node.directory.now = step.now
    for frame in step.samples:
        node.handle(frame)
    for frame in step.requests:
        answer(node, frame)
    if step.chores:
        node.tend(step.chores)
    if step.setup:
        node.changes.set_up(step.setup, live=False)
    if step.epoch is not None:
        node.resume(step.epoch)
