"""What a node does with a sample, for any kind of model and any form of message.

A table has one row for each stream: its `Book`, then its filter's state. Samples and results
pass through one `io` array, in slots: all the inputs, then the means, then the stds.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from streamplg.kernels.drivers import HELD, STEADY, WARMING, Arithmetic, any_huge, hold
from streamplg.kernels.jit import inline, kernel
from streamplg.kernels.memory import Pointer, copy, fill, pointer
from streamplg.records import Array

# The head of `io`: settings, counters, then p NaNs and room for one action.
HORIZON, SLOTS, DT, TAKEN_SAMPLES, MISSING, IO_HEAD = range(6)
# A slot: which sample it is and what came of it, then y and u.
ROW, SEQ, TIME, SCORE, STATUS, OUTCOME, SLOT_HEAD = range(7)
TAKEN, RESTARTED, LATE, NOT_FINITE = range(4)
# The head of a book. What is not known yet is NaN.
LAST_SEQ, LAST_TIME, BOOT, SAMPLES, BOOK_HEAD = range(5)

MAX_GAP = 1000  # ticks that are filled in; after a longer gap the stream starts anew
_LATEST = 32  # a sample further behind than this comes from a sensor that counts anew
_MEMORY = 500  # samples over which errors are averaged


class Book(NamedTuple):
    """Offsets in a row."""

    reported: int  # the last reported action
    expected: int  # the last one-step forecast
    last: int  # the last value of each channel
    scored: int  # how many forecasts of each channel were scored
    error: int  # their mean squared error
    baseline: int  # and that of repeating the last value
    std: int  # the last forecast's, which serves while the filter is steady
    state: int


@inline
def book(p: int, l: int, horizon: int) -> Book:
    at = BOOK_HEAD + l
    return Book(
        BOOK_HEAD,
        at,
        at + p,
        at + 2 * p,
        at + 3 * p,
        at + 4 * p,
        at + 5 * p,
        at + (5 + horizon) * p,
    )


@inline
def _elapsed(row: Pointer, seq: float, time: float, boot: float, dt: float) -> float:
    """Return the ticks since the last sample: 0 for a late one, and infinity after a break."""
    if math.isnan(row[LAST_SEQ]):
        return 1.0
    if not math.isnan(boot + row[BOOT]) and boot != row[BOOT]:
        return math.inf
    if math.isnan(seq):
        ticks = (time - row[LAST_TIME]) / dt
        if not abs(ticks) >= 1.5:  # jitter, or no clock at all
            return 1.0
        return math.floor(ticks + 0.5) if 0 < ticks <= MAX_GAP else math.inf
    ticks = seq - row[LAST_SEQ]
    if ticks > 0:
        return float(ticks)
    counts_anew = ticks < -_LATEST or (seq == 0 and ticks < 0 and math.isnan(boot))
    return math.inf if counts_anew else 0.0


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


@functools.cache
def taker(arithmetic: Arithmetic) -> Callable[[Array, Array, Array, int, float], int]:
    """Return the kernel that takes the first `count` slots, and counts those not plainly taken."""
    name, unpack, update, predict, restart = arithmetic

    def take(params: Array, table: Array, io: Array, count: int, boot: float) -> int:
        m, head = unpack(pointer(params)), pointer(io)
        horizon, slots, width = int(head[HORIZON]), int(head[SLOTS]), SLOT_HEAD + m.p + m.l
        at, size = book(m.p, m.l, horizon), horizon * m.p
        blank, action = head + IO_HEAD, head + (IO_HEAD + m.p)
        unusual = 0
        for k in range(count):
            slot = action + (m.l + k * width)
            mean = action + (m.l + slots * width + k * size)
            y, row = slot + SLOT_HEAD, pointer(table) + int(slot[ROW]) * table.shape[1]
            state = row + at.state
            ticks = _elapsed(row, slot[SEQ], slot[TIME], boot, head[DT])
            outcome = LATE if ticks == 0 else RESTARTED if ticks > MAX_GAP else TAKEN
            slot[OUTCOME] = NOT_FINITE if any_huge(y, m.p + m.l) else outcome
            unusual += slot[OUTCOME] != TAKEN
            if slot[OUTCOME] >= LATE:
                continue
            if outcome == RESTARTED:
                restart(m, state)
                fill(row + at.last, m.p, math.nan)
                ticks = 1.0
            if math.isnan(slot[SEQ]):
                slot[SEQ] = 0.0 if math.isnan(row[LAST_SEQ]) else row[LAST_SEQ] + ticks
            steady = outcome == TAKEN and not math.isnan(row[LAST_SEQ])
            row[LAST_SEQ], row[LAST_TIME], row[BOOT] = slot[SEQ], slot[TIME], boot
            observed = _score_forecast(row, at, y, m.p, ticks == 1)
            row[SAMPLES] += observed
            head[TAKEN_SAMPLES] += observed
            head[MISSING] += ticks - observed

            copy(state + HELD, action, m.l)
            for remaining in range(int(ticks) - 1, -1, -1):
                if remaining == 0:
                    hold(y + m.p, row + at.reported, m.l)
                hold(row + at.reported, action, m.l)
                copy(action, state + HELD, m.l)
                slot[SCORE] = update(m, state, blank if remaining else y, state + HELD)
                steady &= state[STEADY] != 0
            predict(m, state, state + HELD, 0, horizon, mean, row + at.std, not steady)
            copy(row + at.std, mean + slots * size, size)
            copy(mean, row + at.expected, m.p)
            slot[STATUS] = state[WARMING]
        return unusual

    return kernel(take, name)
