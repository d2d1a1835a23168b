"""The files that commands are given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

import streamplg as sp
from streamplg.errors import DataError

LogPath = Annotated[Path, Argument(metavar="LOG", help="CSV, other text, or Parquet.")]
ModelPath = Annotated[Path, Option(help="The model file.")]


def load_model(path: Path) -> "sp.Model":
    """Return a model whose signals say how its logs were read."""
    from streamplg.filtering import ModelFile

    model = sp.load(path)
    model.signals = msgspec.json.decode(path.read_bytes(), type=ModelFile[msgspec.Raw]).signals
    return model


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse, before any long work, an output that has no folder or would destroy another file."""
    taken = list(inputs)
    for output in filter(None, outputs):
        if not output.parent.is_dir() or output.is_dir():
            problem = "it is a folder" if output.is_dir() else f"there is no folder {output.parent}"
            raise DataError(f"cannot write {output}: {problem}")
        for other in taken:
            linked = output.exists() and other.exists() and output.samefile(other)
            if linked or output.resolve() == other.resolve():
                raise DataError(f"writing {output} would overwrite {other}; choose another name")
        taken.append(output)
