"""Steps on their way to disk. A thread writes them, so that a slow disk never holds up the node."""

import contextlib
import io
import math
import os
import threading
import time
from collections import deque
from pathlib import Path

from streamplg.node.steps import Step
from streamplg.storage import chunks

_PAUSE = 0.005  # seconds between writes, so that each carries many steps
_SYNC_WITHIN = 1.0  # seconds, if nobody waits
_MAX_BACKLOG = 2**28  # bytes that wait for the disk
_STEP_BYTES = 32


class Journal:
    """After a failure it drops steps until the next `switch`, since a file must have no hole."""

    def __init__(self, path: Path) -> None:
        self.steps = self.synced = 0  # how many were appended, and how many are safe or dropped
        self.bytes = 0  # about, of all that were appended
        self.failures, self.error = 0, ""
        self._queue: deque[Step | tuple[Path, bool]] = deque([(path, True)])
        self._drained, self._dropping = 0, False
        self._sync_at, self._closing = math.inf, False
        self._file: io.BufferedWriter | None = None
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="journal", daemon=True)
        self._thread.start()

    def append(self, step: Step, size: int) -> None:
        if self.bytes - self._drained > _MAX_BACKLOG:
            self.give_up("the disk does not keep up")
        if not self._dropping:
            self._queue.append(step)
            self.bytes += size + _STEP_BYTES
            self.steps += 1
            if not self._wake.is_set():
                self._wake.set()

    def sync_within(self, seconds: float) -> None:
        if (deadline := time.monotonic() + seconds) < self._sync_at:
            self._sync_at = deadline
            self._wake.set()

    def switch(self, path: Path, follows: bool) -> None:
        """Go on in another file, which `follows` unless steps have been lost."""
        self._queue.append((path, follows))
        self._dropping = False
        self._wake.set()

    def give_up(self, cause: str) -> None:
        if not self._dropping:
            self._dropping, self.error = True, cause
            self.failures += 1

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join()

    def _run(self) -> None:
        written, last = 0, False
        while not last:
            self._wake.wait(min(max(self._sync_at - time.monotonic(), 0.0), 60.0))
            self._wake.clear()
            last, now, size = self._closing, time.monotonic(), self.bytes
            # Settle this before taking steps, so that a sync covers all who had asked for it.
            if sync := last or now >= self._sync_at:
                self._sync_at = math.inf
            steps: list[Step] = []
            for _ in range(len(self._queue)):
                if isinstance(item := self._queue.popleft(), Step):
                    steps.append(item)
                    written += 1
                else:
                    self._write(steps, sync=True)
                    steps = []
                    self._open(*item)
            self._write(steps, sync)
            self._drained = size
            if sync:
                self.synced = written
            elif written > self.synced and self._sync_at == math.inf:
                self.sync_within(_SYNC_WITHIN)
            if not last:
                time.sleep(_PAUSE)
        self._shut()

    def _open(self, path: Path, follows: bool) -> None:
        self._shut()
        try:
            self._file = path.open("ab")
            if not self._file.tell():
                self._file.write(chunks.title("journal", follows))
                self._file.flush()
            chunks.sync_folder(path.parent)
        except OSError as error:
            self._fail(error, 0)

    def _write(self, steps: list[Step], sync: bool) -> None:
        if self._file:
            whole = self._file.tell()
            try:
                if steps:
                    self._file.write(chunks.chunk(steps))
                    self._file.flush()
                if sync:
                    os.fsync(self._file.fileno())
                    Path(self._file.name).stat()  # it is not safe if it was removed or taken over
            except OSError as error:
                self._fail(error, whole)

    def _fail(self, error: OSError, whole: int) -> None:
        """Cut the file back to its first `whole` bytes, and leave it."""
        file = self._file
        self._shut()
        with contextlib.suppress(OSError):
            if file and whole:
                os.truncate(file.name, whole)
            elif file and Path(file.name).stat().st_size <= len(chunks.title("journal")):
                Path(file.name).unlink()
        self.error = f"{error.filename or (file and file.name)}: {error.strerror}"
        self.failures += 1

    def _shut(self) -> None:
        file, self._file = self._file, None
        with contextlib.suppress(OSError):
            if file:
                file.close()
