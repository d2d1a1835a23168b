"""One stream's tick and forecast."""

import math

from streamplg.kernels.cplg.factor import refactor, settled
from streamplg.kernels.cplg.layout import Plant, Stream, copy_factor, stream, unpack
from streamplg.kernels.cplg.mean import correct, propagate
from streamplg.kernels.cplg.spread import measure_later, measure_next
from streamplg.kernels.drivers import STEADY, Arithmetic
from streamplg.kernels.guard import GUARD_SIZE, admits
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, copy, fill, lanes, plain_loops
from streamplg.records import LARGEST

_TINY = 1e-150  # stands in for a standard deviation of zero


@inline
def update(m: Plant, state: Pointer, y: Pointer, u: Pointer) -> float:
    plain_loops()
    f = stream(m, state)
    score, complete = observe(m, f, y, u)
    steady = complete and settled(m, f)
    state[STEADY] = steady
    if not steady:
        if m.remembers:
            copy_factor(m, f.factor, f.factor_before)
        refactor(m, f, complete)
    absorb(m, f)
    if not steady:
        forget_lost(m, state)
    return score


@inline
def observe(m: Plant, f: Stream, y: Pointer, u: Pointer) -> tuple[float, bool]:
    """Compare y with its forecast. Return the score, and whether every channel counts."""
    propagate(m, lanes(m.system, WIDTH), WIDTH, f.mean, u, lanes(m.z, WIDTH), m.p + m.n)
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
    return score, complete


@inline
def absorb(m: Plant, f: Stream) -> None:
    """Move the mean by what `observe` found, once the gain is that of this tick."""
    plain_loops()
    correct(m, f, lanes(f.gain, WIDTH), WIDTH, m.errors, m.z, lanes(m.z, WIDTH))
    for j in range(m.n):
        f.mean_before[j] = f.mean[j]
        f.mean[j] = m.z[m.p + j]


@inline
def forget_lost(m: Plant, state: Pointer) -> int:
    """Return to the prior before an unstable plant overflows; give the first state forgotten.

    That is all of them after a very long gap, or else only those that no sensor sees.
    """
    f = stream(m, state)
    for i in range(m.p):
        if not f.std[i] < LARGEST:
            restart(m, state)
            return 0
    for j in range(m.visible, m.n):
        if not f.factor[j * m.height + m.p + j] < LARGEST:
            hidden = m.n - m.visible
            copy(m.first_mean + m.visible, f.mean + m.visible, hidden)
            for k in range(m.n):
                first = k * m.height + m.p + m.visible
                copy(m.first_factor + first, f.factor + first, hidden)
            return m.visible
    return m.n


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
    plain_loops()
    f = stream(m, state)
    state[STEADY] = f.calm[0] = 0.0
    fill(f.seen, m.p, math.nan)
    fill(f.whitener, m.p, 0.0)
    fill(f.guard, m.p * GUARD_SIZE, 0.0)
    fill(f.fingerprint, m.height, 0.0)
    copy(m.first_mean, f.mean, m.n)
    copy(m.first_mean, f.mean_before, m.n)
    copy(m.first_factor, f.factor, m.n * m.height)
    if m.remembers:
        copy_factor(m, m.first_factor, f.factor_before)
    measure_next(m, f)


ARITHMETIC = Arithmetic("cplg", unpack, update, forecast, restart)
