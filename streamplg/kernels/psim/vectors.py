"""Operations on short vectors. Those in SIMD touch their arguments up to `padded(count)`."""

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import WIDTH, Pointer, lanes, total

_WIDE = 4 * WIDTH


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
    while i + _WIDE <= count:
        wide = lanes(target + i, _WIDE)
        wide[0] = keep * wide[0] + gain * lanes(source + i, _WIDE)[0]
        i += _WIDE
    while i < count:
        entries = lanes(target + i, WIDTH)
        entries[0] = keep * entries[0] + gain * lanes(source + i, WIDTH)[0]
        i += WIDTH


@inline
def affine(
    offset: Pointer, columns: Pointer, rows: int, x: Pointer, count: int, out: Pointer
) -> None:
    """out ← offset + columns · x, for `count` columns of `rows` numbers, a multiple of WIDTH."""
    # Each loop keeps four sums going, since one alone would wait for every addition.
    row = 0
    while row + _WIDE <= rows:
        result = lanes(offset + row, _WIDE)[0]
        for j in range(count):
            result += lanes(columns + (j * rows + row), _WIDE)[0] * x[j]
        lanes(out + row, _WIDE)[0] = result
        row += _WIDE
    while row < rows:
        a, entries, stride = (
            lanes(offset + row, WIDTH)[0],
            lanes(columns + row, WIDTH),
            rows // WIDTH,
        )
        b = c = d = 0.0 * a
        for j in range(count % 4):
            a += entries[j * stride] * x[j]
        for j in range(count % 4, count, 4):
            a += entries[j * stride] * x[j]
            b += entries[(j + 1) * stride] * x[j + 1]
            c += entries[(j + 2) * stride] * x[j + 2]
            d += entries[(j + 3) * stride] * x[j + 3]
        lanes(out + row, WIDTH)[0] = (a + b) + (c + d)
        row += WIDTH
