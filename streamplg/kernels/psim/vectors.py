"""Vector operations on whole registers: each may touch its arguments up to `padded(count)`."""

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import WIDTH, Pointer, lanes, padded, total


@inline
def dot(left: Pointer, right: Pointer, count: int) -> float:
    a, b = lanes(left, WIDTH), lanes(right, WIDTH)
    result = a[0] * b[0]
    for i in range(1, padded(count) // WIDTH):
        result += a[i] * b[i]
    return float(total(result))


@inline
def blend(target: Pointer, keep: float, source: Pointer, gain: float, count: int) -> None:
    """target ← keep · target + gain · source"""
    a, b = lanes(target, WIDTH), lanes(source, WIDTH)
    for i in range(padded(count) // WIDTH):
        a[i] = keep * a[i] + gain * b[i]


@inline
def affine(
    offset: Pointer, columns: Pointer, rows: int, x: Pointer, count: int, out: Pointer
) -> None:
    """out ← offset + columns · x, for `count` columns of `rows` numbers, a multiple of WIDTH."""
    for row in range(0, rows, WIDTH):
        result = lanes(offset + row, WIDTH)[0]
        for j in range(count):
            result += lanes(columns + (j * rows + row), WIDTH)[0] * x[j]
        lanes(out + row, WIDTH)[0] = result
