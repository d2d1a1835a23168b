"""Bulk messages: many ticks of one stream, and one tick of many streams."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamplg import wire
from streamplg.kernels.clock import MAX_GAP
from streamplg.kernels.streams import SEQ
from streamplg.node.directory import Directory
from streamplg.node.intake import Intake
from streamplg.node.packed import names_in, unpack
from streamplg.node.page import Page
from streamplg.node.refusals import Reason, Refusal, Refusals
from streamplg.node.stream import Stream
from streamplg.node.table import Table
from streamplg.node.waiting import Waiting
from streamplg.records import Array

MAX_FILLED = 2**22  # missing ticks in one series, since filling them holds up other streams
_REMEMBERED = 2**21  # the size of all labels' rosters, roughly in streams


class _Part(NamedTuple):
    """The streams of a `tick` message that are taken in one go."""

    streams: list[Stream]
    edges: list[int]  # between their pages
    places: NDArray[np.intp]  # in the message
    rows: Array  # in their page
    names: msgspec.Raw


def _part(members: list[tuple[Stream, int]]) -> _Part:
    streams, places = zip(*members, strict=True)
    turns = [k for k in range(1, len(streams)) if streams[k].page is not streams[k - 1].page]
    rows = np.array([stream.row for stream in streams], dtype=float)
    names = msgspec.Raw(wire.encode([stream.name for stream in streams]))
    return _Part(list(streams), [0, *turns, len(streams)], np.array(places), rows, names)


class _Roster(NamedTuple):
    key: object
    size: int
    parts: list[_Part]
    refusals: list[Refusal]


class Bulk:
    """Each method gets the whole `frame` if that may wait for earlier ones, and else None."""

    def __init__(
        self, directory: Directory, intake: Intake, waiting: Waiting, refusals: Refusals
    ) -> None:
        self._directory, self._intake = directory, intake
        self._waiting, self._refusals = waiting, refusals
        self._rosters: dict[str, _Roster] = {}
        self._remembered = self._moves = 0

    def series(self, name: str, body: bytes, frame: bytes | None) -> None:
        series, intake = msgspec.msgpack.decode(body, type=wire.Series), self._intake
        y, u, t = unpack(series.ticks, y=series.y, u=series.u, t=series.t)
        if t.shape[1] > 1:
            raise Refusal(Reason.MALFORMED, "t must hold one time for each tick")
        stream, begins = intake.stream(name, y.shape[1], u.shape[1]), t.item(0) if t.size else None
        if frame and self._waiting.keeps(stream, series.seq, begins, series.boot, frame):
            return
        intake.stream(name, y.shape[1], u.shape[1])  # a frame that had waited may have resized it
        topic, start, filled = wire.topic("forecasts", name), 0, 0.0
        while start < len(y):
            if filled > MAX_FILLED:
                cause = f"a series of {name!r} skips over {MAX_FILLED:,} ticks; send it in parts"
                raise Refusal(Reason.OVER_LIMIT, cause)
            first = None if series.seq is None else series.seq + start
            count = min(len(stream.table.slots), len(y) - start)
            if stream.pending:
                intake.release_actions(stream, first, series.boot)
            if stream.pending:
                waits = stream.pending[0][0] - (stream.next_seq if first is None else first)
                count = min(count, max(1, int(waits)))
            part = slice(start, start + count)
            columns = (
                stream.row,
                math.nan if first is None else np.arange(first, first + count, dtype=float),
                t[part, 0] if t.size else math.nan,
                y[part],
                u[part] if u.size else math.nan,
            )
            before = stream.last_seq
            intake.batch(topic, [stream] * count, (0, count), columns, series.boot)
            start += count
            if first is None and t.size and start < len(y):  # only times leave gaps within a series
                seqs = np.append(before, stream.table.slots[:count, SEQ])
                filled += np.sum(np.minimum(np.diff(seqs[~np.isnan(seqs)]), MAX_GAP) - 1)
        if frame:
            self._waiting.follow(stream)

    def tick(self, label: str, body: bytes, frame: bytes | None) -> None:
        if not wire.is_name(label):
            raise Refusal(Reason.BAD_NAME, f"{label[:60]!r} cannot label a set of streams")
        tick = msgspec.msgpack.decode(body, type=wire.Tick)
        _, count, parts, refusals = self._roster(label, tick)
        # A controlled stream never waits, so neither does a tick that feeds one.
        patient = frame and parts and all(part.streams[0].table.rule.reorder for part in parts)
        if frame and patient:
            lead, moves = parts[0].streams[0], self._directory.moves
            # The gap may be the first stream's own, as when its last value was refused.
            last, stamp = parts[-1].streams[-1], (tick.seq, tick.t, tick.boot)
            in_turn = not lead.early and last.samples and last.ticks_to(*stamp) == 1
            if not in_turn and self._waiting.keeps(lead, *stamp, frame):
                return
            if moves != self._directory.moves:  # by a frame that had been waiting
                _, count, parts, refusals = self._roster(label, tick)
        for refusal in refusals:
            self._refusals.add(refusal)
        y, u = unpack(count, y=tick.y, u=tick.u)
        topic = wire.topic("tick-forecasts", label)
        seq, t = (math.nan if value is None else value for value in (tick.seq, tick.t))
        for streams, edges, places, rows, names in parts:
            if self._directory.postponing:
                for stream in streams:
                    if stream.pending:
                        self._intake.release_actions(stream, tick.seq, tick.boot)
            columns = rows, seq, t, y[places], u[places] if u.size else math.nan
            self._intake.batch(topic, streams, edges, columns, tick.boot, names)
        if patient:
            self._waiting.follow(lead)

    def _roster(self, label: str, tick: wire.Tick) -> _Roster:
        """Look up a tick's streams, unless they are those of the label's last tick."""
        known, sent = self._rosters.get(label), (bytes(tick.streams), len(tick.y), len(tick.u))
        if known and known.key == (sent, self._directory.moves):
            return known
        names = names_in(tick)
        y, u = unpack(len(names), y=tick.y, u=tick.u)
        found: dict[Table, dict[Page, list[tuple[Stream, int]]]] = {}
        refusals = []
        for place, name in enumerate(names):
            try:
                stream = self._intake.stream(name, y.shape[1], u.shape[1])
                found.setdefault(stream.table, {}).setdefault(stream.page, []).append(
                    (stream, place)
                )
            except Refusal as refusal:
                refusals.append(refusal.with_traceback(None))
        parts = []
        for table, pages in found.items():
            members, size = [each for page in pages.values() for each in page], len(table.slots)
            parts += [_part(members[k : k + size]) for k in range(0, len(members), size)]
        roster = _Roster((sent, self._directory.moves), len(names), parts, refusals)
        if not refusals:  # their causes may pass
            # After a move all are stale, and would keep streams that have gone in memory.
            if self._remembered > _REMEMBERED or self._moves != self._directory.moves:
                self._rosters.clear()
                self._remembered, self._moves = 0, self._directory.moves
            self._remembered += len(names) + 16 * len(parts) + len(sent[0]) // 16
            self._rosters[label] = roster
        return roster
