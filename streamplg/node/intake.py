"""From decoded samples to forecasts, commands and events."""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from streamplg import wire
from streamplg.errors import DataError
from streamplg.kernels.streams import (
    CHANGED,
    EARLY,
    LATE,
    NOT_FINITE,
    OUTCOME,
    RESTARTED,
    ROW,
    SCORE,
    SEQ,
    SLOT_HEAD,
    STATUS,
    TIME,
)
from streamplg.node.directory import Directory
from streamplg.node.events import Events
from streamplg.node.refusals import Reason, Refusal, Refusals
from streamplg.node.stream import Stream
from streamplg.records import LARGEST, Array

MAX_PENDING_ACTIONS = 10_000  # of one stream, that wait for their tick
ACTION_BYTES = 256
_NOT_FINITE = f"sent a value that is infinite or beyond ±{LARGEST:g}"


class Intake:
    """Feeds the streams of a directory. `emit` gets each forecast, and `due` each loop's turn."""

    emit: Callable[[bytes], object]

    def __init__(
        self, directory: Directory, events: Events, refusals: Refusals, due: dict[Stream, None]
    ) -> None:
        self._directory, self._events, self._refusals = directory, events, refusals
        self._due = due

    def sample(self, stream: Stream, sample: wire.Sample, patient: bool) -> bool:
        """Take a sample. Return True, having done nothing, if `patient` and it is early."""
        seq, t, boot, y, u = sample.seq, sample.t, sample.boot, sample.y, sample.u
        if stream.pending:
            self.release_actions(stream, seq, boot)
        table = stream.table
        try:
            table.inlet.put(y, u)
        except DataError:
            table = self.resized(stream.name, sample).table
            table.inlet.put(y, None if u == [] else u)
        slot = table.slot
        slot[ROW] = stream.row
        slot[SEQ] = math.nan if seq is None else seq
        slot[TIME] = math.nan if t is None else t
        unusual = table.take(stream.page, 0, 1, boot, self._directory.now, patient)
        if unusual and not self._note_outcome(stream, table.slots[0]):
            return bool(slot[OUTCOME] == EARLY)
        if table.engine.commands:
            self._due[stream] = None
        table.encoded[...] = table.forecast
        mean, std, status = table.encoded_mean, table.encoded_std, wire.STATUSES[int(slot[STATUS])]
        forecast = wire.Forecast(int(slot[SEQ]), t, boot, mean, std, slot[SCORE], status, y, u)
        self.emit(stream.topic + wire.encode(forecast))
        if unusual:
            self._events.alarms(stream, table.slots[0])
        return False

    def resized(self, name: str, sample: wire.Sample) -> Stream:
        """Return the stream for a sample, in a table of the sample's sizes."""
        p, l = (len(part) if isinstance(part, list) else 1 for part in (sample.y, sample.u))
        return self.stream(name, None if sample.y is None else p, 0 if sample.u is None else l)

    def stream(self, name: str, p: int | None, l: int) -> Stream:
        known = self._directory.streams.get(name)
        before = known.table if known and known.samples else None
        stream = self._directory.stream(name, p, l)
        if before not in (None, stream.table):
            self._restarted(stream, "its first actions came, so it learns anew with them")
        return stream

    def action(self, name: str, action: wire.Action) -> None:
        u = np.array(action.u, dtype=float, ndmin=1)
        if not len(u):
            raise Refusal(Reason.WRONG_SIZE, f"{name[:60]!r} sent an empty action")
        if np.any(np.abs(u) > LARGEST):
            raise Refusal(Reason.NOT_FINITE, f"{name[:60]!r} {_NOT_FINITE}")
        stream = self.stream(name, None, len(u))
        if action.seq is None:
            stream.report(u)
            return
        self._directory.check_memory()
        if len(stream.pending) >= MAX_PENDING_ACTIONS:
            cause = f"{MAX_PENDING_ACTIONS} actions of {name!r} already wait for their samples"
            raise Refusal(Reason.OVER_LIMIT, cause)
        self.postpone(stream, action.seq, u)

    def postpone(self, stream: Stream, seq: float, u: Array) -> None:
        bisect.insort(stream.pending, (seq, u), key=lambda entry: entry[0])
        self._directory.postponing[stream] = None
        self._directory.bytes += ACTION_BYTES

    def drop_actions(self, stream: Stream) -> None:
        while stream.pending:
            self._drop_action(stream)

    def _drop_action(self, stream: Stream) -> None:
        self._directory.bytes -= ACTION_BYTES
        if len(stream.pending) == 1:
            del self._directory.postponing[stream]
        del stream.pending[0]

    def release_actions(self, stream: Stream, seq: float | None, boot: int | None) -> None:
        """Bring the waiting actions into force, up to the sample at `seq` or else the next one."""
        if seq is None:
            seq = stream.next_seq
        table, slot = stream.table, stream.table.slots[0]
        while stream.pending and stream.pending[0][0] <= seq:
            tick, u = stream.pending[0]
            if tick - 1 > stream.last_seq:  # the ticks of a gap before it had the old action
                if not stream.ticks_to(tick - 1, None, boot):  # the sample is of the boot before
                    return
                slot[:] = math.nan
                slot[[ROW, SEQ]] = stream.row, tick - 1
                if table.rule.options.held:
                    slot[SLOT_HEAD:][: table.p] = stream.values[table.at.last : table.at.scored]
                if table.take(stream.page, 0, 1, boot, self._directory.now):
                    self._note_outcome(stream, slot)
                    self._events.alarms(stream, slot)
            self._drop_action(stream)
            stream.report(u)

    def batch(
        self,
        topic: bytes,
        streams: list[Stream],
        edges: Sequence[int],
        columns: tuple[Array | float, Array | float, Array | float, Array, Array | float],
        boot: int | None,
        names: object = None,
    ) -> None:
        """Take samples that fit one table's slots, as columns row, seq, t, y and u.

        The streams between two `edges` share a page.
        `names` are those of the streams, perhaps encoded, if the answer is to carry them.
        """
        table, count = streams[0].table, len(streams)
        slots, split = table.slots[:count], SLOT_HEAD + table.p
        slots[:, ROW], slots[:, SEQ], slots[:, TIME] = columns[:3]
        slots[:, SLOT_HEAD:split], slots[:, split:] = columns[3:]
        means, stds, y, alarmed = table.means[:count], table.stds[:count], columns[3], []
        now, runs = self._directory.now, itertools.pairwise(edges)
        if sum(table.take(streams[first].page, first, end, boot, now) for first, end in runs):
            for k in np.flatnonzero(slots[:, OUTCOME]):
                self._note_outcome(streams[k], slots[k])
            alarmed = [(streams[k], slots[k]) for k in np.flatnonzero(slots[:, CHANGED])]
            if not (kept := slots[:, OUTCOME] < LATE).all():
                streams = [streams[k] for k in np.flatnonzero(kept)]
                slots, means, stds, y = slots[kept], means[kept], stds[kept], y[kept]
                names = names and [stream.name for stream in streams]
        if streams:
            seq, t, mean, std, score, y_sent, u_sent = (
                np.ascontiguousarray(values, wire.PACKED).ravel().data
                for values in (
                    *(slots[:, SEQ], slots[:, TIME], means, stds, slots[:, SCORE]),
                    *(y, slots[:, split:]),
                )
            )
            status = slots[:, STATUS].astype(np.uint8).data
            shape = (len(streams), table.rule.horizon, table.p)
            batch = wire.Batch(shape, seq, t, boot, mean, std, score, status, y_sent, u_sent, names)
            self.emit(topic + wire.encode(batch))
        for stream, slot in alarmed:
            self._events.alarms(stream, slot)
        if table.engine.commands:
            self._due.update(dict.fromkeys(streams))

    def _note_outcome(self, stream: Stream, slot: Array) -> bool:
        """Count or announce what came of a sample. Return whether it was taken."""
        outcome = slot[OUTCOME]
        if outcome == RESTARTED:
            why = "its sensor started anew, or was silent for too long"
            self._restarted(stream, why, int(slot[SEQ]))
        elif outcome == LATE:
            sent = f"t = {slot[TIME]}" if math.isnan(slot[SEQ]) else f"tick {slot[SEQ]:.0f}"
            cause = f"{stream.name!r} sent {sent} after tick {stream.last_seq:.0f}"
            self._refusals.add(Refusal(Reason.LATE, cause))
        elif outcome == NOT_FINITE:
            self._refusals.add(Refusal(Reason.NOT_FINITE, f"{stream.name!r} {_NOT_FINITE}"))
        return bool(outcome < LATE)

    def _restarted(self, stream: Stream, why: str, seq: int | None = None) -> None:
        self._events.send(stream, "restart", f"The filter restarted: {why}.", seq=seq)
