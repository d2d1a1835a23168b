"""Operations on short vectors. Those in SIMD touch their arguments up to `padded(count)`."""

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import WIDTH, Pointer, lanes, total


@inline
def clip(value: float, low: float, high: float) -> float:
    """Keep a value within limits, even NaN."""
    return high if value > high else value if value > low else low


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
