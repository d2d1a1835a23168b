"""One expert's map: from the stream's history to its predictive state, and on to a forecast."""

from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import WIDTH, Pointer, copy, lanes
from streamplg.kernels.psim.channels import bounded
from streamplg.kernels.psim.fourier import write_waves
from streamplg.kernels.psim.layout import HIGHEST, LOWEST, RANGE, Expert, Layout, expert, vector
from streamplg.kernels.psim.vectors import affine, clip

# In ranges of a channel. No sound forecast gets this far, and an unsound one cannot overflow.
_REACH = 1e3
_LEEWAY = 0.3


@inline
def write_changes(m: Layout, levels: Pointer, ticks: int, out: Pointer) -> None:
    """Write Δz for the `ticks` after `levels`, and a little rubbish beyond."""
    width = m.p + m.l
    for j in range(0, ticks * width, WIDTH):
        change = lanes(levels + (width + j), WIDTH)[0] - lanes(levels + j, WIDTH)[0]
        lanes(out + j, WIDTH)[0] = change


@inline
def write_features(
    m: Layout, e: Expert, state: Pointer, level: Pointer, fed: Pointer, x: Pointer
) -> None:
    """Write x for the tick at `level`, whose history lies before it."""
    width = m.p + m.l
    copy(level, x, width)
    copy(fed, x + width, e.fed_size)
    write_changes(m, level + -e.lags * width, e.lags, x + (width + e.fed_size))
    if e.waves:
        write_waves(m, e, state, level + (1 - e.span) * width, x + (e.features - e.waves))


@routine
def advance(
    m: Layout, e: Expert, state: Pointer, level: Pointer, fed: Pointer, rows: int, out: Pointer
) -> None:
    """Write the first `rows` entries of m for the tick at `level`."""
    x, weights = vector(m, 0), state + e.weights
    write_features(m, e, state, level, fed, x)
    affine(weights + e.inputs * e.outputs, weights, e.outputs, rows, x, e.features, out)


@inline
def feed_back(m: Layout, e: Expert, state: Pointer, predicted: Pointer, fed: Pointer) -> None:
    """Keep the first steps of m. A wild one from early weights would haunt the learner."""
    for i in range(m.p):
        extremes = state + (m.ranges + RANGE * i)
        span = extremes[HIGHEST] - extremes[LOWEST]
        for h in range(e.fed):
            fed[h * m.p + i] = clip(predicted[h * m.p + i], -span, span)


@inline
def near(extremes: Pointer, origin: float, guide: float, value: float) -> float:
    """Keep a value near the stretch from `origin` to `origin + guide`."""
    margin = _LEEWAY * (extremes[HIGHEST] - extremes[LOWEST])
    return clip(value, origin + (min(guide, 0.0) - margin), origin + (max(guide, 0.0) + margin))


@routine
def roll(
    m: Layout,
    e: Expert,
    state: Pointer,
    age: int,
    plan: Pointer,
    stride: int,
    horizon: int,
    shares: Pointer,
    out: Pointer,
    guide: Pointer,
) -> None:
    """Forecast from `age` ticks ago, and add each channel's share of its movement to `out`.

    Past k steps, the forecast is taken for the truth, and the map goes on from there. A map
    that a burst has made unstable would run away, so it stays near `guide`, the first expert's
    movement.
    """
    guided = e.tuning != expert(m, 0).tuning
    width, history = m.p + m.l, (e.lags + 1) * (m.p + m.l)
    origin = state + (m.levels + (m.steps + m.lags - age) * width)
    path, predicted = vector(m, 2), vector(m, 3)
    fed, level, used = vector(m, 4), path + e.lags * width, 0
    responses = state + (e.weights + e.features * e.outputs)
    copy(origin + -e.lags * width, path, history)
    copy(state + (e.states + (m.steps - age) * e.fed_size), fed, e.fed_size)
    advance(m, e, state, level, fed, e.k * m.p, predicted)
    for start in range(0, horizon, e.k):
        steps, moves, changes = min(e.k, horizon - start), vector(m, 0), predicted
        for j in range(m.l):
            for h in range(steps):
                action = level + ((h + 1) * width + m.p + j)
                action[0] = plan[(start + h) * stride + j]
                moves[h * m.l + j] = action[0] - action[-width]
        if m.l and steps > 1:
            changes = vector(m, 1)
            affine(predicted, responses, e.outputs, e.k * m.p, moves, (steps - 1) * m.l, changes)
        for i in range(m.p):
            value, extremes = level[i], state + (m.ranges + RANGE * i)
            for h in range(steps):
                value = bounded(extremes, value + changes[h * m.p + i], _REACH)
                at = (start + h) * m.p + i
                if guided:
                    value = near(extremes, origin[i], guide[at], value)
                level[(h + 1) * width + i] = value
                out[at] += shares[i] * (value - origin[i])
        if start + e.k >= horizon:
            return
        for left in range(e.k - 1, -1, -1):  # on the way, only what is fed back is needed
            level += width
            feed_back(m, e, state, predicted, fed)
            advance(m, e, state, level, fed, (e.fed if left else e.k) * m.p, predicted)
        used += e.k
        if used >= m.steps:  # the path is full
            copy(level + -e.lags * width, path, history)
            level, used = path + e.lags * width, 0
