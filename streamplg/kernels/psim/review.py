"""Scoring the experts: forecast again from `steps` ticks ago, under the actions that followed.

The experts learn from those ticks only afterwards, so none is judged on what it has seen.
"""

import math

from streamplg.kernels.guard import GATE
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer, fill
from streamplg.kernels.psim.channels import error_variance, note_error, square
from streamplg.kernels.psim.expert import roll
from streamplg.kernels.psim.layout import Layout, expert, vector
from streamplg.kernels.psim.mixture import SPARE, TINY, knows_enough
from streamplg.kernels.psim.vectors import clip

_LOSS_MEMORY, _RECORD_MEMORY = 60.0, 2000.0  # reviews
_WORST = 30.0  # a loss is kept within this multiple of the best, so an expert can soon come back
_FAVOUR_RATE, _FAVOUR_KEEP, _MOST_FAVOUR, _FARTHEST_PULL = 0.02, 0.9995, 2.5, 5.0
_REACTION = 0.005  # the squared correlation of actions with errors from which there is feedback


@inline
def review_errors(m: Layout) -> Pointer:
    """Return where `review` leaves the mixture's errors."""
    return vector(m, SPARE + 1)


@inline
def expert_path(m: Layout, index: int) -> Pointer:
    """Return where `review` leaves an expert's forecast of the movement."""
    return vector(m, SPARE + 2 + index)


@routine
def review(m: Layout, state: Pointer) -> float:
    """Score the forecasts. Return the worst error past the first step, in standard deviations."""
    width, size, ones = m.p + m.l, m.steps * m.p, vector(m, SPARE)
    origin, still = state + (m.levels + m.lags * width), expert_path(m, m.experts)
    first = expert_path(m, 0)
    fill(ones, m.p, 1.0)
    for index in range(m.experts + 1):
        fill(expert_path(m, index), size, 0.0)
        if index < m.experts:
            e, plan = expert(m, index), origin + (width + m.p)
            roll(m, e, state, m.steps, plan, width, m.steps, ones, expert_path(m, index), first)
    if m.l:
        roll(m, expert(m, 0), state, m.steps, origin + m.p, 0, m.steps, ones, still, first)
        for j in range(size):
            still[j] = first[j] - still[j]
    state[m.reviews] += 1.0
    worst = 0.0
    for i in range(m.p):
        worst = max(worst, _measure(m, state, i))
        state[m.feedback + i] = _actions_react(m, state, i)
        _rank(m, state, i)
    return math.sqrt(worst)


@inline
def _movement(m: Layout, state: Pointer, i: int, h: int) -> float:
    """Return channel i's movement over the first h + 1 steps, or NaN if it was not observed."""
    origin = state + (m.levels + m.lags * (m.p + m.l) + i)
    level = origin[(h + 1) * (m.p + m.l)]
    seen = level == state[m.readings + (m.lags + h + 1) * m.p + i]
    return float(level - origin[0]) if seen else math.nan


@inline
def _measure(m: Layout, state: Pointer, i: int) -> float:
    """Note the mixture's errors on channel i. Return the worst's square, in variances."""
    worst = 0.0
    for h in range(m.steps):
        at, error = h * m.p + i, _movement(m, state, i, h)
        for index in range(m.experts + 1):
            error -= state[m.shares + index * m.p + i] * expert_path(m, index)[at]
        if math.isnan(error):
            error = math.sqrt(state[m.variances + at])  # as a square, it teaches nothing new
        elif h:  # the first step's error was noted as it came
            worst = max(worst, square(error) / (state[m.variances + at] + TINY))
            note_error(m, state, at, error)
        review_errors(m)[at] = error
    return worst


@inline
def _actions_react(m: Layout, state: Pointer, i: int) -> bool:
    """Tell whether actions move with channel i's one-step error, at its tick or the next."""
    width, memory, react = m.p + m.l, min(state[m.reviews], _RECORD_MEMORY), False
    if m.l == 0 or m.steps == 1:
        return False
    error = clip(review_errors(m)[i] / math.sqrt(error_variance(m, state, i, 0)), -GATE, GATE)
    for j in range(2 * m.l):
        action = state + (m.levels + (m.lags + 1 + j // m.l) * width + m.p + j % m.l)
        moments, move = state + (m.reactions + 2 * (2 * m.l * i + j)), action[0] - action[-width]
        if move and not math.isnan(_movement(m, state, i, 0)):
            moments[0] += (error * move - moments[0]) / memory
            moments[1] += (move * move - moments[1]) / memory
        react |= moments[0] ** 2 > (_REACTION + 10.0 / memory) * moments[1]
    return react


@inline
def _rank(m: Layout, state: Pointer, i: int) -> None:
    """Update each expert's loss and favour on channel i."""
    rows, count, own, naive = m.experts + 1, 0, 0.0, 0.0
    sums, pulls = vector(m, SPARE), vector(m, SPARE) + rows
    fill(sums, 2 * rows, 0.0)
    for h in range(m.steps):
        movement, error = _movement(m, state, i, h), review_errors(m)[h * m.p + i]
        if not math.isnan(movement):
            count, own, naive = count + 1, own + square(error), naive + square(movement)
            for index in range(rows):
                missed = movement - expert_path(m, index)[h * m.p + i]
                sums[index] += square(missed)
                pulls[index] += error * (error - missed)
    if not count:
        return
    age = 1.0 + state[m.reviews] / 4  # memories lengthen slowly, so that early errors fade
    losses, record, least = state + (m.losses + i), state + (m.record + i), math.inf
    for index in range(rows):
        if not knows_enough(m, state, index, m.steps):
            sums[index], pulls[index] = own, 0.0
        _average(losses + index * m.p, sums[index] / count, min(age, _LOSS_MEMORY))
        least = min(least, losses[index * m.p])
    for index in range(rows):
        losses[index * m.p] = min(losses[index * m.p], _WORST * least)
        # An exponentiated gradient step, on the loss of the mixture itself.
        favour, pull = state + (m.favours + index * m.p + i), pulls[index] / (count * least)
        step = _FAVOUR_RATE * clip(pull, -_FARTHEST_PULL, _FARTHEST_PULL)
        favour[0] = clip(_FAVOUR_KEEP * favour[0] + step, -_MOST_FAVOUR, _MOST_FAVOUR)
    sums[m.experts], sums[rows] = own, naive
    for index in range(rows + 1):
        _average(record + index * m.p, sums[index] / count, min(age, _RECORD_MEMORY))


@inline
def _average(mean: Pointer, value: float, memory: float) -> None:
    mean[0] += (value + TINY - mean[0]) / memory
