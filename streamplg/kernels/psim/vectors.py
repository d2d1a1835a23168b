"""Operations on short vectors. Those in SIMD touch their arguments up to `padded(count)`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import WIDTH, Pointer, lanes, total

if TYPE_CHECKING:
    intrinsic: Callable[..., Callable[..., Any]]  # type: ignore[no-redef]


# As single calls to the C library, these two compile much faster than loops do.
@intrinsic
def move(_: Any, source: Any, target: Any, count: Any) -> Any:
    """Copy `count` numbers. The two stretches may overlap."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        cgutils.raw_memmove(builder, args[1], args[0], args[2], 8)

    return types.void(source, target, types.intp), emit


@intrinsic
def clear(_: Any, target: Any, count: Any) -> Any:
    """Write `count` zeros."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        cgutils.memset(builder, args[0], builder.mul(args[1], args[1].type(8)), 0)

    return types.void(target, types.intp), emit


@inline
def dot(left: Pointer, right: Pointer, count: int) -> float:
    result = lanes(left, WIDTH)[0] * lanes(right, WIDTH)[0]
    i = WIDTH
    while i < count:
        result += lanes(left + i, WIDTH)[0] * lanes(right + i, WIDTH)[0]
        i += WIDTH
    return float(total(result))


@inline
def blend(target: Pointer, keep: float, source: Pointer, gain: float, count: int) -> None:
    """target ← keep · target + gain · source"""
    i = 0
    while i < count:
        entries = lanes(target + i, WIDTH)
        entries[0] = keep * entries[0] + gain * lanes(source + i, WIDTH)[0]
        i += WIDTH


@inline
def affine(
    offset: Pointer, columns: Pointer, rows: int, x: Pointer, count: int, out: Pointer
) -> None:
    """out ← offset + columns · x, for `count` columns of `rows` numbers, a multiple of WIDTH."""
    row = 0
    while row < rows:
        result = lanes(offset + row, WIDTH)[0]
        for j in range(count):
            result += lanes(columns + (j * rows + row), WIDTH)[0] * x[j]
        lanes(out + row, WIDTH)[0] = result
        row += WIDTH
