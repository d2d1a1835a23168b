"""A node together with all that it writes to disk."""

import math
import time
from pathlib import Path

import structlog

from streamplg.node import Node, Setup
from streamplg.node.steps import Step, repeat
from streamplg.storage.journal import Journal
from streamplg.storage.recording import record
from streamplg.storage.store import Store

log = structlog.get_logger()


class Ledger:
    """Recovers a node, and takes down each step that is done to it.

    Without a store, nothing is kept, and a step counts as safe once it is done.
    """

    def __init__(self, setup: Setup, store: Store | None, recording: Path | None) -> None:
        self.store, self._recording = store, recording
        self.unsure: list[bytes] = []  # outputs from before the start that may have been missed
        if store:
            self.node, self.unsure, _ = store.open(setup)
        else:
            self.node = Node(lambda _: None)
            self.node.changes.set_up(setup, live=False)
        self._journals = [store.journal] if store else []
        self._recorder: Journal | None = None
        self._origin = math.nan

    def start(self, setup: Setup) -> None:
        """Start the node's clock, and change to the setup that it has been given this time."""
        if self._recording:
            self._recorder = record(self._recording, self.node)
            self._journals.append(self._recorder)
        now = self.node.directory.now
        self._origin = time.monotonic() - now
        step = Step(now, setup=setup, epoch=time.time() - now)
        repeat(self.node, step)
        self.note(step)

    def tick(self) -> float:
        """Bring the node's clock up to date, and return it."""
        now = self.node.directory.now = time.monotonic() - self._origin
        return now

    def note(self, step: Step, size: int = 0) -> None:
        for journal in self._journals:
            journal.append(step, size)

    def promise(self, seconds: float) -> int:
        """Have the steps so far made safe within `seconds`, and return a mark for `is_settled`."""
        if self.store is None:
            return 0
        self.store.journal.sync_within(seconds)
        return self.store.journal.steps

    def is_settled(self, mark: int) -> bool:
        """Whether the steps up to a mark are safe, or else `error` says why they are not."""
        return self.store is None or self.store.journal.synced >= mark or bool(self.store.error)

    @property
    def error(self) -> str | None:
        return self.store.error if self.store else None

    def check_owner(self) -> None:
        if self.store:
            self.store.check_owner()

    def tend(self, work: float) -> None:
        if self.store:
            self.store.tend(work)
        if self._recorder and self._recorder.failures:
            log.error("the recording has ended early", cause=self._recorder.error)
            self._journals.remove(self._recorder)
            self.close()

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
            self._recorder = None
