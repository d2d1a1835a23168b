"""A stream's own clock: how many ticks lie between its samples, and when it counts as silent.

Ticks come from `seq`, or else from `t` on a grid that follows the stream's times. The grid's
period is the model's, or is learned while the times are regular.
"""

import math

from streamplg.kernels.jit import inline, kernel, routine
from streamplg.kernels.memory import Pointer, pointer
from streamplg.records import Array

# The head of a stream's row. What is not known yet is NaN.
LAST_SEQ, LAST_TIME, BOOT = range(3)
OLD_BOOT, OLD_END, SUSPECT = range(3, 6)  # the boot before and its last tick; see `elapsed`
# Over the latest intervals: their distance from whole periods, and the share that skip some.
GRID, PERIOD, INTERVALS, MISFIT, SKIPS = range(6, 11)
HEARD, LULL, SILENT_AT, CLOCK = range(11, 15)  # on the node's clock; a lull is a usual long pause

MAX_GAP = 1000  # ticks that are filled in; after a longer gap the stream starts anew
WINDOW = 32  # a sample at most this far behind is late, and no sign of a new count
LATE, BREAK = 0.0, math.inf  # in place of a number of ticks

_REPEATED = 30_000  # ticks that a sender may repeat; a 15-bit count that wraps goes back further
_SHORTEST_PERIOD = 5e-4  # seconds; closer times are those of a burst, not of a sensor
_MOST_MISFIT, _MOST_SKIPS = 0.18, 0.7  # of regular times; random ones misfit by 0.3
_LULLS, _SHORTEST_SILENCE = 5.0, 5.0  # a stream is silent after so many lulls, and seconds


@inline
def _period(clock: Pointer, dt: float) -> float:
    if not math.isnan(dt):
        return dt  # infinite for a stream whose times say nothing of its ticks
    regular = clock[MISFIT] <= _MOST_MISFIT and clock[SKIPS] <= _MOST_SKIPS
    return float(clock[PERIOD]) if regular and clock[PERIOD] >= _SHORTEST_PERIOD else math.inf


@routine
def elapsed(clock: Pointer, seq: float, time: float, boot: float, dt: float) -> float:
    """Return the ticks since the last sample, or LATE, or BREAK.

    A sample far behind may be very late or the start of a new count. It is refused and becomes the
    suspect, and the count is new if the next sample follows it.
    """
    if math.isnan(clock[LAST_SEQ]):
        return 1.0
    if not math.isnan(boot + clock[BOOT]) and boot != clock[BOOT]:
        return LATE if boot == clock[OLD_BOOT] and seq <= clock[OLD_END] else BREAK
    if math.isnan(seq):
        period = _period(clock, dt)
        if period == math.inf or math.isnan(time + clock[GRID]):
            return 1.0
        ticks, follows = (time - clock[GRID]) / period, (time - clock[SUSPECT]) / period
        if time > clock[LAST_TIME]:
            return max(math.floor(ticks + 0.5), 1.0) if ticks < 2**30 else BREAK
        anew = ticks < -MAX_GAP or (time == 0 < clock[LAST_TIME] and math.isnan(boot))
    else:
        ticks, follows = seq - clock[LAST_SEQ], seq - clock[SUSPECT]
        if ticks > 0:
            return float(ticks)
        anew = ticks < -WINDOW and time > clock[LAST_TIME]
        if not math.isnan(boot) and ticks > -_REPEATED:  # it vouches for the count
            return BREAK if anew else LATE
        anew |= (seq == 0 and ticks < 0) or (seq == 1 and ticks < -WINDOW)
    return BREAK if anew or (ticks < -WINDOW and 0 < follows <= WINDOW) else LATE


@kernel
def ticks_to(row: Array, seq: float, time: float, boot: float, dt: float) -> float:
    return elapsed(pointer(row), seq, time, boot, dt)


@inline
def _learn_period(clock: Pointer, interval: float) -> None:
    if not clock[PERIOD] > 0:
        clock[PERIOD] = interval
        return
    if math.isnan(clock[INTERVALS]):
        clock[INTERVALS] = clock[MISFIT] = clock[SKIPS] = 0.0
    clock[INTERVALS] = min(clock[INTERVALS] + 1.0, 32.0)
    ticks = min(interval / clock[PERIOD], 2.0**30)
    whole = max(math.floor(ticks + 0.5), 1)
    misfit = min(abs(ticks - whole), 0.5)
    clock[MISFIT] += (misfit - clock[MISFIT]) / clock[INTERVALS]
    clock[SKIPS] += ((whole > 1) - clock[SKIPS]) / clock[INTERVALS]
    if whole == 1 and misfit < 0.3:
        clock[PERIOD] += (interval - clock[PERIOD]) / (clock[INTERVALS] + 1.0)
    elif clock[SKIPS] > _MOST_SKIPS or (misfit >= 0.3 and clock[MISFIT] > _MOST_MISFIT):
        clock[PERIOD] = interval


@inline
def advance(clock: Pointer, seq: float, time: float, boot: float, dt: float, ticks: float) -> None:
    """Move to a sample that lies `ticks` on, or after a BREAK."""
    if not math.isnan(time):
        period = _period(clock, dt)
        jitter = time - (clock[GRID] + ticks * period)
        if time == clock[LAST_TIME] and period < math.inf:  # times that are coarser than the ticks
            clock[GRID] += period
        else:
            clock[GRID] = time - 0.875 * jitter if abs(jitter) < 0.5 * period else time
        if math.isnan(dt) and ticks != BREAK and time >= clock[LAST_TIME]:
            _learn_period(clock, time - clock[LAST_TIME])
    else:
        clock[GRID] = math.nan
    if not math.isnan(boot):
        if boot != clock[BOOT]:
            clock[OLD_BOOT], clock[OLD_END] = clock[BOOT], clock[LAST_SEQ]
        clock[BOOT] = boot
    clock[LAST_SEQ], clock[LAST_TIME], clock[SUSPECT] = seq, time, math.nan


@inline
def hear(clock: Pointer, now: float, dt: float, silence: float, first: bool) -> None:
    """Note that a value came. `silence` is the seconds that raise an alarm; NaN learns them."""
    if math.isnan(silence):
        period = _period(clock, dt)
        lull = clock[LULL] if period == math.inf or clock[LULL] > period else period
        pause = now - clock[HEARD]
        if pause > 0 and not first:  # an outage is no usual pause, so it teaches only a little
            usual = min(pause, max(_LULLS * lull, _SHORTEST_SILENCE))
            lull = pause if math.isnan(lull) else max(lull - 0.01 * usual, usual)
        clock[LULL] = lull
        silence = math.inf if math.isnan(lull) else max(_LULLS * lull, _SHORTEST_SILENCE)
    clock[HEARD], clock[SILENT_AT] = now, now + silence
