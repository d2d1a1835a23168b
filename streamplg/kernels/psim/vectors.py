"""Operations on short vectors. Those in SIMD touch their arguments up to `padded(count)`."""

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import WIDE, WIDTH, Pointer, lanes, padded, total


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
    while i + WIDE <= count:
        wide = lanes(target + i, WIDE)
        wide[0] = keep * wide[0] + gain * lanes(source + i, WIDE)[0]
        i += WIDE
    while i < count:
        entries = lanes(target + i, WIDTH)
        entries[0] = keep * entries[0] + gain * lanes(source + i, WIDTH)[0]
        i += WIDTH


@inline
def affine(
    offset: Pointer, columns: Pointer, height: int, rows: int, x: Pointer, count: int, out: Pointer
) -> None:
    """out ← offset + columns · x, for the first `rows` of `count` columns of padded `height`."""
    # Each loop keeps four sums going, since one alone would wait for every addition.
    row, rows, stride = 0, padded(rows), height // WIDTH
    while row + WIDE <= rows:
        result = lanes(offset + row, WIDE)[0]
        for j in range(count):
            result += lanes(columns + (j * height + row), WIDE)[0] * x[j]
        lanes(out + row, WIDE)[0] = result
        row += WIDE
    while row < rows:
        a, entries = lanes(offset + row, WIDTH)[0], lanes(columns + row, WIDTH)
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
