"""The streams that a node knows, and the table that each runs in."""

import math
from collections.abc import Sequence

from streamplg import wire
from streamplg.control.helm import Helm
from streamplg.kernels.streams import LAST_SEQ, SAMPLES
from streamplg.node.rules import Limits, Reason, Refusal, Rule
from streamplg.node.table import Table
from streamplg.records import Array

_STREAM_BYTES = 512  # about what a stream costs beside its row
_ACTION_BYTES = 256


class Stream:
    __slots__ = ("name", "pending", "row", "table", "topic")

    def __init__(self, name: str, table: Table) -> None:
        self.name, self.table, self.row = name, table, table.add(name)
        self.topic = wire.topic("forecast", name)
        self.pending: list[tuple[float, Array]] = []  # actions and their ticks, in order

    @property
    def last_seq(self) -> float:
        """The tick of the last sample, or NaN before the first."""
        return float(self.table.rows[self.row, LAST_SEQ])

    @property
    def next_seq(self) -> int:
        last = self.last_seq
        return 0 if math.isnan(last) else int(last) + 1

    @property
    def state(self) -> Array:
        return self.table.rows[self.row, self.table.at.state :]

    @property
    def helm(self) -> Helm:
        return self.table.helm(self.row)

    @property
    def samples(self) -> int:
        return self.table.samples_of(self.row)


class Directory:
    def __init__(self, rules: Sequence[Rule], limits: Limits) -> None:
        self.rules, self._limits = rules, limits
        self.streams: dict[str, Stream] = {}
        self.tables: dict[tuple[Rule, int, int], Table] = {}
        self.controlled: list[Stream] = []
        self.moves = 0  # how often a stream has changed tables
        self.pending_actions = 0
        self._bytes = 0
        for rule in rules:  # so that no sample waits for the compiler
            self._table(rule, *rule.shape(1, 0))
            # A loop that is named in full is watched from now, in case its sensor never starts.
            if rule.controller and not set(rule.pattern) & set("*?["):
                self.stream(rule.pattern, None, 0)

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
            _check_sizes(name, wanted, shape)
            self._move(stream, self._table(table.rule, *shape))
        return stream

    def check_memory(self, more: int = 0) -> None:
        used = self._bytes + self.pending_actions * _ACTION_BYTES
        if used + more > self._limits.memory_mb * 2**20:
            raise Refusal(
                Reason.OVER_LIMIT, f"limits.memory_mb = {self._limits.memory_mb} is used up"
            )

    def rule(self, name: str) -> Rule:
        if not wire.is_name(name):
            cause = f"{name[:60]!r} is not 1 to {wire.MAX_NAME} bytes of printable text"
            raise Refusal(Reason.BAD_NAME, cause)
        rule = next((rule for rule in self.rules if rule.matches(name)), None)
        if rule is None:
            raise Refusal(Reason.UNMATCHED, f"no pattern in the config matches {name!r}")
        return rule

    def _add(self, name: str, p: int | None, l: int) -> Stream:
        rule = self.rule(name)
        if len(self.streams) >= self._limits.streams:
            raise Refusal(Reason.OVER_LIMIT, f"limits.streams = {self._limits.streams} is reached")
        shape = rule.shape(1 if p is None else p, l)
        _check_sizes(name, (shape[0] if p is None else p, l or shape[1]), shape)
        table = self._table(rule, *shape)
        self._reserve(table.row_bytes + _STREAM_BYTES)
        stream = self.streams[name] = Stream(name, table)
        if rule.controller:
            self.controlled.append(stream)
        return stream

    def _move(self, stream: Stream, table: Table) -> None:
        self._reserve(table.row_bytes)
        row, old = table.add(stream.name), stream.table
        table.rows[row, :SAMPLES] = old.rows[stream.row, :SAMPLES]  # its clock goes on
        if old.l:
            table.report(row, old.rows[stream.row, old.at.reported : old.at.expected])
        old.remove(stream.row)
        stream.table, stream.row = table, row
        self.moves += 1

    def _table(self, rule: Rule, p: int, l: int) -> Table:
        if (rule, p, l) not in self.tables:
            self.check_memory()
            self.tables[rule, p, l] = table = Table(rule, p, l)
            self._bytes += table.fixed_bytes
        return self.tables[rule, p, l]

    def _reserve(self, size: int) -> None:
        self.check_memory(size)
        self._bytes += size


def _check_sizes(name: str, sent: tuple[int, int], shape: tuple[int, int]) -> None:
    if sent != shape:
        raise Refusal(
            Reason.WRONG_SIZE,
            f"{name!r} sent {sent[0]} observations and {sent[1]} actions, "
            f"but its model takes {shape[0]} and {shape[1]}",
        )
