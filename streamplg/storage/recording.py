"""A recording: a node's state when it began, and then every step."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from streamplg.errors import StorageError
from streamplg.node import Node, Setup
from streamplg.node.archive import Sheet
from streamplg.node.snapshot import Head, Snapshot, restore
from streamplg.node.steps import Step, repeat
from streamplg.storage import chunks
from streamplg.storage.journal import Journal


def write_snapshot(path: Path, kind: chunks.Kind, snapshot: Snapshot) -> None:
    try:
        chunks.write(path, kind, itertools.chain([snapshot.head], snapshot.sheets()))
    finally:
        snapshot.close()


def read_snapshot(reader: chunks.Reader, emit: Callable[[bytes], object]) -> Node:
    node, head = Node(emit), reader.next(Head)
    restore(node, head, (reader.next(Sheet) for _ in range(head.sheets)))
    return node


def read_steps(reader: chunks.Reader) -> Iterator[Step]:
    return itertools.chain.from_iterable(reader.rest(list[Step]))


def record(path: Path, node: Node) -> Journal:
    """Begin a recording. Append the node's steps to the result, and close it."""
    if path.exists():
        raise StorageError(f"{path} exists already; record to another file")
    write_snapshot(path, "recording", Snapshot(node))
    return Journal(path)


def replay(path: Path, emit: Callable[[bytes], object], setup: Setup | None = None) -> Node:
    """Give `emit` the frames that the node sent, or those that it would have with `setup`."""
    with chunks.Reader(path, "recording") as reader:
        node = read_snapshot(reader, emit)
        if setup:
            node.changes.set_up(setup, live=False)
        for step in read_steps(reader):
            if setup:  # its chores fall due at other times
                repeat(node, replace(step, setup=None, chores=0))
                if step.chores or node.due <= step.now:
                    node.tend()
            else:
                repeat(node, step)
    return node
