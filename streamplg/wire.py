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
MAX_PARCEL = MAX_FRAME + 2**10  # so that it can hold the largest frame
MAX_NAME = 255  # bytes of UTF-8
MAX_TICK = 2**18  # streams in one tick
PACKED = "<f8"

# A forecast's status. A batch packs each as its index here, in one byte.
STATUSES = ("ok", "warming")
FEEDS = ("sample", "action", "series", "tick")  # the kinds of frame that feed streams

# A list is refused by its length before it is read: a byte of it may take 30 in memory.
_SHORT = msgspec.Meta(max_length=2**16)
Channels: TypeAlias = Annotated[list[float | None], _SHORT]
Names: TypeAlias = Annotated[list[str], msgspec.Meta(max_length=MAX_TICK)]
Values: TypeAlias = float | Channels | None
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

    u: float | Channels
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


class Stamp(msgspec.Struct):
    """Which sample a frame begins with. A node acknowledges a frame with this."""

    seq: Seq | None = None
    boot: int | None = None


class Parcel(msgspec.Struct, omit_defaults=True, gc=False):
    """`parcel/SESSION`: frames that count once, however often they are sent.

    A parcel without frames, whose `number` equals its `after`, only asks for a receipt.
    """

    number: Seq
    after: Seq  # the number of the parcel before it
    settled: Seq  # the sender has none up to this number any more
    frames: Annotated[list[bytes], _SHORT]
    attempt: Seq = 0  # rises each time that the sender goes back
    age: float = 0.0  # seconds for which the sender has held it
    more: bool = False  # whether others follow at once


class Receipt(msgspec.Struct, omit_defaults=True):
    """`parcel/SESSION`: the node has taken every parcel up to `number`."""

    number: int = -1  # with an `error` alone, the parcel was refused
    attempt: int = 0
    missing: bool = False  # a later one came out of turn, so the sender must go back
    asked: bool = False  # for, by a parcel without frames
    more: bool = False  # as the parcel said
    error: str | None = None  # why they are not journalled, if they are not
    refused: int = 0  # samples, since the last receipt
    cause: str | None = None  # of the latest refusal


class Forecast(msgspec.Struct, gc=False):
    """`forecast/NAME`: the next observations after the sample with this `seq`."""

    seq: int
    t: float | None
    boot: int | None
    mean: list[list[float]] | msgspec.Raw
    std: list[list[float]] | msgspec.Raw
    score: float
    status: str
    y: Values  # as the sample had them
    u: Values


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
    y: memoryview
    u: memoryview
    streams: object = None  # of a tick: a list of names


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


class Listing(msgspec.Struct):
    """`streams/`: a request for the streams whose names hold `search`, the most troubled first."""

    search: str = ""
    limit: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 100
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0


class ModelChange(msgspec.Struct):
    """`model/NAME`: serve the stream with this model file. Without one, send the stream's."""

    file: bytes | None = None


class Reload(msgspec.Struct):
    """`reload/`: a request to read the config again, and to apply it or only to `check` it."""

    check: bool = False


class Event(msgspec.Struct):
    """`event/NAME`: something about the stream that a person should know."""

    kind: str
    active: bool
    seq: int
    message: str


# What decoding raises for a frame that is not what it should be.
MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)

encode = msgspec.msgpack.Encoder().encode


def topic(kind: str, name: str) -> bytes:
    """Return the start of a frame. Its NUL keeps a subscription to `temp1` from `temp10`."""
    return f"{kind}/{name}\0".encode(errors="surrogateescape")


def frame(kind: str, name: str, message: object) -> bytes:
    return topic(kind, name) + encode(message)


def topic_of(frame: bytes) -> bytes:
    """Return the start of a frame, cut short if it is longer than any valid topic."""
    return frame[: 2 * MAX_NAME].partition(b"\0")[0] + b"\0"


def split(frame: bytes) -> tuple[str, str, bytes]:
    """Return a frame's kind, name and body. A topic that is not UTF-8 gets a name that is bad."""
    topic, _, body = frame.partition(b"\0")
    kind, _, name = topic[: 2 * MAX_NAME].decode(errors="surrogateescape").partition("/")
    return kind, name, body


def listed(numbers: Iterable[float]) -> list[float | None]:
    """Return numbers as a message holds them, with None for NaN."""
    return [None if math.isnan(number) else float(number) for number in numbers]


def is_name(name: str) -> bool:
    """Whether a stream may be called this. Names reach logs and terminals, so must print."""
    return name.isprintable() and 0 < len(name.encode()) <= MAX_NAME
