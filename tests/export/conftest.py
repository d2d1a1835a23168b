import ctypes
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import streamplg as sp

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Werror"]


class Compiled:
    """An export, loaded into this process behind driver.c."""

    def __init__(self, path, sources):
        self.sources, self._library = sources, ctypes.CDLL(str(path))
        self.call("init")

    def call(self, function, *arguments):
        passed = [each.ctypes if isinstance(each, np.ndarray) else each for each in arguments]
        return getattr(self._library, function)(*passed)

    def run(self, y, u, horizon=1):
        y, u = np.array(y, dtype=float, ndmin=2), np.array(u, dtype=float, ndmin=2)
        mean, std = np.empty((2, len(y), horizon, y.shape[1]))
        score, command = np.empty(len(y)), np.empty_like(u)
        self.call("run", len(y), horizon, y, u, mean, std, score, command)
        return SimpleNamespace(mean=mean, std=std, score=score, command=command)


@pytest.fixture
def cc(program):
    def build(*arguments):
        command = [program("gcc"), *STRICT, *arguments, "-lm"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")

    return build


@pytest.fixture
def compiled(cc, tmp_path_factory):
    """Export and build, and require that the self-test passes."""

    def build(source, precision, optimised=False):
        folder, sources = tmp_path_factory.mktemp("c"), sp.export_c(source, "plg", precision)
        _, *files = sources.save(folder)
        flags = ["-shared", "-fPIC", f"-D{precision.upper()}", "-DPLG_NO_MAIN"]
        flags += ["-DCONTROLLER"] * isinstance(source, sp.PLQG)
        flags += ["-O1"] * optimised
        driver = Path(__file__).with_name("driver.c")
        cc(*flags, "-Wno-double-promotion", "-I", folder, driver, *files, "-o", folder / "plg.so")
        result = Compiled(folder / "plg.so", sources)
        assert result.call("plg_selftest") == 0
        return result

    return build
