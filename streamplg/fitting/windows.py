"""How far back the regressions on a log may look."""

import numpy as np

from streamplg.errors import FitError
from streamplg.fitting.dataset import Dataset

MAX_CHANNELS = 128
_MAX_LAGS, _MAX_PAST = 128, 512  # the longest window, in ticks and in numbers
_ROWS_PER_COEFFICIENT = 4


def shortest_window(data: Dataset, order: int | None) -> int:
    """Return the fewest lags whose observations can hold that many states."""
    return -(-(order or 1) // data.p)


def longest_window(data: Dataset, order: int | None) -> int:
    """Return the most lags that the data support, or say why they are too few for the order."""
    m, shortest = data.z.shape[1], shortest_window(data, order)
    most = _MAX_LAGS // 2 if order else _MAX_LAGS
    if m > MAX_CHANNELS:
        raise FitError(f"there are {m} observations and actions, and the limit is {MAX_CHANNELS}")
    lags = np.arange(max(min(most, _MAX_PAST // m), shortest) + 1)
    counts = []
    for column in data.z.T[: data.p]:
        ages = np.minimum(data.age[~np.isnan(column)], lags[-1])
        counts.append(np.bincount(ages, minlength=len(lags))[::-1].cumsum()[::-1])
    rows, needed = np.min(counts, axis=0), _ROWS_PER_COEFFICIENT * (lags * m + 1) + 8
    if rows[shortest] < needed[shortest]:
        raise FitError(
            f"too little data: {data.names[np.argmin(counts, axis=0)[shortest]]} has "
            f"{rows[shortest]} usable values, and this model needs at least {needed[shortest]}"
        )
    longest = lags[(rows >= needed) & (rows >= rows[shortest] / 2)].max()
    # A window must fit before some change of each action, or its newest lags never see one.
    for column in data.z.T[data.p :]:
        longest = min(longest, data.age[1:][np.diff(column) != 0].max(initial=0))
    return max(int(longest), shortest)
