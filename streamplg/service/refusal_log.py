"""Logging why messages are refused, but not so often as to flood the log."""

import structlog

from streamplg.node.refusals import Reason, Refusals

_EVERY = 5.0  # seconds, for each reason

log = structlog.get_logger()


class RefusalLog:
    def __init__(self, refusals: Refusals) -> None:
        self._refusals = refusals
        self._logged: dict[Reason, tuple[int, float]] = {}  # the count then, and when

    def tend(self, now: float) -> None:
        refusals = self._refusals
        for reason in list(refusals.unlogged):
            count, when = self._logged.get(reason, (0, now - _EVERY - 1))
            if now - when >= _EVERY:
                total, cause = refusals.counts[reason], refusals.unlogged.pop(reason)
                log.warning("refused", reason=reason.value, count=total - count, latest=cause)
                self._logged[reason] = total, now
