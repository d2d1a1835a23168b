"""How far each sender's parcels have been taken, so that each counts once."""

from collections.abc import Callable, Iterable

import msgspec

from streamplg import wire
from streamplg.node.routing import Router

MAX_SESSIONS = 2**16  # the node forgets those that it heard from longest ago


class Sessions(msgspec.Struct):
    marks: dict[str, int] = {}  # the last parcel taken from each
    # After a change of shards: for each earlier set of shards, the mark that each had reached.
    inherited: dict[str, list[list[int]]] = {}

    def unwrap(
        self, session: str, parcel: wire.Parcel, handle: Callable[[bytes], None]
    ) -> wire.Receipt:
        """Handle a parcel's frames, if it is the session's next."""
        taken = max(self.marks.pop(session, 0), parcel.settled)
        if parcel.after <= taken < parcel.number:
            taken = parcel.number
            for frame in self._new_frames(session, parcel) if self.inherited else parcel.frames:
                handle(frame)
        self.marks[session] = taken
        if len(self.marks) > MAX_SESSIONS:
            del self.marks[oldest := next(iter(self.marks))]
            self.inherited.pop(oldest, None)
        return wire.Receipt(
            taken, parcel.attempt, taken < parcel.after, not parcel.frames, parcel.more
        )

    def _new_frames(self, session: str, parcel: wire.Parcel) -> Iterable[bytes]:
        frames = parcel.frames
        layers = [marks for marks in self.inherited.pop(session, []) if max(marks) >= parcel.number]
        for marks in layers:
            parts = (part for frame in frames for part in Router(len(marks)).parts(frame))
            frames = [frame for shard, frame in parts if marks[shard] < parcel.number]
        if layers:
            self.inherited[session] = layers
        return frames

    def copy(self) -> "Sessions":
        return Sessions(dict(self.marks), dict(self.inherited))
