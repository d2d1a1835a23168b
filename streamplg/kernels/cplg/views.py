"""What a cPLG can tell beyond forecasts: likelihood, latent state and simulations."""

import math

from streamplg.kernels.cplg.filter import update
from streamplg.kernels.cplg.layout import Plant, Stream, copy_factor, stream, unpack
from streamplg.kernels.cplg.mean import propagate
from streamplg.kernels.cplg.spread import measure_next, measure_signal
from streamplg.kernels.drivers import HELD, hold
from streamplg.kernels.jit import inline, kernel, routine
from streamplg.kernels.memory import WIDTH, Pointer, copy, lanes, pointer
from streamplg.records import Array


@routine
def _step(m: Plant, state: Pointer, y: Pointer, u: Pointer) -> None:
    hold(u, state + HELD, m.l)
    update(m, state, y, state + HELD)


@kernel
def log_likelihood(params: Array, memory: Array, y: Array, u: Array) -> float:
    """Run the series, and return the log density of its observed values."""
    m, state = unpack(pointer(params)), pointer(memory)
    f = stream(m, state)
    result = 0.0
    for t in range(len(y)):
        _step(m, state, pointer(y) + t * m.p, pointer(u) + t * m.l)
        for i in range(m.p):
            if f.whitener[i] != 0:
                result += math.log(f.whitener[i] / math.sqrt(2 * math.pi)) - m.errors[i] ** 2 / 2
    return result


@kernel
def read_state(params: Array, state: Array, mean: Array, columns: Array) -> None:
    """Copy out a cPLG's predictive state, and the columns of its covariance's factor."""
    m = unpack(pointer(params))
    f = stream(m, pointer(state))
    copy(f.mean, pointer(mean), m.n)
    for k in range(m.n):
        copy(f.factor + (k * m.height + m.p + k), pointer(columns[k]) + k, m.n - k)


@kernel
def estimate(
    moving: tuple[Array, Array],
    still: tuple[Array, Array],
    to_latent: Array,
    y: Array,
    u: Array,
    results: tuple[Array, ...],
) -> None:
    """Write the fields of an `Estimate` after each sample of y, or with no y for the last sample.

    The filter corrects and predicts in one move, and so never holds this estimate. Repeating its
    last tick on a plant that stands still (A = I, no action, no process noise) gives it.
    """
    m, state = unpack(pointer(moving[0])), pointer(moving[1])
    frozen, scratch = unpack(pointer(still[0])), pointer(still[1])
    f, g = stream(m, state), stream(frozen, scratch)
    states, covariances, observations, stds = results
    for t in range(len(states)):
        if t < len(y):
            _step(m, state, pointer(y) + t * m.p, pointer(u) + t * m.l)
        g.calm[0] = 0.0
        copy(f.mean_before, g.mean, m.n)
        copy_factor(m, f.factor_before, g.factor)
        measure_next(frozen, g)
        _step(frozen, scratch, f.seen, state + HELD)
        propagate(m, lanes(m.system, WIDTH), WIDTH, g.mean, state + HELD, lanes(m.z, WIDTH), m.p)
        measure_signal(m, g, m.rolled)
        for i in range(m.p):
            observations[t, i] = m.z[i]
            stds[t, i] = math.sqrt(m.rolled[i])
        _to_latent(m, g, pointer(to_latent), pointer(states[t]), pointer(covariances[t]))


@routine
def _to_latent(m: Plant, f: Stream, basis: Pointer, mean: Pointer, covariance: Pointer) -> None:
    root = m.work
    for i in range(m.n):
        mean[i] = _dot(basis + i * m.n, f.mean, m.n)
        for k in range(m.n):
            root[i * m.n + k] = _dot(basis + i * m.n, f.factor + (k * m.height + m.p), m.n)
        for j in range(i + 1):
            covariance[i * m.n + j] = _dot(root + i * m.n, root + j * m.n, m.n)
            covariance[j * m.n + i] = covariance[i * m.n + j]


@inline
def _dot(left: Pointer, right: Pointer, count: int) -> float:
    result = 0.0
    for i in range(count):
        result += left[i] * right[i]
    return result


@kernel
def simulate(params: Array, first: Array, u: Array, draws: Array, y: Array) -> None:
    """Write y, from s = `first` and each tick's draw of N w."""
    m = unpack(pointer(params))
    s = pointer(first)
    for t in range(len(y)):
        action, z = pointer(u) + t * m.l, lanes(m.z, WIDTH)
        propagate(m, lanes(m.system, WIDTH), WIDTH, s, action, z, m.p + m.n)
        for i in range(m.p):
            y[t, i] = m.z[i] + draws[t, i]
        for j in range(m.n):
            s[j] = m.z[m.p + j] + draws[t, m.p + j]
