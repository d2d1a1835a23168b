"""Frames that came before their turn wait here a little, for those that should precede them."""

import bisect
import math
from collections.abc import Callable

from streamplg.kernels.clock import MAX_GAP, WINDOW
from streamplg.node.directory import Directory
from streamplg.node.stream import Early, Stream

_MAX_BYTES = 2**26  # of all waiting frames
_SHORTEST_WAIT = 0.005  # seconds between looks


def _position(early: Early) -> float:
    return (early.t if early.seq is None else early.seq) or 0.0


class Waiting:
    """A bulk frame waits whole, for its first stream. `take` handles a frame whatever its turn."""

    def __init__(self, directory: Directory, take: Callable[[bytes], None]) -> None:
        self._directory, self._take = directory, take
        self.streams: dict[Stream, None] = {}
        self.due = math.inf
        self._bytes = 0

    def keeps(
        self, stream: Stream, seq: int | None, t: float | None, boot: int | None, frame: bytes
    ) -> bool:
        """Keep a frame if it is early. If not, take it, and then call `follow`."""
        if not stream.table.rule.reorder:
            return False
        ticks = stream.ticks_to(seq, t, boot)
        if ticks > MAX_GAP or (seq is None and t is None):  # nothing that waits comes after it
            self.release(stream)
        if not 1 < ticks <= MAX_GAP:
            return False
        self.add(
            stream, Early(seq, t, boot, self._directory.now + stream.table.rule.reorder, frame)
        )
        if len(stream.early) > WINDOW or self._bytes > _MAX_BYTES:
            self._take_first(stream)
            self.follow(stream)
        return True

    def add(self, stream: Stream, early: Early) -> None:
        bisect.insort(stream.early, early, key=_position)
        self.streams[stream] = None
        self.due = min(self.due, early.until)
        self._bytes += len(early.frame)

    def follow(self, stream: Stream) -> None:
        """Take the frames whose turn has come."""
        while stream.early and stream.ticks_to(*stream.early[0][:3]) <= 1:
            self._take_first(stream)

    def release(self, stream: Stream) -> None:
        while stream.early:
            self._take_first(stream)

    def look(self, now: float) -> bool:
        """Give up on the samples that others have waited for long enough."""
        self.due, acted = math.inf, False
        for stream in list(self.streams):
            while stream.early and (until := min(early.until for early in stream.early)) <= now:
                self._take_first(stream)
                self.follow(stream)
                acted = True
            if stream.early:
                self.due = min(self.due, max(until, now + _SHORTEST_WAIT))
        return acted

    def _take_first(self, stream: Stream) -> None:
        frame = stream.early.pop(0).frame
        self._bytes -= len(frame)
        if not stream.early:
            del self.streams[stream]
        self._take(frame)
