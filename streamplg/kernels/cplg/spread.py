"""The standard deviations of forecasts, with a channel in each lane.

    Var y[t+1+h] = |H A^h L|² + Σ over j < h of |H A^j W|² + Var v

W is the triangular factor of the states' noise.
"""

import math

from streamplg.kernels.cplg.layout import Plant, Stream
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Lanes, Pointer, lanes, plain_loops, root


@inline
def _four_columns(
    m: Plant, rows: Pointer, matrix: Pointer, k: int, first: int, last: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return columns k to k + 3 of rows @ matrix, over the terms from `first` to `last`.

    `matrix` has n columns, and the last stands in for any beyond it.
    """
    e, end = matrix + (k * m.height + m.p), m.n - 1 - k
    f, g, h = e + min(1, end) * m.height, e + min(2, end) * m.height, e + min(3, end) * m.height
    x = rows[first]
    a, b, c, d = x * e[first], x * f[first], x * g[first], x * h[first]
    for j in range(first + 1, last + 1):
        x = rows[j]
        a, b, c, d = a + x * e[j], b + x * f[j], c + x * g[j], d + x * h[j]
    return a, b, c, d


@inline
def _variances(m: Plant, rows: Pointer, last: int, factor: Pointer) -> Lanes:
    """Return each |row @ factor|², for rows that are zero past `last`."""
    result = lanes(m.step_mask, WIDTH)[0]  # zero
    for k in range(0, last + 1, 4):
        a, b, c, d = _four_columns(m, rows, factor, k, k, last)
        result += a * a
        if k + 1 <= last:
            result += b * b
        if k + 2 <= last:
            result += c * c
        if k + 3 <= last:
            result += d * d
    return result


@inline
def _last_seen(m: Plant, first: int) -> int:
    """Return the last state that shows in the register of channels from `first`."""
    return min(first + WIDTH, min(m.p, m.n)) - 1


@inline
def measure_signal(m: Plant, f: Stream, variances: Pointer) -> None:
    """Write the variances of H s, in whole registers."""
    for i in range(0, m.p, WIDTH):
        last, result = _last_seen(m, i), lanes(m.step_mask, WIDTH)[0]
        for k in range(last + 1):  # mostly too few columns to take four at a time
            column = f.factor + (k * m.height + m.p)
            entry = lanes(m.system + (k * m.height + i), WIDTH)[0] * column[k]
            for j in range(k + 1, last + 1):
                entry += lanes(m.system + (j * m.height + i), WIDTH)[0] * column[j]
            result += entry * entry
        lanes(variances + i, WIDTH)[0] = result


@inline
def measure_next(m: Plant, f: Stream) -> None:
    """Set the standard deviations of the next observation."""
    plain_loops()
    measure_signal(m, f, m.rolled)
    for i in range(m.p):
        f.std[i] = math.sqrt(m.rolled[i] + m.noise_variance[i])


@routine
def measure_later(m: Plant, f: Stream, horizon: int, std: Pointer) -> None:
    """Write std[h, i] for h from 1, by carrying the rows of H through the powers of A."""
    for i in range(0, m.p, WIDTH):
        rows, following = lanes(m.powers, WIDTH), lanes(m.powers, WIDTH) + m.height + 3
        last, noise = _last_seen(m, i), lanes(m.noise_variance + i, WIDTH)[0]
        for j in range(last + 1):
            rows[j] = lanes(m.system + (j * m.height + i), WIDTH)[0]
        for h in range(1, horizon):
            noise += _variances(m, rows, last, m.drift)
            reach = min(last + m.p, m.n - 1)
            for k in range(0, reach + 1, 4):
                a, b, c, d = _four_columns(m, rows, m.system, k, max(k - m.p, 0), last)
                following[k], following[k + 1], following[k + 2], following[k + 3] = a, b, c, d
            rows, following, last = following, rows, reach
            lanes(m.rolled, WIDTH)[0] = root(noise + _variances(m, rows, last, f.factor))
            for lane in range(min(WIDTH, m.p - i)):
                std[h * m.p + i + lane] = m.rolled[lane]
