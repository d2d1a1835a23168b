"""From a log file to a record."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np

from streamplg.errors import DataError
from streamplg.records import Record


def read_log(
    path: str | Path,
    observations: Sequence[str],
    actions: Sequence[str] = (),
    time: str | None = None,
) -> Record:
    """Read the named columns of a delimited text file, one row a tick."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "log.csv")
            copy.write_text(Path(path).read_text("utf-8-sig"), "utf-8")
            database = duckdb.connect(config={"autoinstall_known_extensions": False})
            table = database.execute("FROM read_csv(?)", [str(copy)]).fetchnumpy()
        y, u, t = (
            np.array([np.ma.filled(table[name].astype(float), np.nan) for name in names]).T
            for names in (observations, actions, [time] if time else [])
        )
    except KeyError as error:
        raise DataError(f"{path} has no column {error}") from None
    except (OSError, ValueError, duckdb.Error) as error:
        raise DataError(f"{path}: {str(error).splitlines()[0]}") from None
    dt = float(np.median(np.diff(t[:, 0]))) if time else None
    return Record(y, u if actions else None, dt, observations=observations, actions=actions)
