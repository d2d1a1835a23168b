"""The fields of a bulk message."""

import msgspec
import numpy as np

from streamplg import wire
from streamplg.node.refusals import Reason, Refusal
from streamplg.records import Array


def names_in(tick: wire.Tick) -> list[str]:
    names = msgspec.msgpack.decode(tick.streams, type=wire.Names)
    if len(set(names)) < len(names):
        raise Refusal(Reason.MALFORMED, "a tick names a stream twice")
    return names


def unpack(rows: int, **fields: bytes) -> list[Array]:
    """Return each packed field as an array of this many rows."""
    for name, data in fields.items():
        if not rows or len(data) % (8 * rows) or (name == "y" and not data):
            cause = f"{name} has {len(data)} bytes, which is not {rows} rows of float64"
            raise Refusal(Reason.MALFORMED, cause)
    return [np.frombuffer(data, wire.PACKED).reshape(rows, -1) for data in fields.values()]
