"""The folder that keeps what streams had learned before they changed models or expired."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from streamplg.errors import StorageError
from streamplg.node.archive import Archive, Sheet, model_in
from streamplg.node.setup import Recipe
from streamplg.storage import chunks


class Archives:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "archive"
        self._folder.mkdir(exist_ok=True)

    def write(self, archive: Archive, limit_mb: int) -> None:
        """Store one, and drop the oldest files that no longer fit."""
        path = self._folder / f"{archive.number:010}.archive"
        chunks.write(path, "archive", [archive.recipes, *archive.sheets])
        room = limit_mb * 2**20
        ours = [*self._folder.glob("[0-9]*.archive"), *self._folder.glob("damaged-[0-9]*")]
        for file in sorted(ours, key=lambda file: -file.stat().st_mtime_ns):
            room -= file.stat().st_size
            if room < 0 and file != path:
                file.unlink()

    def set_aside(self, damaged: Path) -> Path:
        return damaged.replace(self._folder / f"damaged-{damaged.name}")

    def read(self) -> Iterator[Archive]:
        """Yield those that are whole, the newest first."""
        for path in sorted(self._folder.glob("[0-9]*.archive"), reverse=True):
            with (
                contextlib.suppress(FileNotFoundError, chunks.Damage),
                chunks.Reader(path, "archive") as reader,
            ):
                yield Archive(
                    int(path.stem), reader.next(dict[str, Recipe]), list(reader.rest(Sheet))
                )

    def last_model(self, name: str) -> bytes:
        """Return the file of the model that a stream had last, with all that it had learned."""
        for path in sorted(self._folder.glob("[0-9]*.archive"), reverse=True):
            with contextlib.suppress(FileNotFoundError), chunks.Reader(path, "archive") as reader:
                recipes = reader.next(dict[str, Recipe])
                for sheet in reader.rest(Sheet):
                    if name in sheet.names:
                        return model_in(sheet, recipes[sheet.rule], name).to_json()
        raise StorageError(f"the archive holds no earlier model of {name!r}")
