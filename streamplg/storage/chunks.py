"""A stored file is a run of MessagePack pairs: a CRC-32, and the MessagePack bytes that it covers.

The first chunk says what the file is, and the version of its format.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Self, TypeAlias, TypeVar

import msgpack
import msgspec

from streamplg import wire
from streamplg.errors import StorageError
from streamplg.files import write_whole

VERSION = 2
Kind: TypeAlias = Literal["checkpoint", "journal", "archive", "recording", "setup"]
Value = TypeVar("Value")


class Damage(StorageError):
    """A file is cut short, or is not what was written."""


class _Title(msgspec.Struct):
    format: str
    version: int
    follows: bool = True  # whether a journal goes on from the one before it, with no hole


def chunk(value: object) -> bytes:
    data = wire.encode(value)
    return wire.encode((zlib.crc32(data), data))


def title(kind: Kind, follows: bool = True) -> bytes:
    return chunk(_Title(f"streamplg-{kind}", VERSION, follows))


def write(path: Path, kind: Kind, values: Iterable[object]) -> None:
    """Write a whole file, so that it outlasts a power cut."""

    def chunks() -> Iterator[bytes]:
        yield title(kind)
        yield from map(chunk, values)

    write_whole(path, chunks())
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Reader:
    def __init__(self, path: Path, kind: Kind) -> None:
        self._path, self._kind, self._file = path, kind, path.open("rb")
        self._size = os.fstat(self._file.fileno()).st_size
        self._pairs = msgpack.Unpacker(
            self._file, read_size=2**20, max_buffer_size=0, max_array_len=2, max_map_len=0
        )

    def __enter__(self) -> Self:
        try:
            found = self.next(_Title)
            if found.format != f"streamplg-{self._kind}":
                raise StorageError(f"{self._path} is not a {self._kind}")
            if found.version > VERSION:
                cause = f"{self._path} has format version {found.version}; upgrade streamplg"
                raise StorageError(cause)
            self.follows = found.follows
        except StorageError:
            self._file.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def next(self, kind: type[Value]) -> Value:
        start = self._pairs.tell()
        try:
            checksum, data = self._pairs.unpack()
            if checksum == zlib.crc32(data):
                return msgspec.msgpack.decode(data, type=kind)
        except msgspec.ValidationError as error:
            raise StorageError(f"{self._path} cannot be read by this version: {error}") from None
        except (msgpack.UnpackException, ValueError, TypeError):
            pass
        raise Damage(
            f"{self._path} is not a whole {self._kind}: it is damaged or cut short "
            f"at byte {start:,} of {self._size:,}"
        )

    def rest(self, kind: type[Value]) -> Iterator[Value]:
        while self._pairs.tell() < self._size:
            yield self.next(kind)
