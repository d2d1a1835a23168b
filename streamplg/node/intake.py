"""From decoded samples to forecasts, commands and events."""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from streamplg import wire
from streamplg.errors import DataError
from streamplg.kernels.streams import (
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
from streamplg.node.directory import Directory, Stream
from streamplg.node.loops import Loops
from streamplg.node.rules import MAX_PENDING_ACTIONS, Reason, Refusal
from streamplg.records import LARGEST, Array

_NOT_FINITE = f"sent a value that is infinite or beyond ±{LARGEST:g}"


class Intake:
    """Feeds the streams of a directory. `emit` gets each frame that results."""

    def __init__(self, directory: Directory, loops: Loops, emit: Callable[[bytes], object]) -> None:
        self._directory, self._due, self._emit = directory, loops.due, emit
        self.refusals: Counter[Reason] = Counter()
        self.causes: dict[Reason, str] = {}  # of the latest refusal for each reason
        self.restarts = 0

    def refuse(self, refusal: Refusal) -> None:
        self.refusals[refusal.reason] += 1
        self.causes[refusal.reason] = str(refusal)

    def sample(self, stream: Stream, sample: wire.Sample) -> None:
        seq, t, boot = sample.seq, sample.t, sample.boot
        if stream.pending:
            self.release_actions(stream, seq, boot)
        table = stream.table
        try:
            table.inlet.put(sample.y, sample.u)
        except DataError:
            table = self.resized(stream.name, sample).table
            table.inlet.put(sample.y, None if sample.u == [] else sample.u)
        slot = table.slot
        slot[ROW] = stream.row
        slot[SEQ] = math.nan if seq is None else seq
        slot[TIME] = math.nan if t is None else t
        if table.take(1, boot) and not self._note_outcome(stream, table.slots[0]):
            return
        seq = int(slot[SEQ])
        if table.engine.commands:
            self._due[stream] = None
        table.encoded[...] = table.forecast
        mean, std, status = table.encoded_mean, table.encoded_std, int(slot[STATUS])
        forecast = wire.Forecast(seq, t, boot, mean, std, slot[SCORE], wire.STATUSES[status])
        self._emit(stream.topic + wire.encode(forecast))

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
            stream.table.report(stream.row, u)
            return
        self._directory.check_memory()
        if len(stream.pending) >= MAX_PENDING_ACTIONS:
            cause = f"{MAX_PENDING_ACTIONS} actions of {name!r} already wait for their samples"
            raise Refusal(Reason.OVER_LIMIT, cause)
        bisect.insort(stream.pending, (action.seq, u), key=lambda entry: entry[0])
        self._directory.pending_actions += 1

    def release_actions(self, stream: Stream, seq: float | None, boot: int | None) -> None:
        """Bring the waiting actions into force, up to the sample at `seq` or else the next one."""
        if seq is None:
            seq = stream.next_seq
        table = stream.table
        while stream.pending and stream.pending[0][0] <= seq:
            tick, u = stream.pending.pop(0)
            self._directory.pending_actions -= 1
            if tick - 1 > stream.last_seq:  # the ticks of a gap before it had the old action
                table.slots[0] = math.nan
                table.slots[0, [ROW, SEQ]] = stream.row, tick - 1
                if table.take(1, boot):
                    self._note_outcome(stream, table.slots[0])
            table.report(stream.row, u)

    def batch(
        self,
        topic: bytes,
        streams: Sequence[Stream],
        columns: tuple[Array | float, Array | float, Array | float, Array, Array | float],
        boot: int | None,
        named: bool,
    ) -> None:
        """Take samples that fit one table's slots, given as columns row, seq, t, y and u."""
        table, count = streams[0].table, len(streams)
        slots, split = table.slots[:count], SLOT_HEAD + table.p
        slots[:, ROW], slots[:, SEQ], slots[:, TIME] = columns[:3]
        slots[:, SLOT_HEAD:split], slots[:, split:] = columns[3:]
        means, stds = table.means[:count], table.stds[:count]
        if table.take(count, boot):
            kept = [self._note_outcome(*pair) for pair in zip(streams, slots, strict=True)]
            streams = [stream for stream, keep in zip(streams, kept, strict=True) if keep]
            slots, means, stds = slots[kept], means[kept], stds[kept]
        if streams:
            seq, t, mean, std, score = (
                np.ascontiguousarray(values, wire.PACKED).data
                for values in (slots[:, SEQ], slots[:, TIME], means, stds, slots[:, SCORE])
            )
            status = slots[:, STATUS].astype(np.uint8).data
            names = [stream.name for stream in streams] if named else None
            shape = (len(streams), table.rule.horizon, table.p)
            batch = wire.Batch(shape, seq, t, boot, mean, std, score, status, names)
            self._emit(topic + wire.encode(batch))
        if table.engine.commands:
            self._due.update(dict.fromkeys(streams))

    def _note_outcome(self, stream: Stream, slot: Array) -> bool:
        """Count or announce what came of a sample. Return whether it was taken."""
        outcome = slot[OUTCOME]
        if outcome == RESTARTED:
            self._restarted(stream, "its sensor started anew, or was silent for too long")
        elif outcome == LATE:
            cause = f"{stream.name!r} sent tick {slot[SEQ]:.0f} after tick {stream.last_seq:.0f}"
            self.refuse(Refusal(Reason.LATE, cause))
        elif outcome == NOT_FINITE:
            self.refuse(Refusal(Reason.NOT_FINITE, f"{stream.name!r} {_NOT_FINITE}"))
        return bool(outcome < LATE)

    def _restarted(self, stream: Stream, why: str) -> None:
        event = wire.Event("restart", True, stream.next_seq - 1, f"The filter restarted: {why}.")
        self._emit(wire.frame("event", stream.name, event))
        self.restarts += 1
