"""What became of a bridge's messages."""

import math
import time
from collections import Counter

import structlog

_FIRST, _PAUSE = 10, 5.0  # troubles of a kind that are all logged; then seconds between them
_log = structlog.get_logger()


class Tally(Counter[str]):
    """Counts by outcome. Troubles are logged too, but never in a flood."""

    def __init__(self) -> None:
        super().__init__()
        self._logged: dict[str, float] = {}

    def trouble(self, outcome: str, count: int = 1, **details: object) -> None:
        self[outcome] += count
        now = time.monotonic()
        if self[outcome] <= _FIRST or now - self._logged.get(outcome, -math.inf) >= _PAUSE:
            self._logged[outcome] = now
            _log.warning(outcome, **details, so_far=self[outcome])

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {what}" for what, count in self.items() if count) or "nothing"
