"""All that a node knows at one moment: a head, and then a sheet for each page."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from streamplg.errors import ModelError
from streamplg.node.archive import Sheet
from streamplg.node.node import Node
from streamplg.node.page import Copies, Page
from streamplg.node.rules import rule_of
from streamplg.node.sessions import Sessions
from streamplg.node.setup import Limits, Recipe
from streamplg.node.stream import Early, Stream
from streamplg.node.table import Table


class Head(msgspec.Struct):
    now: float
    epoch: float
    limits: Limits
    recipes: dict[str, Recipe]  # by their rules' keys
    rules: list[str]
    pinned: dict[str, str]
    tables: list[tuple[str, int, int, bytes | None]]
    sheets: int
    sessions: Sessions
    archives: int
    # By stream, each in the order that the node goes through them.
    actions: dict[str, list[tuple[float, list[float]]]]
    early: dict[str, list[Early]]
    loops: dict[str, tuple[float | None, str | None]]  # a deadline, and the fault last announced
    unsent: list[str]


class Snapshot:
    """Make one at a time, between two steps. Another thread may then read its `sheets`."""

    def __init__(self, node: Node) -> None:
        directory, loops = node.directory, node.loops
        self._pages, self._copies = list(directory.pages()), Copies()
        for _, page in self._pages:
            page.unsaved = self._copies
        rules = {*directory.rules, *(table.rule for table in directory.tables.values())}
        self.head = Head(
            directory.now,
            node.epoch,
            directory.limits,
            {rule.key: rule.recipe for rule in rules},
            [rule.key for rule in directory.rules],
            {name: rule.key for name, rule in directory.pinned.items()},
            [(t.rule.key, t.p, t.l, t.online) for t in directory.tables.values()],
            len(self._pages),
            node.sessions.copy(),
            node.changes.archives,
            {s.name: [(seq, u.tolist()) for seq, u in s.pending] for s in directory.postponing},
            {stream.name: list(stream.early) for stream in node.waiting.streams},
            {s.name: (loops.deadlines.get(s), loops.faults.get(s)) for s in directory.controlled},
            [stream.name for stream in loops.unsent],
        )

    def sheets(self) -> Iterator[Sheet]:
        for table, page in self._pages:
            page.save()
            yield Sheet(table.rule.key, table.p, table.l, *self._copies.pop(page))

    def close(self) -> None:
        """Stop copying pages for it."""
        for _, page in self._pages:
            page.unsaved = None


def restore(node: Node, head: Head, sheets: Iterable[Sheet]) -> None:
    """Make a new node what the snapshot's was."""
    directory, loops = node.directory, node.loops
    rules = {key: rule_of(recipe) for key, recipe in head.recipes.items()}
    directory.now, directory.limits, node.epoch = head.now, head.limits, head.epoch
    directory.rules = [rules[key] for key in head.rules]
    directory.pinned = {name: rules[key] for name, key in head.pinned.items()}
    node.sessions, node.changes.archives = head.sessions, head.archives
    for key, p, l, online in head.tables:
        directory.adopt(Table(rules[key], p, l, online))
    for sheet in sheets:
        table = directory.tables[rules[sheet.rule], sheet.p, sheet.l]
        if len(sheet.rows) != len(sheet.names) * table.blank.nbytes:
            raise ModelError(f"the stored streams of {table.rule.pattern!r} do not fit their model")
        table.pages.append(page := Page(len(table.blank)))
        if sheet.names:
            page.load(sheet.names, sheet.array())
        for row, name in enumerate(sheet.names):
            if name:
                directory.register(Stream(name, table, page, row))
    streams = directory.streams
    for name, actions in head.actions.items():
        for seq, u in actions:
            node.intake.postpone(streams[name], seq, np.array(u))
    for name, frames in head.early.items():
        for early in frames:
            node.waiting.add(streams[name], early)
    directory.controlled = {streams[name]: None for name in head.loops}
    for name, (deadline, fault) in head.loops.items():
        if deadline is not None:
            loops.deadlines[streams[name]] = deadline
        if fault:
            loops.faults[streams[name]] = fault
    loops.unsent.update({streams[name]: None for name in head.unsent})
    loops.adjust()
