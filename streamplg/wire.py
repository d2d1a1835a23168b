"""The messages between sensors, nodes and subscribers.

A message is one ZeroMQ frame: `kind/stream`, a NUL byte, and a MessagePack map. Unknown keys are
ignored. Packed arrays are little-endian float64 in row order, with NaN where a value is missing.
"""

import math
from collections.abc import Iterable
from typing import Annotated, TypeAlias

import msgspec

DEFAULT_LISTEN = "tcp://127.0.0.1:5555"
DEFAULT_PUBLISH = "tcp://127.0.0.1:5556"
DEFAULT_REQUESTS = "tcp://127.0.0.1:5557"
DEFAULT_METRICS = "127.0.0.1:9464"

MAX_FRAME = 2**24  # bytes
MAX_NAME = 255  # bytes of UTF-8
PACKED = "<f8"

# A forecast's status. A batch packs each as its index here, in one byte.
STATUSES = ("ok", "warming")

Values: TypeAlias = float | list[float | None] | None
Seq: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**52), le=2**52)]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]


class Sample(msgspec.Struct, omit_defaults=True, gc=False):
    """`sample/NAME`: one tick of one stream."""

    y: Values
    u: Values = None
    seq: Seq | None = None
    t: float | None = None
    boot: int | None = None


class Action(msgspec.Struct, omit_defaults=True):
    """`action/NAME`: the action from tick `seq` on, or from the next sample."""

    u: float | list[float | None]
    seq: Seq | None = None


class Series(msgspec.Struct, omit_defaults=True):
    """`series/NAME`: consecutive ticks of one stream, from tick `seq`."""

    ticks: Count
    y: bytes  # (ticks, p)
    u: bytes = b""  # (ticks, l)
    seq: Seq | None = None
    t: bytes = b""  # (ticks,)
    boot: int | None = None


class Tick(msgspec.Struct, omit_defaults=True):
    """`tick/LABEL`: one tick of many streams. The label is the sender's name for the set."""

    streams: msgspec.Raw  # a list of names, decoded only when it differs from the label's last
    y: bytes  # (streams, p)
    u: bytes = b""  # (streams, l)
    seq: Seq | None = None
    t: float | None = None
    boot: int | None = None


class Forecast(msgspec.Struct, gc=False):
    """`forecast/NAME`: the next observations after the sample with this `seq`."""

    seq: int
    t: float | None
    boot: int | None
    mean: list[list[float]] | msgspec.Raw
    std: list[list[float]] | msgspec.Raw
    score: float
    status: str


class Batch(msgspec.Struct):
    """`forecasts/NAME` or `tick-forecasts/LABEL`: packed forecasts for a part of a bulk message."""

    shape: tuple[int, int, int]  # of mean and std: samples, horizon, p
    seq: memoryview
    t: memoryview
    boot: int | None
    mean: memoryview
    std: memoryview
    score: memoryview
    status: memoryview
    streams: list[str] | None = None  # of a tick


class Command(msgspec.Struct):
    """`command/NAME` or `shadow/NAME`: the action for tick `seq`, valid `ttl` s from receipt."""

    u: list[float]
    seq: int
    ttl: float


class Steering(msgspec.Struct, omit_defaults=True):
    """`setpoint/NAME` or `mode/NAME`: a request to change a loop. `u` is held in manual mode."""

    setpoint: Values = None
    mode: str | None = None
    u: Values = None


class Event(msgspec.Struct):
    """`event/NAME`: something about the stream that a person should know."""

    kind: str
    active: bool
    seq: int
    message: str


encode = msgspec.msgpack.Encoder().encode


def topic(kind: str, name: str) -> bytes:
    """Return the start of a frame. Its NUL keeps a subscription to `temp1` from `temp10`."""
    return f"{kind}/{name}\0".encode()


def frame(kind: str, name: str, message: object) -> bytes:
    return topic(kind, name) + encode(message)


def listed(numbers: Iterable[float]) -> list[float | None]:
    """Return numbers as a message holds them, with None for NaN."""
    return [None if math.isnan(number) else float(number) for number in numbers]


def is_name(name: str) -> bool:
    """Whether a stream may be called this. Names reach logs and terminals, so must print."""
    return name.isprintable() and 0 < len(name.encode()) <= MAX_NAME
