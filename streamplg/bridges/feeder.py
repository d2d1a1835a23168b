"""The node's side of an incoming bridge."""

import math
import queue
import threading
import time

import structlog

from streamplg.bridges.payloads import ABSENT, Reading
from streamplg.bridges.tally import Tally
from streamplg.service.keys import Keys
from streamplg.service.publisher import Publisher

FOREVER = 2e6  # seconds: the longest wait that ZeroMQ can state
_ROOM = 100_000  # readings that wait for the node
_OVERDUE = 3.0  # seconds
_log = structlog.get_logger()


class Feeder:
    """Takes readings to a node, and counts those that it has journalled.

    It waits for the node in a thread of its own, so that the feed's side stays alive meanwhile.
    When `hurry` readings are unconfirmed, it asks the node to journal them at once.
    """

    def __init__(self, endpoint: str, keys: Keys | None, hurry: float = math.inf) -> None:
        self.tally, self.added, self.journalled = Tally(), 0, 0
        self._batch: list[Reading] = []
        self._batches: queue.SimpleQueue[list[Reading]] = queue.SimpleQueue()
        self._publisher: Publisher | None = None
        self._error: Exception | None = None
        self._endpoint, self._waiting_since, self._overdue = endpoint, time.monotonic(), False
        threading.Thread(target=self._run, args=(keys, hurry), daemon=True).start()

    @property
    def full(self) -> bool:
        return self.added - self.journalled >= _ROOM

    @property
    def patience(self) -> float:
        """How long the feed's side may sleep before it calls `deliver` again."""
        return 0.002 if self.journalled < self.added and not self._overdue else 0.1

    def add(self, reading: Reading) -> None:
        self._batch.append(reading)
        self.added += 1

    def deliver(self) -> None:
        """Start what was added on its way, and bring the counts up to date."""
        if self._error:
            raise self._error
        now, before = time.monotonic(), self.journalled
        if self._publisher:
            self.journalled, refused = self._publisher.journalled, self._publisher.refused
            if more := refused - self.tally["refused by the node"]:
                self.tally.trouble("refused by the node", more, cause=self._publisher.cause)
            self.tally["taken"] = self.journalled - refused
        if self.journalled > before or self.journalled == self.added - len(self._batch):
            self._waiting_since = now
        if self._batch:
            self._batches.put(self._batch)
            self._batch = []
        overdue = now - self._waiting_since > _OVERDUE
        if overdue and not self._overdue:
            _log.warning("waiting for the node; check it, its disk and the keys", at=self._endpoint)
        elif self._overdue and not overdue:
            _log.info("the node answers", at=self._endpoint)
        self._overdue = overdue

    def finish(self, seconds: float) -> bool:
        """Wait for the node to journal all that was added, and return whether it has."""
        deadline = time.monotonic() + seconds
        self.deliver()
        while self.journalled < self.added and time.monotonic() < deadline:
            time.sleep(self.patience)
            self.deliver()
        return self.journalled == self.added

    def _run(self, keys: Keys | None, hurry: float) -> None:
        try:
            self._publisher = publisher = Publisher(self._endpoint, FOREVER, keys=keys)
            while True:
                for stream, y, u, seq, t, boot in self._batches.get():
                    if y is ABSENT:
                        publisher.action(stream, u, seq=seq)
                    else:
                        publisher.forward(stream, y, u, seq, t, boot)
                if self._batches.empty() and publisher.sent - publisher.journalled >= hurry:
                    publisher.flush()
        except Exception as error:
            self._error = error
