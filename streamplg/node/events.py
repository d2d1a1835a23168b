"""What a node tells people about its streams."""

import math
from collections import Counter
from collections.abc import Callable

from streamplg import wire
from streamplg.kernels.streams import (
    ACTIVE,
    ALARM_KINDS,
    CHANGED,
    CULPRITS,
    SEQ,
    SLOT_HEAD,
)
from streamplg.node import alarms
from streamplg.node.stream import Stream
from streamplg.records import Array


def kinds_in(mask: float) -> list[str]:
    return [kind for bit, kind in enumerate(ALARM_KINDS) if int(mask) >> bit & 1]


class Events:
    emit: Callable[[bytes], object]

    def __init__(self) -> None:
        self.raised: Counter[str] = Counter()

    def send(
        self, stream: Stream, kind: str, message: str, active: bool = True, seq: int | None = None
    ) -> None:
        event = wire.Event(kind, active, stream.next_seq - 1 if seq is None else seq, message)
        self.emit(wire.frame("event", stream.name, event))
        self.raised[kind] += active

    def alarms(self, stream: Stream, slot: Array) -> None:
        """Announce each alarm that a sample has raised or cleared."""
        raised = kinds_in(slot[ACTIVE])
        for kind in kinds_in(slot[CHANGED]):
            if kind == "silent":
                message = "Values have come again."
            elif kind in raised:
                channel = int(slot[CULPRITS + ALARM_KINDS.index(kind)])
                name = stream.table.model.signals.observations[channel]
                message = alarms.describe(kind, True, name, float(slot[SLOT_HEAD + channel]))
            else:
                message = alarms.describe(kind, False, "", math.nan)
            self.send(stream, kind, message, kind in raised, int(slot[SEQ]))
