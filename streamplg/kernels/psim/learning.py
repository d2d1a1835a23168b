"""A completed window, and the learner that it goes to."""

import math

from streamplg.kernels.guard import GATE
from streamplg.kernels.jit import kernel, routine
from streamplg.kernels.memory import WIDTH, Pointer, fill, pointer
from streamplg.kernels.psim.expert import write_changes, write_features
from streamplg.kernels.psim.fourier import anchor
from streamplg.kernels.psim.gradient import descend
from streamplg.kernels.psim.layout import (
    LEADER,
    ONLINE,
    WINDOWS,
    Layout,
    expert,
    unpack,
    vector,
)
from streamplg.kernels.psim.leader import absorb, forget, is_due, refit
from streamplg.kernels.psim.review import expert_path, review_errors
from streamplg.kernels.psim.vectors import clip
from streamplg.records import LARGEST, Array

_NOISE_MEMORY = 200.0  # windows
_LEAST_WEIGHT = 1e-4
_LARGEST_ROOT = math.sqrt(LARGEST)


@routine
def learn(m: Layout, state: Pointer, index: int, later_error: float) -> None:
    """Give an expert the window that began `steps` ticks ago, which `review` has just scored."""
    e, width = expert(m, index), m.p + m.l
    if state[m.clock] - m.steps <= e.first:
        return
    origin, window, errors = state + (m.levels + m.lags * width), vector(m, 0), vector(m, 2)
    if m.mode == ONLINE and e.waves:
        anchor(m, e, state, origin)
    write_features(m, e, state, origin, state + e.states, window)
    write_changes(m, origin, e.k, window + e.features)
    for j in range(e.squares * e.k * m.p):
        error = clip(review_errors(m)[j], -_LARGEST_ROOT, _LARGEST_ROOT)
        window[e.features + e.k * width + j] = error * error
    fill(window + e.window, WIDTH, 0.0)

    state[e.counts + WINDOWS] += 1.0
    rate = 1.0 / min(1.0 + state[e.counts + WINDOWS] / 8, _NOISE_MEMORY)
    worst = max(GATE, later_error if e.k > 1 else 0.0)
    for i in range(m.p):
        errors[i] = 0.0
        if origin[width + i] == state[m.readings + (m.lags + 1) * m.p + i]:
            error = clip(window[e.features + i] - expert_path(m, index)[i], -LARGEST, LARGEST)
            noise = state + (e.noise + i)
            distance = error / math.sqrt(noise[0] + 1e-300)
            errors[i], worst = clip(distance, -GATE, GATE), max(worst, abs(distance))
            noise[0] += rate * (error * error - noise[0])
    if e.learner != LEADER:
        descend(m, e, state, window)
        return
    # A jump that nothing led up to is true, but teaches nothing.
    absorb(e, state, window, max((GATE / worst) ** 2, _LEAST_WEIGHT), m.mode == ONLINE)
    if m.mode == ONLINE and is_due(m, e, state, window, errors):
        forget(m, e, state)
        refit(m, e, state)


@kernel
def solve(params: Array, memory: Array) -> None:
    """Give each expert the weights that its collected windows call for."""
    m = unpack(pointer(params))
    for index in range(m.experts):
        refit(m, expert(m, index), pointer(memory))
