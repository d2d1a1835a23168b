"""Which shard of a cluster a stream belongs to, and so where each part of a frame goes."""

import zlib

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamplg import wire
from streamplg.node.packed import names_in, unpack
from streamplg.node.refusals import Refusal

_REMEMBERED = 2**26  # bytes of rosters
_Share = tuple[int, msgspec.Raw, NDArray[np.intp]]  # a shard, its streams, and their places


def shard_of(name: bytes, shards: int) -> int:
    """The same in every process and every version, since stored state depends on it."""
    return (zlib.crc32(name) * 0x9E3779B1 & 0xFFFFFFFF) * shards >> 32  # a CRC alone is linear


class Router:
    def __init__(self, shards: int) -> None:
        self._shards, self._remembered = shards, 0
        self._rosters: dict[bytes, tuple[int, list[_Share]]] = {}

    def parts(self, frame: bytes) -> list[tuple[int, bytes]]:
        """Return each shard's part. A frame that is not valid goes whole, for a shard to refuse."""
        topic = wire.topic_of(frame)
        kind, _, name = topic[:-1].partition(b"/")
        if kind == b"tick":
            try:
                return self._tick_parts(topic, frame)
            except (Refusal, *wire.MALFORMED):
                pass
        return [(shard_of(name, self._shards), frame)]

    def _tick_parts(self, topic: bytes, frame: bytes) -> list[tuple[int, bytes]]:
        tick = msgspec.msgpack.decode(memoryview(frame)[len(topic) :], type=wire.Tick)
        count, shares = self._rosters.get(bytes(tick.streams)) or self._share_out(tick)
        y, u = unpack(count, y=tick.y, u=tick.u)
        parts = []
        for shard, tick.streams, places in shares:
            tick.y, tick.u = y[places].tobytes(), u[places].tobytes()
            parts.append((shard, topic + wire.encode(tick)))
        return parts

    def _share_out(self, tick: wire.Tick) -> tuple[int, list[_Share]]:
        names, roster = names_in(tick), bytes(tick.streams)
        homes = np.array([shard_of(name.encode(), self._shards) for name in names])
        shares = []
        for shard in np.unique(homes).tolist():
            places = np.flatnonzero(homes == shard)
            shares.append((shard, msgspec.Raw(wire.encode([names[k] for k in places])), places))
        self._remembered += len(roster) + 8 * len(names) + 512 * (1 + len(shares))
        if self._remembered > _REMEMBERED:
            self._rosters.clear()
            self._remembered = 0
        self._rosters[roster] = len(names), shares
        return len(names), shares
