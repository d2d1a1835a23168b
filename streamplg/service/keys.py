"""CURVE keys, in the certificate files that ZeroMQ's own tools write."""

import os
from pathlib import Path
from typing import Self

import zmq
import zmq.auth
from zmq.utils import z85

from streamplg.errors import ConfigError

StrPath = str | os.PathLike[str]


def make_keys(folder: Path, name: str) -> tuple[Path, Path]:
    """Write NAME.key, to hand out, and NAME.key_secret, which only its owner can read."""
    public, secret = folder / f"{name}.key", folder / f"{name}.key_secret"
    if public.name != f"{name}.key" or not name.isprintable() or not name:
        raise ConfigError(f"{name!r} cannot name a file")
    if public.exists() or secret.exists():
        raise ConfigError(f"{folder} has keys named {name!r} already")
    folder.mkdir(parents=True, exist_ok=True)
    secret.touch(0o600, exist_ok=False)
    zmq.auth.create_certificates(folder, name)
    return public, secret


def _read(path: StrPath) -> tuple[bytes, bytes | None]:
    try:
        keys = zmq.auth.load_certificate(path)
        if all(len(z85.decode(key)) == 32 for key in keys if key is not None):
            return keys
    except OSError as error:
        raise ConfigError(str(error)) from None
    except Exception:  # pyzmq lets out whatever its parsing meets
        pass
    raise ConfigError(f"{path} is not a key file; `streamplg keys` makes them")


def public_key(path: StrPath) -> bytes:
    return _read(path)[0]


def key_pair(path: StrPath) -> tuple[bytes, bytes]:
    public, secret = _read(path)
    if secret is None:
        raise ConfigError(f"{path} holds no secret key; give the .key_secret file")
    return public, secret


class Keys:
    """What a client needs to reach a node that has keys: its own secret, and the node's public."""

    options: dict[str, int | bytes]  # of a socket

    def __init__(self, secret: StrPath, node: StrPath) -> None:
        self.options = self.of(*key_pair(secret), public_key(node)).options

    @classmethod
    def of(cls, public: bytes, secret: bytes, node: bytes) -> Self:
        """From the keys themselves, in Z85."""
        keys = cls.__new__(cls)
        keys.options = {
            "curve_publickey": public,
            "curve_secretkey": secret,
            "curve_serverkey": node,
        }
        return keys
