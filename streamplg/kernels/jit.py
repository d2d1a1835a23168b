"""Typed wrappers around numba's compiler."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they skip reference counting. Of the fast-math flags only fused
# multiply-add is allowed: the others break NaN, which marks a missing value.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}

# numba's cache sees edits to a kernel's own file only, so cached names carry a digest of them all.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:10]


def kernel(function: Function, variant: str = "") -> Function:
    """Compile a function that Python calls. `variant` tells closures of one function apart."""
    function.__qualname__ = f"{function.__name__}_{variant}_{_DIGEST}"
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable directory: compile at each start
        compiled.enable_caching()
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Make a function callable from compiled code, and merge it into its callers."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """Like `inline`, for a long function that is better compiled once and called."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
