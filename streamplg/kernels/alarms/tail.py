"""Thresholds that a statistic passes once in `period` samples, which may be far more than seen.

A tail counts the K of N samples that passed an anchor a, and extrapolates from that depth,
w = log(N / K), to W = log(period). The anchor climbs to keep K small, so the extrapolation shortens
as N grows, and in the end the tail's shape does not matter.

For an error in standard deviations, with z(w) the Gaussian's quantile, Student's t has very nearly

    log(a / z) = heaviness · (z² − 2.4)

at every depth, for any degrees of freedom. The anchor gives one measure of heaviness, and how far
errors pass it gives another. Page-Hinkley's peaks have an exponential tail: with e their mean
excess over the anchor, the threshold is a + e (W − w).
"""

import math

from streamplg.kernels.jit import routine
from streamplg.kernels.memory import Pointer

SEEN, COUNT, ANCHOR, THRESHOLD, EXCESS, TAIL_SIZE = range(6)
# Each starts as if it had seen a few samples, with a threshold that only gross faults pass.
FIRST_ERROR_TAIL = (30.0, 1.2, 2.3, 50.0, 0.04)
FIRST_PEAK_TAIL = (100.0, 3.0, 2.5, 25.0, 1.0)
REVIEW = 256  # samples between revisions, for when nothing passes the anchor
# Thresholds. What goes this far is taken for a true fault, and teaches little.
GROSS = 1.5

_MOST_KEPT = 40.0
_MEMORY = 30.0  # periods
_BODY = 2.4


@routine
def _thin(tail: Pointer, period: float) -> float:
    """Forget the distant past, and choose the count to keep. Return the count before."""
    seen = min(tail[SEEN], _MEMORY * period // REVIEW * REVIEW)
    count, kept = tail[COUNT] * seen / tail[SEEN], min(0.6 * math.sqrt(seen), _MOST_KEPT)
    if count < 0.25 * kept:  # the anchor is too high to learn anything
        kept = min(0.25 * kept, 2.0 * count)
    elif count < kept:
        kept = count
    tail[SEEN], tail[COUNT] = seen, kept
    return float(count)


@routine
def _gaussian(period: float) -> float:
    """Return z², where a Gaussian's size passes z once in a period."""
    depth = max(math.log(period), 3.0)
    return 2.0 * depth - math.log(math.pi * depth) + 0.08


@routine
def revise_errors(tail: Pointer, size: float, period: float) -> None:
    """Take an error's size if it is above the anchor, and set the threshold."""
    anchor, local = tail[ANCHOR], tail[EXCESS]
    if size > anchor:
        usual = 1.0 / (_gaussian(tail[SEEN] / tail[COUNT]) + _BODY)
        # Beyond z, a Gaussian's log size has mean excess 1 / (z² + 2.4), and its square 1.85.
        heaviness, weight = (math.log(size / anchor) - usual) / 1.85, 1.0
        if size > tail[THRESHOLD]:
            heaviness, weight = min(heaviness, 0.15 + 3.0 * local), 0.25
        tail[COUNT] += weight
        tail[EXCESS] = local = local + weight * (heaviness - local) / (tail[COUNT] + 3.0)
    count = _thin(tail, period)
    was, now = _gaussian(tail[SEEN] / count), _gaussian(tail[SEEN] / tail[COUNT])
    goal, heaviness = _gaussian(period), math.log(anchor / math.sqrt(was)) / (was - _BODY)
    # The local measure is the noisier. Where it is the higher, the tail is still growing heavier.
    trust = count / (count + 15.0) * (1.5 if local > heaviness else 1.0)
    heaviness = max(heaviness + trust * (local - heaviness), 0.0)
    tail[ANCHOR] = anchor = anchor * math.sqrt(now / was) * math.exp(heaviness * (now - was))
    # Too low a threshold costs more alarms than too high a one saves, so doubt raises it.
    heaviness += 1.5 / tail[SEEN] + min(0.7 * heaviness, 0.02)
    tail[THRESHOLD] = anchor * math.sqrt(goal / now) * math.exp(heaviness * (goal - now))


@routine
def revise_peaks(tail: Pointer, peak: float, period: float) -> None:
    """Take a peak if it is above the anchor, and set the threshold."""
    excess = tail[EXCESS]
    if peak > tail[ANCHOR]:
        over = peak - tail[ANCHOR]
        if peak > GROSS * tail[THRESHOLD]:
            over = min(over, 3.0 * excess)
        tail[COUNT] += 1.0
        tail[EXCESS] = excess = excess + (over - excess) / (tail[COUNT] + 5.0)
    count = _thin(tail, period)
    tail[ANCHOR] = max(tail[ANCHOR] + excess * math.log(count / tail[COUNT]), 0.0)
    further = max(math.log(tail[COUNT] * period / tail[SEEN]), 0.0)
    doubt = 1.0 + 0.2 * further / (tail[COUNT] + 5.0)
    tail[THRESHOLD] = tail[ANCHOR] + excess * further * doubt
