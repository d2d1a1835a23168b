"""Getting rules ready on a thread, before a running node changes to them.

Compiling holds the interpreter for seconds, so a process of its own fills the compiler's cache.
"""

import contextlib
import subprocess
import sys
from collections.abc import Sequence

import msgspec

from streamplg import wire
from streamplg.errors import ConfigError
from streamplg.filtering.model import ModelFile
from streamplg.node.changes import tried
from streamplg.node.setup import Recipe
from streamplg.node.table import Table
from streamplg.psim import PSIM


def _kernels(recipe: Recipe) -> tuple[str, bool]:
    """What decides which kernels a rule runs."""
    kind = PSIM.kind
    if recipe.model is not None:
        with contextlib.suppress(*wire.MALFORMED):
            kind = msgspec.json.decode(recipe.model, type=ModelFile[msgspec.Raw]).kind
    return kind, recipe.options.control is not None


def prepared(recipes: Sequence[Recipe], running: Sequence[Recipe]) -> list[Table]:
    """Check and build rules. While the result is held, the node finds them built."""
    loaded = set(map(_kernels, running))
    if cold := [recipe for recipe in recipes if _kernels(recipe) not in loaded]:
        subprocess.run([sys.executable, "-m", __name__], input=wire.encode(cold), check=False)
    return [tried(recipe) for recipe in recipes]


if __name__ == "__main__":
    with contextlib.suppress(ConfigError):  # the node meets it too, and reports it
        for each in msgspec.msgpack.decode(sys.stdin.buffer.read(), type=list[Recipe]):
            tried(each)
