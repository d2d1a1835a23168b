"""Each observed channel: what stands for its value at a tick, and how large its errors are."""

import math

from streamplg.kernels.guard import GATE, GUARD_SIZE, PATIENCE, admits, error_level
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer
from streamplg.kernels.psim.layout import (
    CHANNEL,
    FINEST,
    FROZEN,
    HIGHEST,
    LAST,
    LOWEST,
    MEAN,
    RANGE,
    SILENCE,
    SPARSENESS,
    VALUES,
    VARIANCE,
    Layout,
)
from streamplg.kernels.psim.vectors import clip
from streamplg.records import LARGEST

_ERROR_MEMORY = 200.0  # ticks over which errors are averaged
_FEW = 4  # errors, too few to judge a value by
_ENOUGH = 16  # errors, after which their variance is taken as known
_DWARFED = 1e-6  # of the variance: chance makes one squared error in 1,250 this small
_TOP_SCORE = 1e6  # for the first move of a channel that has been constant
_STAND_IN_REACH = 4.0  # ranges of the channel
_MOST_PULL = 0.7
_LEAST_SQUARE = 0.2  # of the measured variance, for a predicted one
_SPARSENESS_RATE = 0.1
_CHANCE = 0.5  # how far the guard's level of errors strays above 1 when the variances are right


@routine
def error_variance(m: Layout, state: Pointer, i: int, ahead: int) -> float:
    """Return the variance of channel i's error, `ahead` + 1 ticks after its last value."""
    variances = state + (m.variances + i)
    result = max(variances[0], variances[min(ahead, m.steps - 1) * m.p])
    if ahead >= m.steps:
        # Go on growing as over the later steps, up to the gap between two unrelated values.
        half = m.steps // 2
        slope = (result - (variances[(half - 1) * m.p] if half else 0.0)) / (m.steps - half)
        ceiling = max(result, 2.0 * state[m.ranges + RANGE * i + VARIANCE])
        result = min(result + max(slope, 0.0) * (ahead + 1 - m.steps), ceiling)
    elif ahead < m.square_steps and state[m.squares + ahead * m.p + i]:
        result = clip(state[m.squares + ahead * m.p + i], _LEAST_SQUARE * result, LARGEST**2)
    # One step of a coarse sensor is never an outlier, however long it has been still.
    finest = state[m.ranges + RANGE * i + FINEST] / (GATE - 1.0)
    return float(max(max(result, finest * finest), 1e-300))


@inline
def widening(m: Layout, state: Pointer, i: int) -> float:
    """Return the factor on a frozen stream's standard deviations, for a plant grown noisier."""
    level = error_level(state + (m.guards + GUARD_SIZE * i)) if m.mode == FROZEN else 1.0
    return math.sqrt(max(level - _CHANCE, 1.0))


@inline
def square(error: float) -> float:
    return error * error if abs(error) < LARGEST else LARGEST * LARGEST


@inline
def note_error(m: Layout, state: Pointer, index: int, error: float) -> None:
    """Average an error into the variance of one step ahead and channel."""
    # The memory lengthens slowly, so that the large errors of early weights fade.
    samples = state[m.samples + index]
    samples = min(samples + (1.0 if samples < _ENOUGH else 0.125), _ERROR_MEMORY)
    state[m.samples + index] = samples
    variance = state + (m.variances + index)
    if samples < 2 * _ENOUGH and 0.0 < square(error) < _DWARFED * variance[0]:
        variance[0] /= 2.0  # a spike came before any value could be judged
    variance[0] += (square(error) - variance[0]) / samples


@inline
def note_value(m: Layout, state: Pointer, i: int, value: float) -> None:
    """Make channel i's range hold a value, and its moments too unless the stream is frozen."""
    own = state + (m.ranges + RANGE * i)
    own[LOWEST] = min(own[LOWEST], value) if own[VALUES] else value
    own[HIGHEST] = max(own[HIGHEST], value) if own[VALUES] else value
    if m.mode != FROZEN or not own[VALUES]:
        own[VALUES] += 1.0
        rate, distance = 1.0 / own[VALUES], value - own[MEAN]
        own[MEAN] += rate * distance
        own[VARIANCE] = (1.0 - rate) * (own[VARIANCE] + rate * distance * distance)


@inline
def bounded(extremes: Pointer, level: float, reach: float) -> float:
    """Keep a level within `reach` times a channel's range of that range."""
    margin = reach * (extremes[HIGHEST] - extremes[LOWEST])
    return clip(level, extremes[LOWEST] - margin, extremes[HIGHEST] + margin)


@routine
def _mend_gap(m: Layout, state: Pointer, i: int, error: float, jumped: bool) -> None:
    """Revise channel i's stand-ins, given the error at the value that ends their gap."""
    width, now, channel = m.p + m.l, m.steps + m.lags, state + (m.channels + CHANNEL * i)
    level, reading = state + (m.levels + now * width + i), state + (m.readings + now * m.p + i)
    gap = int(channel[SILENCE])
    # The error built up over the gap, and would mislead as the change of one tick. Its growth
    # tells how much to spread back: all for a random walk, none for white noise.
    growth = error_variance(m, state, i, gap - 1) / error_variance(m, state, i, 0)
    share = min(1.0, (1.0 - 1.0 / growth) * gap / (gap - 1))
    # A channel that never comes twice in a row learns from its own stand-ins, and would invent a
    # motion between its values that none of them contradicts. So it is drawn toward a line.
    pull = _MOST_PULL * channel[SPARSENESS] ** 8
    for age in range(1, min(gap, now + 1)):
        if jumped and age <= PATIENCE and not math.isnan(reading[-age * m.p]):
            level[-age * width] = reading[-age * m.p]  # the guard was wrong to doubt it
        else:
            along = 1.0 - age / gap
            mended = level[-age * width] + share * along * error
            line = channel[LAST] + along * (reading[0] - channel[LAST])
            level[-age * width] = mended + pull * (line - mended)


@routine
def observe(m: Layout, state: Pointer, i: int, value: float) -> float:
    """Write channel i's newest level, which is its forecast if need be. Return its score."""
    width, now, channel = m.p + m.l, m.steps + m.lags, state + (m.channels + CHANNEL * i)
    level, reading = state + (m.levels + now * width + i), state + (m.readings + now * m.p + i)
    extremes, silence = state + (m.ranges + RANGE * i), int(channel[SILENCE])
    reading[0] = value
    expected = level[-width] + state[m.change + i]
    stand_in = bounded(extremes, expected, _STAND_IN_REACH)
    error, score, believed = value - expected, 0.0, not math.isnan(value)
    widened = widening(m, state, i)
    if believed and silence:
        if state[m.samples + i] >= _FEW:
            spread = math.sqrt(error_variance(m, state, i, silence - 1))
            score = min(abs(error) / spread, _TOP_SCORE)
            leeway = max(1.0, _ENOUGH / state[m.samples + i]) ** 2
            guard = state + (m.guards + GUARD_SIZE * i)
            if not admits(guard, (score / leeway) ** 2) and m.robust:
                believed, error = False, GATE * spread
        if m.mode != FROZEN:
            note_error(m, state, i, error)
            change = abs(value - reading[-m.p])
            if change > 0.0 and not 0.0 < extremes[FINEST] < change:
                extremes[FINEST] = change
    if not believed:
        level[0] = stand_in
        channel[SILENCE] += silence > 0
        return score / widened

    channel[SPARSENESS] += _SPARSENESS_RATE * ((silence > 1) - channel[SPARSENESS])
    if silence == 0:  # the trajectory's first value: as if the channel had always been there
        for age in range(1, now + 1):
            level[-age * width] = value
    if silence > 1:
        _mend_gap(m, state, i, value - stand_in, score > GATE)
    level[0], channel[LAST], channel[SILENCE] = value, value, 1.0
    note_value(m, state, i, value)
    return score / widened
