"""Decoding frames, and finding the streams that they feed."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamplg import wire
from streamplg.node.directory import Directory, Stream
from streamplg.node.intake import Intake
from streamplg.node.loops import Loops
from streamplg.node.rules import Limits, Reason, Refusal, Rule
from streamplg.node.table import Table
from streamplg.records import Array

_decode_sample = msgspec.msgpack.Decoder(wire.Sample).decode
_MAX_ROSTERS = 256  # labels whose streams are remembered


class _Part(NamedTuple):
    """The streams of a `tick` message that are taken in one go."""

    streams: list[Stream]
    places: NDArray[np.intp]  # in the message
    rows: Array  # in their table


class Node:
    """Keeps each stream's state. `handle` takes a frame, and `emit` gets the frames that follow.

    Commands go out at `loops.flush(now)`: call it when no frame waits, and every `loops.period`.
    """

    def __init__(
        self, rules: Sequence[Rule], emit: Callable[[bytes], object], limits: Limits | None = None
    ) -> None:
        self.directory = Directory(rules, limits or Limits())
        self.loops = Loops(self.directory, emit)
        self.intake = Intake(self.directory, self.loops, emit)
        self._by_topic: dict[bytes, Stream] = {}
        self._rosters: dict[str, tuple[object, list[_Part]]] = {}
        self._handlers = {
            "sample": self._on_sample,
            "action": self._on_action,
            "series": self._on_series,
            "tick": self._on_tick,
        }

    def handle(self, frame: bytes) -> None:
        """Take one message. One that cannot be used is counted, and the node goes on."""
        topic, _, body = frame.partition(b"\0")
        try:
            stream = self._by_topic.get(topic)
            if stream is not None:
                self.intake.sample(stream, _decode_sample(body))
                return
            kind, _, name = topic.decode().partition("/")
            if kind not in self._handlers:
                raise Refusal(Reason.MALFORMED, f"{topic[:60]!r} is not a topic that a node takes")
            self._handlers[kind](name, body)
        except Refusal as refusal:
            self.intake.refuse(refusal)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.intake.refuse(Refusal(Reason.MALFORMED, f"{topic[:60]!r}: {error}"))

    def _on_sample(self, name: str, body: bytes) -> None:
        sample = _decode_sample(body)
        stream = self._by_topic[f"sample/{name}".encode()] = self.intake.resized(name, sample)
        self.intake.sample(stream, sample)

    def _on_action(self, name: str, body: bytes) -> None:
        self.intake.action(name, msgspec.msgpack.decode(body, type=wire.Action))

    def _on_series(self, name: str, body: bytes) -> None:
        series = msgspec.msgpack.decode(body, type=wire.Series)
        y, u, t = _unpack(series.ticks, y=series.y, u=series.u, t=series.t)
        if t.shape[1] > 1:
            raise Refusal(Reason.MALFORMED, "t must hold one time for each tick")
        stream = self.intake.stream(name, y.shape[1], u.shape[1])
        topic, start = wire.topic("forecasts", name), 0
        while start < len(y):
            first = None if series.seq is None else series.seq + start
            count = min(len(stream.table.slots), len(y) - start)
            if stream.pending:
                self.intake.release_actions(stream, first, series.boot)
            if stream.pending:
                waits = stream.pending[0][0] - (stream.next_seq if first is None else first)
                count = min(count, int(waits))
            part = slice(start, start + count)
            columns = (
                stream.row,
                math.nan if first is None else np.arange(first, first + count, dtype=float),
                t[part, 0] if t.size else math.nan,
                y[part],
                u[part] if u.size else math.nan,
            )
            self.intake.batch(topic, [stream] * count, columns, series.boot, named=False)
            start += count

    def _on_tick(self, label: str, body: bytes) -> None:
        if not wire.is_name(label):
            raise Refusal(Reason.BAD_NAME, f"{label[:60]!r} cannot label a set of streams")
        tick = msgspec.msgpack.decode(body, type=wire.Tick)
        parts, count = self._roster(label, tick)
        y, u = _unpack(count, y=tick.y, u=tick.u)
        topic = wire.topic("tick-forecasts", label)
        seq, t = (math.nan if value is None else value for value in (tick.seq, tick.t))
        for streams, places, rows in parts:
            if self.directory.pending_actions:
                for stream in streams:
                    if stream.pending:
                        self.intake.release_actions(stream, tick.seq, tick.boot)
            columns = rows, seq, t, y[places], u[places] if u.size else math.nan
            self.intake.batch(topic, streams, columns, tick.boot, named=True)

    def _roster(self, label: str, tick: wire.Tick) -> tuple[list[_Part], int]:
        """Look up a tick's streams, unless they are those of the label's last tick."""
        key = (bytes(tick.streams), len(tick.y), len(tick.u), self.directory.moves)
        if label in self._rosters and self._rosters[label][0] == key:
            parts = self._rosters[label][1]
            return parts, sum(len(part.streams) for part in parts)
        names = msgspec.msgpack.decode(tick.streams, type=list[str])
        if len(set(names)) < len(names):
            raise Refusal(Reason.MALFORMED, f"{label!r} names a stream twice")
        y, u = _unpack(len(names), y=tick.y, u=tick.u)
        found: dict[Table, list[tuple[Stream, int]]] = {}
        for place, name in enumerate(names):
            try:
                stream = self.intake.stream(name, y.shape[1], u.shape[1])
                found.setdefault(stream.table, []).append((stream, place))
            except Refusal as refusal:
                self.intake.refuse(refusal)
        parts = []
        for table, members in found.items():
            for start in range(0, len(members), len(table.slots)):
                streams, places = zip(*members[start : start + len(table.slots)], strict=True)
                rows = np.array([stream.row for stream in streams], dtype=float)
                parts.append(_Part(list(streams), np.array(places), rows))
        if sum(map(len, found.values())) == len(names):  # else each tick counts its refusals
            if len(self._rosters) >= _MAX_ROSTERS:
                self._rosters.clear()
            self._rosters[label] = key, parts
        return parts, len(names)


def _unpack(rows: int, **fields: bytes) -> list[Array]:
    """Return each packed field as an array of this many rows."""
    for name, data in fields.items():
        if not rows or len(data) % (8 * rows) or (name == "y" and not data):
            cause = f"{name} has {len(data)} bytes, which is not {rows} rows of float64"
            raise Refusal(Reason.MALFORMED, cause)
    return [np.frombuffer(data, wire.PACKED).reshape(rows, -1) for data in fields.values()]
