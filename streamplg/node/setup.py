"""How a node is set up, as plain data: a config file gives it, and a checkpoint stores it."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from streamplg import wire
from streamplg.kernels.psim.layout import Learner
from streamplg.node.alarms import Alarms
from streamplg.psim.designs import Features

Numbers: TypeAlias = float | list[float]
Positive: TypeAlias = Annotated[float, msgspec.Meta(gt=0)]


class Control(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The arguments of `PLQG`, and a command's seconds of validity."""

    setpoint: Numbers
    limits: tuple[Numbers, Numbers] | None = None
    rate: Numbers | None = None
    speed: float = 1.0
    measured: list[str] = []
    safe: Numbers | None = None
    valid: tuple[Numbers, Numbers] | None = None
    patience: int = 10
    mode: str = "automatic"
    ttl: float | None = None


class Online(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The arguments of the `PSIM` that a stream without a model learns."""

    features: Features = "mixed"
    learner: Learner = "leader"
    phi: Literal[1, 2] = 1


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """How a rule serves its streams."""

    horizon: int | None = None
    control: Control | None = None
    psim: Online | None = None
    dt: Annotated[float, msgspec.Meta(gt=0, le=1e12)] | None = None  # in place of the model's
    valid: tuple[Numbers, Numbers] | None = None
    sentinels: list[float] = []
    held: bool = False  # the sensor reports only changes
    reorder: Annotated[float, msgspec.Meta(ge=0, le=3600)] | None = None  # seconds
    silent: Positive | None = None  # seconds
    alarms: Alarms = Alarms()


class Recipe(msgspec.Struct, frozen=True):
    """All that a rule is built from."""

    pattern: str
    model: bytes | None  # its file
    options: Options


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    streams: wire.Count = 200_000
    memory_mb: wire.Count = 4096  # for the streams' states
    expire_hours: Positive = 720.0
    archive_mb: wire.Count = 1024


class Setup(msgspec.Struct, frozen=True):
    recipes: list[Recipe]
    limits: Limits = Limits()
    shard: tuple[int, int] = 0, 1  # which one the node is, and of how many
