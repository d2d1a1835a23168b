"""What a node does with a sample, for any kind of model and any form of message.

A stream is one row of a page: its clock, its `Book`, then its filter's state. Samples and results
pass through one `io` array: a head, then slots with all the inputs, then the means, then the stds.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from streamplg.kernels import alarms, clock
from streamplg.kernels.clock import CLOCK, LAST_SEQ, LAST_TIME, MAX_GAP, SUSPECT
from streamplg.kernels.drivers import HELD, STEADY, WARMING, Arithmetic, any_huge, hold
from streamplg.kernels.jit import inline, kernel
from streamplg.kernels.memory import Pointer, copy, fill, integers, pointer
from streamplg.records import LARGEST, Array

ALARM_KINDS = (*alarms.KINDS, "silent")  # the bits of a mask
SILENT = 1 << len(alarms.KINDS)

# The head of `io`: whole-number settings, other settings and counters. Then come p NaNs, room for
# one action, the channels' valid ranges, the sentinels, and the alarms' settings.
HORIZON, SLOTS, FIRST_SLOT, WATCH_SIZE, SENTINELS, HOLDS, WAITS = range(7)
DT, SILENCE, COUNTERS = range(7, 10)
COUNTED = ("samples", "missing_ticks", "lost_samples", "invalid_values")
_TAKEN, _MISSING, _LOST, _INVALID, IO_HEAD = range(COUNTERS, COUNTERS + 5)
# A slot: which sample it is, what came of it, the alarms that changed and those that are on, the
# channel behind each that was raised; then y and u.
ROW, SEQ, TIME, SCORE, STATUS, OUTCOME, CHANGED, ACTIVE, CULPRITS = range(9)
SLOT_HEAD = CULPRITS + len(alarms.KINDS)
TAKEN, RESTARTED, LATE, NOT_FINITE, EARLY = range(5)
# After a row's clock: its alarms that are on, its ticks without a value, and those with one.
ALARMS, MISSING, SAMPLES, BOOK_HEAD = range(CLOCK, CLOCK + 4)

_MEMORY = 500  # samples over which errors are averaged


class Book(NamedTuple):
    """Offsets in a row."""

    reported: int  # the last reported action
    expected: int  # the last one-step forecast
    spread: int  # and its standard deviation
    last: int  # the last value of each channel
    scored: int  # how many forecasts of each channel were scored
    error: int  # their mean squared error
    baseline: int  # and that of repeating the last value
    watch: int  # the alarms' memory
    std: int  # the last forecast's, which serves while the filter is steady
    state: int


@inline
def book(p: int, l: int, horizon: int, watch_size: int) -> Book:
    at = BOOK_HEAD + l
    std = at + 6 * p + watch_size
    return Book(
        BOOK_HEAD,
        at,
        at + p,
        at + 2 * p,
        at + 3 * p,
        at + 4 * p,
        at + 5 * p,
        at + 6 * p,
        std,
        std + horizon * p,
    )


@inline
def _drop_invalid(y: Pointer, p: int, ranges: Pointer, sentinels: int) -> int:
    """Make each value missing that is out of its range or is a sentinel, and count them."""
    dropped = 0
    for i in range(p):
        invalid = y[i] < ranges[i] or y[i] > ranges[p + i]
        for k in range(sentinels):
            invalid |= y[i] == ranges[2 * p + k]
        if invalid:
            y[i] = math.nan
            dropped += 1
    return dropped


@inline
def _repeats(y: Pointer, last: Pointer, p: int) -> bool:
    same = True
    for i in range(p):
        same &= y[i] == last[i] or math.isnan(y[i])
    return same


@inline
def _surprises(row: Pointer, at: Book, y: Pointer, p: int) -> bool:
    far = False
    for i in range(p):
        far |= abs(y[i] - row[at.expected + i]) > 3.0 * row[at.spread + i]
    return far


@inline
def _score_forecast(row: Pointer, at: Book, y: Pointer, p: int, in_time: bool) -> bool:
    """Average the last forecast's error beside the baseline's. Return whether y has any value."""
    observed = False
    for i in range(p):
        if not math.isnan(y[i]):
            observed, channel = True, row + i
            if in_time and not math.isnan(channel[at.last]):
                channel[at.scored] += 1
                rate = 1.0 / min(channel[at.scored], _MEMORY)
                error, baseline = y[i] - channel[at.expected], y[i] - channel[at.last]
                channel[at.error] += rate * (error**2 - channel[at.error])
                channel[at.baseline] += rate * (baseline**2 - channel[at.baseline])
            channel[at.last] = y[i]
    return observed


Take = Callable[[Array, Array, Array, int, int, float, float, bool], int]


@functools.cache
def taker(arithmetic: Arithmetic) -> Take:
    """Return the kernel that takes slots `first` to `end`, and counts those not plainly taken.

    If it is `patient`, a sample after a gap is left as EARLY, since the missing ones may yet come.
    """
    name, unpack, update, predict, restart, may_learn = arithmetic
    watch = alarms.watcher(may_learn)

    def take(
        params: Array,
        page: Array,
        io: Array,
        first: int,
        end: int,
        boot: float,
        now: float,
        patient: bool,
    ) -> int:
        m, head = unpack(pointer(params)), pointer(io)
        horizon, slots, first_slot, watch_size, sentinels, holds, waits = integers(head, DT)
        at, size, width = book(m.p, m.l, horizon, watch_size), horizon * m.p, SLOT_HEAD + m.p + m.l
        blank, action = head + IO_HEAD, head + (IO_HEAD + m.p)
        ranges, dt = action + m.l, head[DT]
        watching = ranges + (2 * m.p + sentinels)
        unusual = 0
        for k in range(first, end):
            slot = head + (first_slot + k * width)
            mean = head + (first_slot + slots * width + k * size)
            y, row = slot + SLOT_HEAD, pointer(page) + int(slot[ROW]) * page.shape[1]
            state, seq, time = row + at.state, slot[SEQ], slot[TIME]
            if holds and math.isnan(time):  # how long the last value was held
                time = now
            invalid = _drop_invalid(y, m.p, ranges, sentinels)
            ticks = clock.elapsed(row, seq, time, boot, dt)
            coarse = math.isnan(seq) and time == row[LAST_TIME]
            if ticks == clock.LATE and coarse and not _repeats(y, row + at.last, m.p):
                ticks = 1.0
            if ticks > MAX_GAP and not holds:
                ticks = clock.BREAK
            outcome = LATE if ticks == clock.LATE else RESTARTED if ticks == clock.BREAK else TAKEN
            if any_huge(y, m.p + m.l) or abs(time) > LARGEST:
                outcome = NOT_FINITE
            elif outcome == LATE:
                row[SUSPECT] = time if math.isnan(seq) else seq
            elif outcome == TAKEN and ticks > 1 and patient and waits:
                outcome = EARLY
            slot[OUTCOME], slot[CHANGED] = outcome, 0.0
            if outcome >= LATE:
                unusual += 1
                continue

            if outcome == RESTARTED:
                restart(m, state)
                alarms.restart(watching, row + at.watch, m.p, m.l)
                fill(row + at.last, m.p, math.nan)
            passed = 1.0 if outcome == RESTARTED else ticks
            if math.isnan(seq):
                slot[SEQ] = 0.0 if math.isnan(row[LAST_SEQ]) else row[LAST_SEQ] + passed
            clock.advance(row, slot[SEQ], time, boot, dt, ticks)
            steady = outcome == TAKEN and not math.isnan(row[at.std])
            usable = outcome == TAKEN and not math.isnan(row[at.expected]) and state[WARMING] == 0
            usable &= ticks == 1 or not holds  # a change-only sensor's change is no surprise
            # The last forecast misses this sample after a gap, or if a new action shows at once.
            stale = usable and (passed > 1 or _surprises(row, at, y, m.p))

            copy(state + HELD, action, m.l)
            between = row + at.last if holds else blank
            for remaining in range(int(min(passed, MAX_GAP)) - 1, -1, -1):
                if remaining == 0:
                    hold(y + m.p, row + at.reported, m.l)
                hold(row + at.reported, action, m.l)
                copy(action, state + HELD, m.l)
                if stale and remaining == 0:
                    predict(m, state, action, 0, 1, mean, row + at.spread, True)
                    copy(mean, row + at.expected, m.p)
                slot[SCORE] = update(m, state, between if remaining else y, state + HELD)
                steady &= state[STEADY] != 0
            predict(m, state, state + HELD, 0, horizon, mean, row + at.std, not steady)
            slot[STATUS] = state[WARMING]

            observed, before = _score_forecast(row, at, y, m.p, ticks == 1), int(row[ALARMS])
            active = watch(
                watching,
                row + at.watch,
                m.p,
                m.l,
                y,
                action,
                row + at.expected,
                row + at.spread,
                mean,
                row + at.std,
                horizon,
                usable,
                slot + CULPRITS,
            )
            if observed:
                clock.hear(row, now, dt, head[SILENCE], row[SAMPLES] == 0)
            else:
                active |= before & SILENT
            row[ALARMS], slot[ACTIVE], slot[CHANGED] = active, active, active ^ before
            unusual += outcome != TAKEN or active != before
            copy(row + at.std, mean + slots * size, size)
            copy(row + at.std, row + at.spread, m.p)
            copy(mean, row + at.expected, m.p)

            lost = 0.0 if holds else passed - 1.0
            row[SAMPLES] += observed
            row[MISSING] += lost + (not observed)
            head[_TAKEN] += observed
            head[_MISSING] += lost + (not observed)
            head[_LOST] += lost
            head[_INVALID] += invalid
        return unusual

    return kernel(take, name)
