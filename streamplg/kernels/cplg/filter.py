"""One stream's tick and forecast."""

import math

from streamplg.kernels.cplg.factor import measure_later, measure_next, refactor, settled
from streamplg.kernels.cplg.layout import Plant, copy_columns, stream, unpack
from streamplg.kernels.cplg.mean import correct, propagate
from streamplg.kernels.drivers import STEADY, Arithmetic
from streamplg.kernels.guard import GUARD_SIZE, admits
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, copy, fill, lanes
from streamplg.records import LARGEST

_TINY = 1e-150  # stands in for a standard deviation of zero


@inline
def update(m: Plant, state: Pointer, y: Pointer, u: Pointer) -> float:
    f, z = stream(m, state), lanes(m.z, WIDTH)
    propagate(m, lanes(m.system, WIDTH), WIDTH, f.mean, u, z, m.p + m.n)
    score, complete = 0.0, True
    for i in range(m.p):
        value = y[i]
        if not math.isnan(value):
            distance = abs(value - m.z[i]) / max(f.std[i], _TINY)
            score = max(score, distance)
            if m.robust and not admits(f.guard + i * GUARD_SIZE, distance**2):
                value = math.nan
        f.seen[i] = m.errors[i] = value
        complete &= not math.isnan(value)
    steady = complete and settled(m, f)
    state[STEADY] = steady
    if not steady:
        if m.remembers:
            copy_columns(m, f.factor, f.factor_before, m.n)
        refactor(m, f)
    correct(m, f, lanes(f.gain, WIDTH), WIDTH, m.errors, m.z, z)
    for j in range(m.n):
        f.mean_before[j] = f.mean[j]
        f.mean[j] = m.z[m.p + j]
    if not steady and not f.std[m.p - 1] + f.std[0] < LARGEST:
        restart(m, state)  # an unstable plant went unseen for so long that all is forgotten
    return score


@inline
def forecast(
    m: Plant,
    state: Pointer,
    plan: Pointer,
    stride: int,
    horizon: int,
    mean: Pointer,
    std: Pointer,
    with_std: bool,
) -> None:
    f = stream(m, state)
    s, z, spare = f.mean, m.rolled, m.rolled + m.height
    for h in range(horizon):
        rows = m.p + m.n if h + 1 < horizon else m.p
        propagate(m, lanes(m.system, WIDTH), WIDTH, s, plan + h * stride, lanes(z, WIDTH), rows)
        copy(z, mean + h * m.p, m.p)
        s, z, spare = z + m.p, spare, z
    if with_std:
        copy(f.std, std, m.p)
        if horizon > 1:
            measure_later(m, f, horizon, std)


@routine
def restart(m: Plant, state: Pointer) -> None:
    f = stream(m, state)
    state[STEADY] = f.calm[0] = 0.0
    fill(f.seen, m.p, math.nan)
    fill(f.whitener, m.p, 0.0)
    fill(f.guard, m.p * GUARD_SIZE, 0.0)
    fill(f.fingerprint, m.height, 0.0)
    copy(m.first_mean, f.mean, m.n)
    copy(m.first_mean, f.mean_before, m.n)
    copy_columns(m, m.first_factor, f.factor, m.n)
    if m.remembers:
        copy_columns(m, m.first_factor, f.factor_before, m.n)
    measure_next(m, f)


ARITHMETIC = Arithmetic("cplg", unpack, update, forecast, restart)
