"""A cluster's state directory, and carrying streams between it and a single node's.

    layout-S/N/epoch-E/     the state directory of shard N, as its E-th holder has named it

S rises with each change of the number of shards. While there is a layout, it alone counts. The
caller holds the directory's lock.
"""

import shutil
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from streamplg.files import write_whole
from streamplg.node import Node, Setup
from streamplg.node.archive import Archive
from streamplg.node.dealing import deal, share_of
from streamplg.node.snapshot import Snapshot
from streamplg.storage import chunks
from streamplg.storage.archives import Archives
from streamplg.storage.recording import write_snapshot
from streamplg.storage.recovery import file_of, generations, recover
from streamplg.storage.upgrade import upgrade

_DRAFT, _DISCARDED = "next-layout", "old-layout"


def number_of(path: Path) -> int:
    return int(path.name.rpartition("-")[2])


def _numbered(folder: Path, prefix: str) -> list[Path]:
    return sorted(folder.glob(f"{prefix}[0-9]*"), key=number_of)


def layout_of(root: Path) -> list[Path]:
    """Return each shard's folder, or none if no cluster has used the directory."""
    return [shard for layout in _numbered(root, "layout-")[-1:] for shard in _numbered(layout, "")]


def holder_of(shard: Path) -> Path:
    return _numbered(shard, "epoch-")[-1]


def take_over(shard: Path) -> Path:
    """Become a shard's holder, even if the last one is only frozen and will wake.

    The rename makes all its paths void. The journal that it has open is replaced by a copy.
    """
    old = holder_of(shard)
    own = old.rename(shard / f"epoch-{number_of(old) + 1}")
    chunks.sync_folder(shard)
    (own / "lock").unlink(missing_ok=True)
    for generation in generations(own, "journal")[-2:]:
        path = file_of(own, generation, "journal")
        write_whole(path, path.read_bytes())
    return own


def spread(root: Path, setup: Setup, count: int) -> list[Path]:
    """Make the directory that of so many shards, and return their folders."""
    shards = layout_of(root)
    if len(shards) != count:
        draft = root / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        targets = [draft / str(index) / "epoch-0" for index in range(count)]
        _carry([holder_of(shard) for shard in shards] or [root], targets, setup)
        for folder in (*draft.iterdir(), draft):
            chunks.sync_folder(folder)
        draft.rename(root / f"layout-{number_of(shards[0].parent) + 1 if shards else 1}")
        chunks.sync_folder(root)
    _clear(root)
    _discard(_numbered(root, "layout-")[:-1])
    return layout_of(root)


def gather(root: Path, setup: Setup) -> None:
    """Make the directory that of a single node, if it is a cluster's."""
    if shards := layout_of(root):
        _clear(root)
        _carry([holder_of(shard) for shard in shards], [root], setup)
        _discard(_numbered(root, "layout-"))


def _carry(sources: Sequence[Path], targets: Sequence[Path], setup: Setup) -> None:
    nodes, archives = [], list[list[Archive]]()
    for folder in sources:
        archives.append(fresh := list[Archive]())
        if found := recover(folder, fresh.append):
            nodes.append(found.node)
        else:
            nodes.append(node := Node(lambda _: None))
            node.changes.set_up(setup, live=False)
            upgrade(folder, node)
    dealt = deal(nodes, setup, len(targets))
    for index, (folder, node) in enumerate(zip(targets, dealt, strict=True)):
        folder.mkdir(parents=True, exist_ok=True)
        for source, fresh in zip(sources, archives, strict=True):
            kept = {
                each.number: share_of(each, index, len(dealt))
                for each in chain(fresh, Archives(source).read())
            }
            for archive in (kept[number] for number in sorted(kept) if kept[number].sheets):
                archive.number = node.changes.archives = node.changes.archives + 1
                Archives(folder).write(archive, setup.limits.archive_mb)
        write_snapshot(file_of(folder, 1, "checkpoint"), "checkpoint", Snapshot(node))


def _clear(root: Path) -> None:
    """Remove a single node's files, which a layout has replaced."""
    for pattern in ("{}.checkpoint", "{}.journal", "archive/{}.archive"):
        for path in root.glob(pattern.format("[0-9]" * 10)):
            path.unlink()


def _discard(layouts: Sequence[Path]) -> None:
    for layout in layouts:  # by way of another name, as half a layout must never count
        shutil.rmtree(layout.with_name(_DISCARDED), ignore_errors=True)
        shutil.rmtree(layout.rename(layout.with_name(_DISCARDED)))
