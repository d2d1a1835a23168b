"""Reading a model file of any kind."""

import os
from pathlib import Path

import msgspec

from streamplg.cplg import CPLG
from streamplg.errors import DataError, ModelError
from streamplg.filtering.model import FORMAT_VERSION, Model, ModelFile
from streamplg.psim import PSIM

_KINDS: dict[str, type[Model]] = {CPLG.kind: CPLG, PSIM.kind: PSIM}


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote."""
    return from_json(Path(path).read_bytes(), str(path))


def from_json(text: bytes, source: str = "this") -> Model:
    try:
        file = msgspec.json.decode(text, type=ModelFile[msgspec.Raw])
        if file.version > FORMAT_VERSION:
            raise ModelError(f"its format version is {file.version}; upgrade streamplg to read it")
        if file.kind not in _KINDS:
            raise ModelError(f"its kind is {file.kind!r}, not one of {', '.join(_KINDS)}")
        model = _KINDS[file.kind].from_parameters(file.parameters, file.signals)
    except (msgspec.DecodeError, UnicodeError, RecursionError, DataError, ModelError) as error:
        raise ModelError(f"{source} is not a usable model file: {error}") from None
    model.signals, model.unknown_effects = file.signals, file.unknown_effects
    return model
