"""A threshold that a statistic passes once in `period` samples, learned from its highest values.

Of N samples, K passed an anchor a, by e on average. If that excess is exponential,

    threshold = a + e d,        d = log(K period / N)

which holds for periods far longer than N. The anchor climbs to keep K at `_KEPT`, so the
extrapolation shortens as N grows, and in the end the tail's shape does not matter.

Page-Hinkley's peaks have such a tail. So has the logarithm of a heavy-tailed error, while that of
a Gaussian error falls faster: the closer e is to a Gaussian's, the more the line is bent to suit.
"""

import math

from streamplg.kernels.jit import routine
from streamplg.kernels.memory import Pointer

SEEN, COUNT, ANCHOR, EXCESS, THRESHOLD, TAIL_SIZE = range(6)
REVIEW = 256  # samples between revisions, for when nothing passes the anchor

_KEPT = 100.0
_MEMORY = 30.0  # periods
_FAULT = 2.5  # mean excesses that an alarm counts for, so that true faults barely teach
_LEAST_EXCESS = 0.02


@routine
def revise(tail: Pointer, value: float, period: float, logarithmic: bool) -> None:
    """Take a value if it is above the anchor, and set the threshold."""
    seen, count, anchor, excess = tail[SEEN], tail[COUNT], tail[ANCHOR], tail[EXCESS]
    if value > anchor:
        over = math.log(value / anchor) if logarithmic else value - anchor
        if value > tail[THRESHOLD]:
            over = min(over, _FAULT * excess)
        count += 1.0
        excess = max(excess + (over - excess) / count, _LEAST_EXCESS)
    remembered = REVIEW * math.ceil(_MEMORY * period / REVIEW)
    if seen > remembered:
        seen, count = remembered, count * remembered / seen
    kept = min(2.0 * math.sqrt(seen), _KEPT)
    kept = max(min(count, kept), min(0.25 * kept, 2.0 * count))
    climb = excess * math.log(count / kept)
    distance = max(math.log(kept * period / seen), 0.0)
    distance += distance**2 / kept  # as e is itself uncertain
    if logarithmic:
        depth = max(math.log(seen / kept), 1.5)
        gaussian = min(1.0 / (excess * (1.85 * depth + 0.85)), 1.0) ** 2
        bent = (depth + 0.5) * math.log(1.0 + distance / (depth - 0.5))
        anchor *= math.exp(climb)
        tail[THRESHOLD] = anchor * math.exp(excess * (distance + gaussian * (bent - distance)))
    else:
        anchor = max(anchor + climb, 0.0)
        tail[THRESHOLD] = anchor + excess * distance
    tail[SEEN], tail[COUNT], tail[ANCHOR], tail[EXCESS] = seen, kept, anchor, excess
