"""The mean's half of a tick.

    z = bias + F s + G u
    for each channel i that came:   z += gain[:, i] (y[i] - z[i]) / gain[i, i]
    s = z[p:]

One stream runs this with `group` rows of each matrix in a register. A bank runs the same code
with `group` = 1, and a tile of streams in each entry of s, u, y and z.
"""

from streamplg.kernels.cplg.layout import Plant, Stream
from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer


@inline
def propagate(
    m: Plant, system: Pointer, group: int, s: Pointer, u: Pointer, z: Pointer, rows: int
) -> None:
    """Write the first `rows` entries of z."""
    stride = m.height // group
    for item in range((rows + group - 1) // group):
        entries = system + item
        value = entries[(m.n + m.l) * stride] + entries[0] * s[0]
        for k in range(m.l):
            value += entries[(m.n + k) * stride] * u[k]
        for j in range(1, min(m.n, (item + 1) * group)):
            value += entries[j * stride] * s[j]
        z[item] = value


@inline
def correct(
    m: Plant, f: Stream, gain: Pointer, group: int, y: Pointer, z: Pointer, items: Pointer
) -> None:
    """Condition z on y. `items` is z again, in groups. y ends as the whitened errors."""
    stride = m.height // group
    for i in range(m.p):
        if f.whitener[i] != 0:
            y[i] = error = (y[i] - z[i]) * f.whitener[i]
            for item in range((i + 1) // group, (m.p + m.n + group - 1) // group):
                items[item] += gain[i * stride + item] * error
