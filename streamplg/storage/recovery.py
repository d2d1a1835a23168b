"""The node that a state directory holds.

Generation N is `N.checkpoint`, and `N.journal` with the steps from there to generation N + 1.
"""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import structlog

from streamplg.errors import StorageError
from streamplg.node import Node
from streamplg.node.archive import Archive
from streamplg.node.steps import repeat
from streamplg.storage import chunks
from streamplg.storage.recording import read_snapshot, read_steps

# The outputs that may not have left when a node was killed: its last second's, up to this size.
_LAST_SECONDS, _LAST_BYTES, _LAST_FRAMES = 1.0, 2**25, 16_000

log = structlog.get_logger()


def file_of(folder: Path, generation: int, kind: chunks.Kind) -> Path:
    return folder / f"{generation:010}.{kind}"


def generations(folder: Path, kind: chunks.Kind) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob(f"{'[0-9]' * 10}.{kind}"))


class Recovered(NamedTuple):
    node: Node
    unsure: list[bytes]  # forecasts and events that subscribers may have missed
    damage: dict[Path, str]


def recover(folder: Path, keep: Callable[[Archive], object]) -> Recovered | None:
    """Take the newest whole checkpoint, and repeat the steps since. Change no file."""
    damage: dict[Path, str] = {}
    journals = generations(folder, "journal")
    for first in reversed(generations(folder, "checkpoint")):
        path = file_of(folder, first, "checkpoint")
        try:
            with chunks.Reader(path, "checkpoint") as reader:
                node = read_snapshot(reader, lambda _: None)
            break
        except chunks.Damage as error:
            damage[path] = str(error)
    else:
        if damage or journals:
            cause = next(iter(damage.values()), f"{folder} has journals but no checkpoint")
            raise StorageError(f"{cause}; restore the directory, or move it away to start anew")
        return None

    outputs = _LastOutputs(node)
    node.changes.keep = keep
    for generation in journals:
        path = file_of(folder, generation, "journal")
        try:
            if generation >= first and path.stat().st_size:
                with chunks.Reader(path, "journal") as reader:
                    # Senders still hold all that came after a hole, as none was acknowledged.
                    for step in read_steps(reader) if reader.follows or generation == first else ():
                        repeat(node, step)
        except chunks.Damage as error:  # the streams see what it lost as a gap
            damage[path] = str(error)
    for cause in damage.values():
        log.error("going on from the last good state", cause=cause)
    return Recovered(node, outputs.frames(), damage)


class _LastOutputs:
    def __init__(self, node: Node) -> None:
        self._directory, self._bytes = node.directory, 0
        self._sent: deque[tuple[float, bytes]] = deque()
        node.connect(self._add)

    def _add(self, frame: bytes) -> None:
        if not frame.startswith((b"command/", b"shadow/")):  # which would be stale
            self._sent.append((self._directory.now, frame))
            self._bytes += len(frame)
            while self._bytes > _LAST_BYTES or len(self._sent) > _LAST_FRAMES:
                self._bytes -= len(self._sent.popleft()[1])

    def frames(self) -> list[bytes]:
        since = self._directory.now - _LAST_SECONDS
        return [frame for when, frame in self._sent if when >= since]
