"""The streams that a node knows, and the table that each runs in."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streamplg import wire
from streamplg.errors import StreamplgError
from streamplg.kernels import clock
from streamplg.kernels.drivers import HELD
from streamplg.kernels.streams import ALARMS, COUNTED
from streamplg.node.page import Page
from streamplg.node.refusals import Reason, Refusal
from streamplg.node.rules import Rule, first_match
from streamplg.node.setup import Limits
from streamplg.node.stream import Stream
from streamplg.node.table import Table
from streamplg.records import Array

STREAM_BYTES = 512  # about what a stream costs beside its row


class Directory:
    def __init__(self) -> None:
        self.now = 0.0  # the node's clock, which stands still while the node is down
        self.rules: list[Rule] = []
        self.pinned: dict[str, Rule] = {}  # for the streams that were given a model of their own
        self.limits = Limits()
        self.streams: dict[str, Stream] = {}
        self.by_topic: dict[bytes, Stream] = {}  # of their single samples
        self.tables: dict[tuple[Rule, int, int], Table] = {}
        self.controlled: dict[Stream, None] = {}
        self.moves = 0  # how often a stream has left its row
        self.postponing: dict[Stream, None] = {}  # those with actions that wait for their tick
        self.bytes = 0
        # The bytes of each table with one stream, so that one too large is not built again.
        self._costs: dict[tuple[str, int, int], int] = {}
        # The counters of tables that are gone, by pattern.
        self._retired: dict[str, Array] = defaultdict(lambda: np.zeros(len(COUNTED)))

    def pages(self) -> Iterator[tuple[Table, Page]]:
        """Another thread may go through these while the node runs."""
        return ((table, page) for table in list(self.tables.values()) for page in list(table.pages))

    def counters(self) -> dict[str, Array]:
        """Return the totals of `COUNTED` for each pattern."""
        totals = dict(self._retired)
        for table in list(self.tables.values()):
            totals[table.rule.pattern] = totals.get(table.rule.pattern, 0) + table.counters
        return totals

    def clear_counters(self) -> None:
        self._retired.clear()
        for table in self.tables.values():
            table.counters[:] = 0

    def stream(self, name: str, p: int | None, l: int) -> Stream:
        """Find or make the stream for a message with p observations and l actions, or l = 0.

        A stream without a model takes its sizes from its messages. It changes them only if that
        loses nothing, or to take up actions, without which its forecasts would stay poor.
        """
        stream = self.streams.get(name)
        if stream is None:
            return self._add(name, p, l)
        table = stream.table
        wanted = table.p if p is None else p, l or table.l
        if wanted != (table.p, table.l):
            open_to_change = table.l in (0, wanted[1]) and (
                wanted[0] == table.p or not stream.samples
            )
            shape = table.rule.shape(*wanted) if open_to_change else (table.p, table.l)
            check_sizes(name, wanted, shape)
            table = self.table(table.rule, *shape)
            self.check_memory(table.blank.nbytes)
            self.move(stream, table)
        return stream

    def rule(self, name: str) -> Rule:
        """Return the rule of the config that serves a name."""
        if not wire.is_name(name):
            cause = f"{name[:60]!r} is not 1 to {wire.MAX_NAME} bytes of printable text"
            raise Refusal(Reason.BAD_NAME, cause)
        rule = first_match(self.rules, name)
        if rule is None:
            raise Refusal(Reason.UNMATCHED, f"no pattern in the config matches {name!r}")
        return rule

    def table(self, rule: Rule, p: int, l: int) -> Table:
        if (rule, p, l) not in self.tables:
            self.check_memory(self._costs.get((rule.key, p, l), 0))
            try:
                table = Table(rule, p, l)
            except StreamplgError as error:
                raise Refusal(Reason.WRONG_SIZE, f"{p} observations came, but {error}") from None
            self._costs[rule.key, p, l] = table.fixed_bytes + table.blank.nbytes + STREAM_BYTES
            self.check_memory(self._costs[rule.key, p, l])
            self.adopt(table)
        return self.tables[rule, p, l]

    def adopt(self, table: Table) -> Table:
        """Add a table, or return the one of its kind that is here already."""
        key = table.rule, table.p, table.l
        if key not in self.tables:
            self.tables[key] = table
            self.bytes += table.fixed_bytes
        return self.tables[key]

    def check_memory(self, more: int = 0) -> None:
        if self.bytes + more > self.limits.memory_mb * 2**20:
            cause = f"limits.memory_mb = {self.limits.memory_mb} is used up"
            raise Refusal(Reason.OVER_LIMIT, cause)

    def _check_count(self) -> None:
        if len(self.streams) >= self.limits.streams:
            raise Refusal(Reason.OVER_LIMIT, f"limits.streams = {self.limits.streams} is reached")

    def check_room(self, table: Table) -> None:
        self._check_count()
        self.check_memory(table.blank.nbytes + STREAM_BYTES)

    def _add(self, name: str, p: int | None, l: int) -> Stream:
        rule = self.rule(name)
        shape = rule.shape(rule.usual_shape[0] if p is None else p, l)
        check_sizes(name, (shape[0] if p is None else p, l or shape[1]), shape)
        self._check_count()  # first, as a new table takes milliseconds
        table = self.table(rule, *shape)
        self.check_room(table)
        return self.place(name, table)

    def place(self, name: str, table: Table, values: Array | None = None) -> Stream:
        """Make a stream, with the row that it had elsewhere or with a new one."""
        page = table.page_with_room()
        row = page.add(name, table.blank if values is None else values)
        if values is None:
            page.space[row, clock.HEARD] = self.now
        return self.register(Stream(name, table, page, row))

    def register(self, stream: Stream) -> Stream:
        self.streams[stream.name] = self.by_topic[f"sample/{stream.name}".encode()] = stream
        self.bytes += stream.table.blank.nbytes + STREAM_BYTES
        if stream.table.rule.controller:
            self.controlled[stream] = None
        return stream

    def remove(self, stream: Stream) -> None:
        stream.page.remove(stream.row)
        if not stream.page.streams:
            stream.table.pages.remove(stream.page)
        del self.streams[stream.name], self.by_topic[f"sample/{stream.name}".encode()]
        self.bytes -= stream.table.blank.nbytes + STREAM_BYTES
        self.controlled.pop(stream, None)
        self.moves += 1

    def move(self, stream: Stream, table: Table, *, with_state: bool = False) -> None:
        """Put a stream in another table. Its clock, its alarms and its action always go on."""
        old, values = stream.table, table.blank.copy()
        kept = old.at.std if with_state else ALARMS + 1
        values[:kept] = stream.values[:kept]
        if with_state:
            values[table.at.state :] = stream.state
        elif old.l == table.l:
            reported = slice(old.at.reported, old.at.expected)
            values[reported] = stream.values[reported]
            if old.engine.commands:
                values[table.at.state :][HELD : HELD + old.l] = stream.state[HELD : HELD + old.l]
        self.remove(stream)
        page = table.page_with_room()
        stream.settle(table, page, page.add(stream.name, values))
        self.register(stream)

    def tidy(self) -> bool:
        """Give back the memory of empty tables, and return whether there were any."""
        before = len(self.tables)
        for key, table in list(self.tables.items()):
            usual = table.rule in self.rules and key[1:] == table.rule.usual_shape
            if not table.pages and not usual:
                self._retired[table.rule.pattern] += table.counters
                self.bytes -= table.fixed_bytes
                del self.tables[key]
        return len(self.tables) < before


def check_sizes(name: str, sent: tuple[int, int], shape: tuple[int, int]) -> None:
    if sent != shape:
        raise Refusal(
            Reason.WRONG_SIZE,
            f"{name!r} sent {sent[0]} observations and {sent[1]} actions, "
            f"but its model takes {shape[0]} and {shape[1]}",
        )
