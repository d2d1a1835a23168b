"""Dealing the streams of some nodes out to another number of nodes, with nothing lost."""

from collections.abc import Sequence

from msgspec.structs import replace

from streamplg.kernels.clock import HEARD, SILENT_AT
from streamplg.node.archive import Archive, Sheet
from streamplg.node.node import Node
from streamplg.node.routing import shard_of
from streamplg.node.rules import rule_of
from streamplg.node.sessions import Sessions
from streamplg.node.setup import Setup
from streamplg.node.stream import Stream
from streamplg.node.table import Table


def deal(sources: Sequence[Node], setup: Setup, count: int) -> list[Node]:
    """`sources` are all the shards of a cluster in order, or one node. They are used up."""
    targets = [Node(lambda _: None) for _ in range(count)]
    latest, sessions = max(sources, key=lambda node: node.directory.now), _inherited(sources)
    for index, target in enumerate(targets):
        target.directory.now, target.epoch = latest.directory.now, latest.epoch
        for table in (t for node in sources for t in node.directory.tables.values() if t.online):
            target.directory.adopt(Table(table.rule, table.p, table.l, table.online))
        target.changes.set_up(replace(setup, shard=(index, count)), live=False)
        target.sessions = sessions.copy()
    for index, source in enumerate(sources):
        source.changes.set_up(replace(setup, shard=(index, len(sources))), live=False)
        for stream in list(source.waiting.streams):  # a tick that waits is of several shards now
            source.waiting.release(stream)
        for stream in source.directory.streams.values():
            _carry(stream, source, targets[shard_of(stream.name.encode(), count)])
    return targets


def _carry(stream: Stream, source: Node, target: Node) -> None:
    directory, old, pinned = target.directory, stream.table, stream.name in source.directory.pinned
    if stream.name in directory.streams:  # a loop that the setup names
        directory.remove(directory.streams[stream.name])
    values = stream.values.copy()
    values[[HEARD, SILENT_AT]] += directory.now - source.directory.now
    key = old.rule, old.p, old.l
    table = directory.tables.get(key) or directory.adopt(Table(*key, old.online))
    if table.online != old.online:  # two shards had it designed by different releases
        table, pinned = directory.adopt(Table(rule_of(old.own_recipe), old.p, old.l)), True
    new = directory.place(stream.name, table, values)
    if pinned:
        directory.pinned[stream.name] = table.rule
    for seq, u in stream.pending:
        target.intake.postpone(new, seq, u)
    if stream in source.loops.deadlines:
        target.loops.deadlines[new] = source.loops.deadlines[stream] + (source.epoch - target.epoch)
    if stream in source.loops.faults:
        target.loops.faults[new] = source.loops.faults[stream]


def _inherited(sources: Sequence[Node]) -> Sessions:
    """The shards may have stopped at different parcels, so each new one knows all their marks."""
    sessions = Sessions()
    for session in dict.fromkeys(name for node in sources for name in node.sessions.marks):
        layers = {tuple(node.sessions.marks.get(session, 0) for node in sources)}
        layers |= {
            tuple(old) for node in sources for old in node.sessions.inherited.get(session, [])
        }
        sessions.marks[session], sessions.inherited[session] = 0, sorted(map(list, layers))
    return sessions


def share_of(archive: Archive, index: int, count: int) -> Archive:
    """Return the part of an archive that is of one shard's streams."""
    sheets = []
    for sheet in archive.sheets:
        rows = [k for k, name in enumerate(sheet.names) if shard_of(name.encode(), count) == index]
        if rows:
            names, values = [sheet.names[k] for k in rows], sheet.array()[rows].tobytes()
            sheets.append(Sheet(sheet.rule, sheet.p, sheet.l, names, values))
    return replace(archive, sheets=sheets)
