"""The files that commands are given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamplg.errors import DataError

LogPath = Annotated[Path, Argument(metavar="LOG", help="CSV, other text, or Parquet.")]
ModelPath = Annotated[Path, Option(help="The model file.")]
TablePath = Annotated[
    Path | None, Option("-o", "--output", help="CSV, or a .parquet file. Else CSV goes to stdout.")
]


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
