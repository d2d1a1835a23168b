"""Feeding a node, from Python."""

import contextlib
import functools
import secrets
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamplg import wire
from streamplg.errors import DataError, LinkError
from streamplg.records import Array, as_series
from streamplg.service.client import TIMEOUT, checked_name, encode
from streamplg.service.courier import connect
from streamplg.service.keys import Keys

_SERIES_BYTES = 2**16  # a long series goes in parts, so that other streams are served in between
_LATEST = 32  # ticks; a sample further behind may begin a new count


class Publisher:
    """Sends samples to a node. It waits for the node rather than drop one, up to `timeout`.

    On the node's `requests` endpoint, each sample counts once, even across a crash of the node.
    Samples without a `seq` or a `t` are numbered here, so that the node can count lost ones.
    """

    def __init__(
        self,
        endpoint: str = wire.DEFAULT_REQUESTS,
        timeout: float = TIMEOUT,
        *,
        keys: Keys | None = None,
    ) -> None:
        self._courier, self._timeout = connect(endpoint, timeout, keys), timeout
        self.boot = secrets.randbits(52)
        self.sent = 0  # messages
        self._next_seq: dict[str | bytes, int] = {}
        self._boots: dict[str | bytes, int] = {}  # of the streams whose count has started anew
        self._suspects: dict[str | bytes, int] = {}  # a last seq that was far behind

    @property
    def journalled(self) -> int:
        """How many of the messages sent the node has stored."""
        return self._courier.journalled

    @property
    def refused(self) -> int:
        """How many samples the node has refused. `cause` says why, for the latest."""
        return self._courier.refused

    @property
    def cause(self) -> str:
        return self._courier.cause

    def sample(
        self, stream: str, y: Any, u: Any = None, *, seq: int | None = None, t: float | None = None
    ) -> None:
        """Send one tick of one stream. None or NaN in `y` is a missing channel."""
        topic, (seq, boot) = _topic("sample", stream), self._stamp(stream, seq, t, 1)
        self._send(topic, wire.Sample(y, u, seq, t, boot))

    def forward(
        self, stream: str, y: Any, u: Any, seq: int | None, t: float | None, boot: int | None
    ) -> None:
        """Pass on another sensor's sample. Its clock outlasts this publisher, and is kept."""
        if seq is None and t is None:
            seq, own = self._stamp(stream, None, None, 1)
            boot = own ^ (boot or 0)
        self._send(_topic("sample", stream), wire.Sample(y, u, seq, t, boot))

    def action(self, stream: str, u: Any, *, seq: int | None = None) -> None:
        """Send the action that holds from tick `seq`, or from the stream's next sample."""
        self._send(_topic("action", stream), wire.Action(u, seq))

    def series(
        self,
        stream: str,
        y: ArrayLike,
        u: ArrayLike | None = None,
        *,
        seq: int | None = None,
        t: ArrayLike | None = None,
    ) -> None:
        """Send consecutive ticks of one stream: y (T, p), u (T, l) and t (T,)."""
        y = as_series(y, "y")
        columns = [y, _columns(u, "u", len(y)), _columns(t, "t", len(y))]
        topic = _topic("series", stream)
        first, boot = self._stamp(stream, seq, t, len(y))
        size = max(1, _SERIES_BYTES // (8 * sum(array.shape[1] for array in columns) or 1))
        for start in range(0, len(y), size):
            ys, us, ts = (_packed(array[start : start + size]) for array in columns)
            seq, ticks = None if first is None else first + start, min(size, len(y) - start)
            self._send(topic, wire.Series(ticks, ys, us, seq, ts, boot))

    def tick(
        self,
        label: str,
        streams: Sequence[str],
        y: ArrayLike,
        u: ArrayLike | None = None,
        *,
        seq: int | None = None,
        t: float | None = None,
    ) -> None:
        """Send one tick of many streams: y (streams, p) and u (streams, l), as the set `label`."""
        topic, names = _topic("tick", label), msgspec.Raw(encode(streams))
        ys, us = _packed(_columns(y, "y", len(streams))), _packed(_columns(u, "u", len(streams)))
        seq, boot = self._stamp(topic, seq, t, 1)
        self._send(topic, wire.Tick(names, ys, us, seq, t, boot))

    def flush(self) -> None:
        """Wait until the node has stored all that was sent."""
        self._courier.flush(self._timeout)

    def close(self) -> None:
        """Wait for the same, and end the connection."""
        self._courier.finish(self._timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self.close()
        else:  # which should be neither delayed nor hidden
            with contextlib.suppress(LinkError):
                self._courier.finish(min(self._timeout, 1.0))

    def _stamp(
        self, key: str | bytes, seq: int | None, t: object, ticks: int
    ) -> tuple[int | None, int]:
        """Return a message's seq and boot. With only a `t`, the node tells gaps from the times."""
        if seq is not None or t is None:
            expected = self._next_seq.get(key, 0)
            seq = expected if seq is None else seq
            # Our boot vouches for the count, so it changes where a node would see a new one.
            suspect = self._suspects.pop(key, seq)
            if seq < expected - 1 - _LATEST:
                if seq <= 1 or 0 < seq - suspect <= _LATEST:
                    self._boots[key], expected = secrets.randbits(52), seq
                else:
                    self._suspects[key] = seq
            self._next_seq[key] = max(expected, seq + ticks)
        return seq, self._boots.get(key, self.boot)

    def _send(self, topic: bytes, message: msgspec.Struct) -> None:
        frame = topic + encode(message)
        if len(frame) > wire.MAX_FRAME:
            raise DataError(f"a message holds at most {wire.MAX_FRAME} bytes, not {len(frame)}")
        self._courier.send(frame)
        self.sent += 1


@functools.lru_cache(2**16)
def _topic(kind: str, name: str) -> bytes:
    return wire.topic(kind, checked_name(name))


def _columns(values: ArrayLike | None, name: str, rows: int) -> Array:
    array = np.empty((rows, 0)) if values is None else as_series(values, name)
    if len(array) != rows:
        raise DataError(f"{name} must have {rows} rows, not {len(array)}")
    return array


def _packed(array: Array) -> bytes:
    return array.astype(wire.PACKED, copy=False).tobytes()
