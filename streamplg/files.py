"""Writing a file so that a crash never leaves half of it."""

import os
from collections.abc import Iterable
from pathlib import Path


def write_whole(path: str | os.PathLike[str], data: bytes | Iterable[bytes]) -> None:
    """Replace the file with all of `data`, or leave it as it was."""
    target, parts = Path(path), [data] if isinstance(data, bytes) else data
    if target.is_char_device() or target.is_fifo():  # such as /dev/null, which must stay
        target.write_bytes(b"".join(parts))
        return
    target = target.resolve() if target.is_symlink() else target
    draft = target.with_name(f"{target.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        draft.unlink(missing_ok=True)
