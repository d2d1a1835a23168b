"""What a node refuses, and its count of that."""

import enum
from collections import Counter


class Reason(enum.StrEnum):
    """Why a message, or one sample of it, was refused."""

    MALFORMED = enum.auto()
    TOO_LARGE = enum.auto()
    FORBIDDEN = enum.auto()
    BAD_NAME = enum.auto()
    UNMATCHED = enum.auto()
    WRONG_SIZE = enum.auto()
    NOT_FINITE = enum.auto()
    LATE = enum.auto()
    OVER_LIMIT = enum.auto()


class Refusal(Exception):
    """A sender's mistake. The node counts it and goes on."""

    def __init__(self, reason: Reason, cause: str) -> None:
        # A cause may quote the sender, and must still be short and be UTF-8.
        super().__init__(cause[:600].encode(errors="replace").decode())
        self.reason = reason


class Refusals:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.counts: Counter[Reason] = Counter()
        self.total = 0
        self.latest = ""
        self.unlogged: dict[Reason, str] = {}  # the latest cause for each reason

    def add(self, refusal: Refusal) -> None:
        self.counts[refusal.reason] += 1
        self.total += 1
        self.latest = self.unlogged[refusal.reason] = str(refusal)
