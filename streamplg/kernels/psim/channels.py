"""Each observed channel: what stands for its value at a tick, and how large its errors are."""

import math

from streamplg.kernels.guard import GATE, GUARD_SIZE, PATIENCE, admits
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer
from streamplg.kernels.psim.layout import EXTREMES, FINEST, HIGHEST, LOWEST, Layout
from streamplg.kernels.psim.solver import variance
from streamplg.records import LARGEST

_ERROR_MEMORY = 200.0  # ticks over which errors are averaged
_FEW = 8  # errors, too few to judge a value by
_TOP_SCORE = 1e6  # for the first move of a channel that has been constant
_STAND_IN_REACH = 4.0


@routine
def error_variance(m: Layout, state: Pointer, i: int, ahead: int) -> float:
    """Return the variance of channel i's error, `ahead` + 1 ticks after its last value."""
    variances = state + (m.variances + i)
    result = max(variances[0], variances[min(ahead, m.k - 1) * m.p])
    if ahead >= m.k:
        # Go on growing as over the later steps, up to the gap between two unrelated values.
        half = m.k // 2
        slope = (result - (variances[(half - 1) * m.p] if half else 0.0)) / (m.k - half)
        ceiling = max(result, 2.0 * variance(state + m.moments, i))
        result = min(result + max(slope, 0.0) * (ahead + 1 - m.k), ceiling)
    # One step of a coarse sensor is never an outlier, however long it has been still.
    finest = state[m.extremes + EXTREMES * i + FINEST] / (GATE - 1.0)
    return float(max(max(result, finest * finest), 1e-300))


@inline
def note_error(m: Layout, state: Pointer, index: int, error: float) -> None:
    """Average an error into the variance of one step ahead and channel."""
    square = error * error if abs(error) < LARGEST else LARGEST * LARGEST
    samples = state[m.samples + index] = min(state[m.samples + index] + 1.0, _ERROR_MEMORY)
    state[m.variances + index] += (square - state[m.variances + index]) / samples


@inline
def bounded(extremes: Pointer, level: float, reach: float) -> float:
    """Keep a level within `reach` times a channel's range of that range."""
    margin = reach * (extremes[HIGHEST] - extremes[LOWEST])
    low, high = extremes[LOWEST] - margin, extremes[HIGHEST] + margin
    return float(high if level > high else level if level > low else low)


@routine
def observe(m: Layout, state: Pointer, i: int, value: float) -> float:
    """Write channel i's newest level, which is its forecast if need be. Return its score."""
    width, now = m.p + m.l, m.k + m.lags
    level, reading = state + (m.levels + now * width + i), state + (m.readings + now * m.p + i)
    extremes, silence = state + (m.extremes + EXTREMES * i), int(state[m.silences + i])
    expected, score = level[-width] + state[m.state + i], 0.0
    believed = not math.isnan(value)
    reading[0] = value
    if believed and silence:
        error = value - expected
        if state[m.samples + i] >= _FEW:
            spread = math.sqrt(error_variance(m, state, i, silence - 1))
            score = min(abs(error) / spread, _TOP_SCORE)
            if m.robust and not admits(state + (m.guards + GUARD_SIZE * i), score * score):
                believed, error = False, GATE * spread
        if m.learn:
            note_error(m, state, i, error)
            change = abs(value - reading[-m.p])
            if believed and change > 0.0 and not 0.0 < extremes[FINEST] < change:
                extremes[FINEST] = change
    if not believed:
        level[0] = bounded(extremes, expected, _STAND_IN_REACH)
        state[m.silences + i] += silence > 0
        return score

    if silence == 0:  # the trajectory's first value: as if the channel had always been there
        for age in range(1, now + 1):
            level[-age * width] = value
        if state[m.samples + i] == 0.0:
            state[m.mean + i] = extremes[LOWEST] = extremes[HIGHEST] = value
    elif silence > 1:
        # The error built up over the gap, and would mislead as the change of one tick. Its growth
        # tells how much to spread back: all for a random walk, none for white noise.
        growth = error_variance(m, state, i, silence - 1) / error_variance(m, state, i, 0)
        share = min(1.0, (1.0 - 1.0 / growth) * silence / (silence - 1))
        for age in range(1, min(silence, now + 1)):
            if score > GATE and age <= PATIENCE and not math.isnan(reading[-age * m.p]):
                level[-age * width] = reading[-age * m.p]  # the guard was wrong to doubt it
            else:
                level[-age * width] += share * (1.0 - age / silence) * (value - expected)
    level[0], state[m.silences + i] = value, 1.0
    extremes[LOWEST], extremes[HIGHEST] = (
        min(extremes[LOWEST], value),
        max(extremes[HIGHEST], value),
    )
    return score
