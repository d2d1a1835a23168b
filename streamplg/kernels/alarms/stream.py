"""Judge one sample of a stream: raise and clear each kind of alarm.

Memory is a head, a block for each channel and, if the stream learns, a reference for each channel.
Settings are a head, then p low limits and p high ones.
"""

import functools
import math
from collections.abc import Callable

from streamplg.kernels.alarms.errors import (
    ERRORS_SIZE,
    FALL,
    GROWTH,
    RISE,
    SETTLING,
    UNSETTLED,
    take_error,
)
from streamplg.kernels.alarms.flatness import DIGIT, FLATNESS_SIZE, MOVES, is_stuck
from streamplg.kernels.alarms.reference import STARTED, compare, reference_size, renew, standing
from streamplg.kernels.alarms.tail import (
    ANCHOR,
    GROSS,
    REVIEW,
    SEEN,
    TAIL_SIZE,
    THRESHOLD,
    revise_errors,
    revise_peaks,
)
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer

KINDS = ("spike", "drift", "stuck", "limit")  # bit k of a mask
SPIKE, DRIFT, STUCK, LIMIT = range(4)

# Settings. A period is the samples between false alarms of one kind on one channel.
ENABLED, SPIKE_PERIOD, DRIFT_PERIOD, ACCEPT_AFTER, LEARNS, SETTINGS_HEAD = range(6)
# The head of the memory. A hold counts down the calm samples that will clear an alarm.
LIMIT_HOLD, MEMORY_HEAD = range(2)
# A channel's block. PEAK is the highest that Page-Hinkley's sums have been since all were zero,
# and TROUBLED counts the samples of unbroken spike or drift.
SPIKE_HOLD, DRIFT_HOLD, PEAK, TROUBLED, ERRORS = range(5)
FLATNESS = ERRORS + ERRORS_SIZE
SPIKE_TAIL = FLATNESS + FLATNESS_SIZE
DRIFT_TAIL = SPIKE_TAIL + TAIL_SIZE
CHANNEL_SIZE = DRIFT_TAIL + TAIL_SIZE

CALM = 10.0  # samples
_CALM_SPIKE = 0.7  # of the threshold


@inline
def _judge_spike(channel: Pointer, distance: float, period: float) -> None:
    tail = channel + SPIKE_TAIL
    if channel[SPIKE_HOLD] > 0.0:
        calm = distance < _CALM_SPIKE * tail[THRESHOLD]
        channel[SPIKE_HOLD] = channel[SPIKE_HOLD] - 1.0 if calm else CALM
        return
    if distance > tail[THRESHOLD]:
        channel[SPIKE_HOLD] = CALM
    if channel[ERRORS + UNSETTLED] + channel[DRIFT_HOLD] == 0.0:
        tail[SEEN] += 1.0
        if distance > tail[ANCHOR] or int(tail[SEEN]) & (REVIEW - 1) == 0:
            revise_errors(tail, distance, period)


@inline
def _judge_drift(channel: Pointer, errors: Pointer, period: float) -> None:
    tail, highest = channel + DRIFT_TAIL, max(errors[RISE], max(errors[FALL], errors[GROWTH]))
    peak = max(channel[PEAK], highest)
    if peak > tail[THRESHOLD]:
        channel[DRIFT_HOLD] = CALM
        # With the sums held down, the alarm clears soon after its cause, however long that lasted.
        for k in range(RISE, GROWTH + 1):
            errors[k] = min(errors[k], GROSS * tail[THRESHOLD])
    ended = peak * (highest == 0.0)
    channel[PEAK] = peak - ended
    if channel[DRIFT_HOLD] > 0.0:
        channel[DRIFT_HOLD] -= highest == 0.0
    tail[SEEN] += 1.0
    if ended > tail[ANCHOR] or int(tail[SEEN]) & (REVIEW - 1) == 0:
        revise_peaks(tail, ended, period)


@inline
def _forget_trouble(channel: Pointer, errors: Pointer) -> None:
    channel[SPIKE_HOLD] = channel[DRIFT_HOLD] = channel[PEAK] = channel[TROUBLED] = 0.0
    errors[RISE] = errors[FALL] = errors[GROWTH] = 0.0


@functools.cache
def watcher(may_learn: bool) -> Callable[..., int]:
    """Return `watch` for one kind of stream, so that a fixed model compiles no reference."""

    @routine
    def watch(
        settings: Pointer,
        memory: Pointer,
        p: int,
        l: int,
        y: Pointer,
        u: Pointer,
        expected: Pointer,
        spread: Pointer,
        means: Pointer,
        stds: Pointer,
        horizon: int,
        usable: bool,
        culprits: Pointer,
    ) -> int:
        """Take a sample. Return the mask of active alarms, and put their channels in `culprits`.

        `expected` and `spread` are the forecast made for this sample, which is scored if `usable`.
        `means` and `stds` are the forecast made after it.
        """
        enabled, learns = int(settings[ENABLED]), settings[LEARNS] != 0.0
        active, near = 0, False
        for i in range(p - 1 if enabled else -1, -1, -1):
            channel = memory + (MEMORY_HEAD + i * CHANNEL_SIZE)
            flat, errors, value = channel + FLATNESS, channel + ERRORS, y[i]
            moved, floor = flat[MOVES] > 0.0, 0.5 * flat[DIGIT]
            stuck = is_stuck(flat, value) and enabled >> STUCK & 1 != 0
            drifting, scored = channel[DRIFT_HOLD] != 0.0, usable and not math.isnan(value)
            if scored and not stuck and spread[i] > 0.0:
                unit = 1.0 / spread[i]
                error = min(max((value - expected[i]) * unit, -1e100), 1e100)
                distance = take_error(errors, error, floor * unit if moved else 1.0, 0.0, drifting)
                _judge_spike(channel, distance, settings[SPIKE_PERIOD])
            patience = settings[ACCEPT_AFTER]
            if may_learn and learns:
                errors = memory + (MEMORY_HEAD + p * CHANNEL_SIZE + i * reference_size(l))
                scored = compare(errors, math.nan if stuck else value, u, l, floor, drifting)
                patience = min(patience, standing(errors))
            if scored and moved and errors[UNSETTLED] == 0.0:
                _judge_drift(channel, errors, settings[DRIFT_PERIOD])
            troubled = channel[DRIFT_HOLD] + channel[SPIKE_HOLD] > 0.0
            channel[TROUBLED] = (channel[TROUBLED] + 1.0) * troubled
            if channel[TROUBLED] > patience:
                _forget_trouble(channel, errors)
                channel[ERRORS + UNSETTLED] = SETTLING
                if may_learn and learns:
                    renew(errors)
            if stuck:
                _forget_trouble(channel, errors)

            crosses = False
            if enabled >> LIMIT & 1:
                low, high = settings[SETTINGS_HEAD + i], settings[SETTINGS_HEAD + p + i]
                for h in range(horizon):
                    mean = means[h * p + i] if usable else value
                    crosses |= mean < low or mean > high
                    margin = min(stds[i], 0.25 * (high - low))
                    near |= not low + margin <= mean <= high - margin
            found = (channel[SPIKE_HOLD] > 0.0) | (channel[DRIFT_HOLD] > 0.0) << DRIFT
            found |= stuck << STUCK | crosses << LIMIT
            if found:
                active |= found
                for kind in range(LIMIT + 1):
                    if found >> kind & 1:
                        culprits[kind] = i
        if active >> LIMIT or memory[LIMIT_HOLD] > 0.0:
            memory[LIMIT_HOLD] = CALM if near else memory[LIMIT_HOLD] - 1.0
            active |= (memory[LIMIT_HOLD] > 0.0) << LIMIT
        return active & enabled

    return watch


@routine
def restart(settings: Pointer, memory: Pointer, p: int, l: int) -> None:
    """Begin a new trajectory, keeping the calibration and the references."""
    for i in range(p):
        channel = memory + (MEMORY_HEAD + i * CHANNEL_SIZE)
        errors = channel + ERRORS
        if settings[LEARNS] != 0.0:
            errors = memory + (MEMORY_HEAD + p * CHANNEL_SIZE + i * reference_size(l))
            errors[STARTED] = 0.0
        _forget_trouble(channel, errors)
