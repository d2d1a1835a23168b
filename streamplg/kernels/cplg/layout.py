"""Where a cPLG's parameters and a stream's state lie in their flat arrays.

Matrices are stored by columns of `height` numbers: the p + n rows of z, padded to whole registers.
A register may begin above a column's first row, in the padding of the column before it.
"""

from typing import NamedTuple

import numpy as np

from streamplg.kernels.drivers import HELD
from streamplg.kernels.guard import GUARD_SIZE
from streamplg.kernels.jit import inline
from streamplg.kernels.memory import LINE, WIDE, WIDTH, Pointer, aligned, copy, padded
from streamplg.records import Array

_HEADER = 8


class Plant(NamedTuple):
    n: int
    p: int
    l: int
    height: int
    robust: bool
    remembers: bool  # whether a stream keeps the factor from before its last sample
    visible: int  # the states from this one on never reach an observation
    step_mask: Pointer  # WIDE zeros, then WIDE ones
    system: Pointer  # columns: F, G, bias
    noise: Pointer  # columns of N
    drift: Pointer  # columns of the factor of the states' noise, laid out like L's
    noise_variance: Pointer  # of each observation
    first_mean: Pointer
    first_factor: Pointer
    z: Pointer  # scratch from here on
    errors: Pointer
    rolled: Pointer
    powers: Pointer  # twice a register of rows of H A^h
    work: Pointer


class Stream(NamedTuple):
    calm: Pointer  # ticks for which the covariance has not moved
    mean: Pointer
    mean_before: Pointer
    seen: Pointer  # the last y, NaN where it was missing or an outlier
    std: Pointer  # of the next y
    whitener: Pointer  # reciprocals of the gain's diagonal; 0 for a channel that told nothing
    guard: Pointer
    gain: Pointer  # p columns
    factor: Pointer  # n columns, directly after the gain's
    fingerprint: Pointer
    factor_before: Pointer


@inline
def _powers_size(height: int) -> int:
    return 2 * WIDTH * (height + 3)


@inline
def unpack(params: Pointer) -> Plant:
    n, p, l, height = int(params[0]), int(params[1]), int(params[2]), int(params[3])
    system = params + (_HEADER + 2 * WIDE)
    noise = system + (n + l + 1) * height
    drift = noise + (p + n) * height
    noise_variance = drift + n * height
    first_mean = noise_variance + height
    first_factor = first_mean + height
    z = aligned(first_factor + n * height)
    return Plant(
        n,
        p,
        l,
        height,
        params[4] != 0,
        params[5] != 0,
        int(params[6]),
        params + _HEADER,
        system,
        noise,
        drift,
        noise_variance,
        first_mean,
        first_factor,
        z,
        z + height,
        z + 2 * height,
        z + 4 * height,
        z + (5 * height + _powers_size(height) - p - n),  # its columns end on whole registers
    )


@inline
def stream(m: Plant, state: Pointer) -> Stream:
    calm = state + (HELD + m.l)
    mean = calm + 1
    seen = mean + 2 * m.n
    guard = seen + 3 * m.p
    gain = guard + (GUARD_SIZE * m.p + WIDTH)
    factor = gain + m.p * m.height
    fingerprint = factor + m.n * m.height
    return Stream(
        calm,
        mean,
        mean + m.n,
        seen,
        seen + m.p,
        seen + 2 * m.p,
        guard,
        gain,
        factor,
        fingerprint,
        fingerprint + m.height,
    )


@inline
def copy_factor(m: Plant, source: Pointer, target: Pointer) -> None:
    """Copy L's triangle, by numbers: whole registers would wait for the stores that made it."""
    for k in range(m.n):
        first = k * m.height + m.p + k
        copy(source + first, target + first, m.n - k)


def visible_states(system: Array, n: int) -> int:
    """Count the leading states, beyond which none ever reaches an observation."""
    return next(j for j in range(n + 1) if not system[: len(system) - n + j, j:n].any())


def pack(
    system: Array, noise: Array, mean: Array, factor: Array, *, robust: bool, remembers: bool
) -> tuple[Array, Array]:
    """Return `params` for [F G bias], N and the first s and L, and a blank state for it.

    Rows of N below those of z make the columns taller, for `triangularise`'s riders.
    """
    n = len(mean)
    p, l, height = len(system) - n, system.shape[1] - n - 1, padded(len(noise))

    def columns(matrix: Array, first_row: int = 0) -> Array:
        result = np.zeros((matrix.shape[1], height))
        result[:, first_row : first_row + len(matrix)] = matrix.T
        return result.ravel()

    params = np.concatenate(
        [
            [n, p, l, height, robust, remembers, visible_states(system, n), 0],
            np.repeat([0.0, 1.0], WIDE),
            columns(system),
            columns(noise),
            columns(np.transpose(np.linalg.qr(noise[p : p + n].T, mode="r")), p),
            columns(np.sum(noise[:p] ** 2, axis=1, keepdims=True)),
            columns(mean[:, None]),
            columns(factor, p),
            np.zeros(LINE + (4 + p + n) * height + _powers_size(height) + WIDTH),
        ]
    )
    vectors = HELD + l + 1 + 2 * n + (3 + GUARD_SIZE) * p + WIDTH
    return params, np.zeros(vectors + (p + n + 1 + remembers * n) * height)
