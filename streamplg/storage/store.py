"""A state directory, while a node runs on it."""

import contextlib
import fcntl
import math
import os
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

import structlog

from streamplg.errors import StorageError
from streamplg.node import Node, Setup
from streamplg.node.archive import Archive
from streamplg.node.snapshot import Snapshot
from streamplg.storage.archives import Archives
from streamplg.storage.journal import Journal
from streamplg.storage.recording import write_snapshot
from streamplg.storage.recovery import Recovered, file_of, generations, recover
from streamplg.storage.shards import gather
from streamplg.storage.upgrade import upgrade

# A checkpoint is due after any of these. A large state raises the first two, so that checkpoints
# stay a small share of the work.
_WORK, _JOURNAL_BYTES, _SECONDS = 2.0, 2**26, 300.0  # work is the seconds that a restart repeats
_BYTES_PER_WORK, _MOST_WORK = 1e7, 60.0
_RETRY = 5.0  # seconds after a failure
_LINGER = 0.2  # seconds for the outputs before a checkpoint to leave, as no restart repeats them

log = structlog.get_logger()


def lock(path: Path, complaint: str, *, shared: bool = False) -> IO[str]:
    """Hold a lock until the result is closed, or the process ends."""
    file = path.open("a+")
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise StorageError(complaint) from None
    return file


class Store:
    """Call `open`, append every step to `journal`, call `tend` between steps, and `close`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder, self._lock = folder, lock(folder / "lock", f"another node is using {folder}")
        self.archives = Archives(folder)
        self.checkpoints = self._failures = 0
        self.checkpoint_time = time.monotonic()
        self._unwritten: deque[Archive] = deque()
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._job: Future[None] | None = None
        self._failing, self._retry_at = False, -math.inf
        self._reported = 0  # of the journal's failures
        self._work = 0.0
        self._unanchored: Path | None = None  # a journal after a hole, until it has its checkpoint
        # The journal's bytes and failures at the last checkpoint, and at the one being written.
        self._cut = self._next_cut = 0, 0

    def open(self, setup: Setup) -> Recovered:
        """Return the node that the directory holds, or else a new one with this setup."""
        for pattern in ("[0-9]*.checkpoint.*.tmp", "archive/[0-9]*.archive.*.tmp"):
            for draft in self.folder.glob(pattern):
                draft.unlink()
        gather(self.folder, setup)
        stored = [*generations(self.folder, "checkpoint"), *generations(self.folder, "journal")]
        self._generation = max(stored, default=0) + 1
        for generation in generations(self.folder, "journal"):  # a kill leaves them in the cache
            with file_of(self.folder, generation, "journal").open("rb") as file:
                os.fsync(file.fileno())
        found = recover(self.folder, self._unwritten.append)
        if found is None:
            found = Recovered(Node(lambda _: None), [], {})
            found.node.changes.set_up(setup, live=False)
            upgrade(self.folder, found.node)
            path = file_of(self.folder, self._generation, "checkpoint")
            write_snapshot(path, "checkpoint", Snapshot(found.node))
        self._node, self._damaged = found.node, list(found.damage)
        self._node.changes.keep = self._keep
        self._failures += len(found.damage)
        self.journal = Journal(file_of(self.folder, self._generation, "journal"))
        self._work = math.inf  # so that the next start need not repeat the same steps
        return found

    @property
    def error(self) -> str | None:
        """Why a crash would lose the latest steps, if it would."""
        return self.journal.error if self.journal.failures > self._cut[1] else None

    @property
    def failing(self) -> bool:
        return self._failing or self.error is not None

    @property
    def failures(self) -> int:
        return self._failures + self.journal.failures

    @property
    def journal_bytes(self) -> int:
        return self.journal.bytes - self._cut[0]

    def tend(self, work: float) -> None:
        """Begin a checkpoint if one is due. `work` is the seconds spent on the latest steps."""
        self._work += work
        if self.journal.failures > self._reported:
            self._reported = self.journal.failures
            log.error("cannot journal; the last good state is kept", cause=self.journal.error)
        size, now = self._node.directory.bytes, time.monotonic()
        most = max(_JOURNAL_BYTES, size)
        if self.journal_bytes > 8 * most:
            self.journal.give_up("no checkpoint has been written for too long")
        if self._job:
            if self._job.done():
                self._finish()
        elif now >= self._retry_at and (
            self.failing
            or self._work > min(max(_WORK, size / _BYTES_PER_WORK), _MOST_WORK)
            or self.journal_bytes > most
            or (self.journal_bytes and now > self.checkpoint_time + _SECONDS)
        ):
            self._begin(_LINGER)

    def check_owner(self) -> None:
        """End the process if another has taken over. With a lock, none can."""

    def checkpoint(self) -> None:
        """Write one now, and wait for it."""
        self._finish()
        self._begin(0.0)
        self._finish()

    def close(self) -> None:
        self._writer.shutdown()
        if hasattr(self, "journal"):  # unless `open` failed
            self.journal.close()
        self._lock.close()

    def _keep(self, archive: Archive) -> None:
        self._unwritten.append(archive)
        self._writer.submit(self._write_archives)  # the next checkpoint reports any failure

    def last_model(self, name: str) -> bytes:
        self._writer.submit(self._write_archives).result()
        return self.archives.last_model(name)

    def _begin(self, linger: float) -> None:
        self._generation += 1
        # Before the switch, since a failure of the new file is not made good by this checkpoint.
        self._work, self._next_cut = 0.0, (self.journal.bytes, self.journal.failures)
        path, follows = file_of(self.folder, self._generation, "journal"), not self.error
        self.journal.switch(path, follows)
        if self._unanchored:
            with contextlib.suppress(OSError):
                self._unanchored.unlink()
        self._unanchored = None if follows else path
        self._job = self._writer.submit(self._write, self._generation, Snapshot(self._node), linger)

    def _finish(self) -> None:
        job, self._job = self._job, None
        if job is None:
            return
        try:
            job.result()
        except OSError as error:
            self._failing, self._retry_at = True, time.monotonic() + _RETRY
            self._failures += 1
            log.error("cannot write a checkpoint; the last good state is kept", cause=str(error))
            return
        was_failing, self._cut = self.failing, self._next_cut
        self._failing, self._unanchored = False, None
        self.checkpoints, self.checkpoint_time = self.checkpoints + 1, time.monotonic()
        if self.failing:
            self._retry_at = time.monotonic() + _RETRY
        elif was_failing:
            log.info("state is being stored again")

    def _write(self, generation: int, snapshot: Snapshot, linger: float) -> None:
        try:
            self._trim_unwritten()
            self._write_archives()  # only the journals could make them again
            time.sleep(linger)
            write_snapshot(file_of(self.folder, generation, "checkpoint"), "checkpoint", snapshot)
        finally:
            snapshot.close()
        while self._damaged:
            self.archives.set_aside(self._damaged.pop())
        # The checkpoint before stays, with its journals, in case this one is found damaged.
        oldest = generations(self.folder, "checkpoint")[-2:][0]
        for kind in ("checkpoint", "journal"):
            for old in generations(self.folder, kind):
                if old < oldest:
                    file_of(self.folder, old, kind).unlink()

    def _trim_unwritten(self) -> None:
        """While the disk is full, drop those that the archive's limit would drop anyway."""
        sizes = [sum(len(sheet.rows) for sheet in each.sheets) for each in list(self._unwritten)]
        excess = sum(sizes) - self._node.directory.limits.archive_mb * 2**20
        for size in sizes[:-1]:
            if excess > 0:
                self._unwritten.popleft()
                excess -= size

    def _write_archives(self) -> None:
        while self._unwritten:
            self.archives.write(self._unwritten[0], self._node.directory.limits.archive_mb)
            self._unwritten.popleft()
