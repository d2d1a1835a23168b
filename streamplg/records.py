"""Measured data: observations and actions on one grid of ticks."""

from collections.abc import Sequence
from numbers import Real
from typing import Literal, TypeAlias

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from streamplg.errors import DataError

Array: TypeAlias = NDArray[np.float64]

# Squares and sums of larger values overflow, so they are refused like infinity.
LARGEST = 1e100


class Reading(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """The options of `read_log` that were given for a log, and that others of its kind need."""

    time: tuple[str, ...] = ()
    dt: float | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    time_format: str | None = None
    encoding: str = "utf-8"


class Times(msgspec.Struct, frozen=True, eq=False):
    """When each tick was, by its log's clock."""

    seconds: Array  # since 1970 for dates, and since the first midnight for a bare clock
    # How the log wrote them: as dates with no zone or with one, as a clock, or as numbers of a
    # unit that lasts this many seconds.
    style: Literal["date", "utc", "clock"] | float = 1.0
    # Dates such as 03/04/2024 can give the steps and still leave the day in doubt. They count as a
    # bare clock, and this has one reading of their first midnight, with the pattern that undoes it.
    doubtful_date: tuple[float, str] | None = None


class Signals(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """What the columns of a record or a model are called, and the seconds between ticks."""

    observations: tuple[str, ...]
    actions: tuple[str, ...]
    dt: float | None = None
    reading: Reading | None = None  # if the columns came from a log

    @classmethod
    def of(
        cls,
        p: int,
        l: int,
        dt: float | None = None,
        observations: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
    ) -> "Signals":
        """Describe p observations and l actions; unnamed ones are y1, y2, … and u1, u2, …"""
        if dt is not None and not (isinstance(dt, Real) and 0 < dt < np.inf):
            raise DataError(f"dt must be a positive number of seconds, not {dt!r}")
        return cls(
            _names(observations, p, "y"), _names(actions, l, "u"), None if dt is None else float(dt)
        )


def _names(names: Sequence[str] | None, count: int, letter: str) -> tuple[str, ...]:
    if names is None:
        return tuple(f"{letter}{i + 1}" for i in range(count))
    names = [names] if isinstance(names, str) else names
    if len(names) != count:
        raise DataError(f"{letter} has {count} columns but {len(names)} names")
    return tuple(map(str, names))


def as_floats(values: ArrayLike, name: str) -> Array:
    """Return `values` as a C-ordered, writable float64 array, copied only if need be.

    Compiled code takes that one kind of array, so that it is compiled once.
    """
    try:
        if isinstance(values, np.ndarray) and hasattr(values, "mask"):  # masked means missing
            values = np.ma.filled(values.astype(np.float64), np.nan)
        array = np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} must hold numbers: {error}") from None
    return array if array.flags.behaved else array.copy()


def as_series(values: ArrayLike, name: str, channels: int | None = None) -> Array:
    """Return `values` with time on axis 0 and channels on axis 1."""
    series = as_floats(values, name)
    if series.ndim == 1 and channels in (None, 1):
        return series[:, None]
    if series.ndim != 2 or channels not in (None, series.shape[1]):
        wanted = "channels" if channels is None else channels
        raise DataError(f"{name} must have shape (ticks, {wanted}), not {series.shape}")
    return series


def refuse_huge(values: Array, name: str) -> None:
    """Raise for the first value that is infinite or beyond `LARGEST`."""
    huge = np.argwhere(np.abs(values) > LARGEST)
    if len(huge):
        index = tuple(huge[0].tolist())
        raise DataError(
            f"{name}{list(index)} is {values[index]}; values must be within ±{LARGEST:g}, "
            "or NaN where missing"
        )


class Record:
    """One trajectory: observations `y` (T, p) and the actions `u` (T, l) applied at each tick.

    NaN in `y` is a missing value. NaN in `u` means that the previous action held.
    A record read from a log with a time column has that log's `times`.
    """

    times: Times | None = None

    def __init__(
        self,
        y: ArrayLike,
        u: ArrayLike | None = None,
        dt: float | None = None,
        *,
        observations: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
    ) -> None:
        self.y = as_series(y, "y").copy()
        self.u = np.empty((len(self.y), 0)) if u is None else as_series(u, "u").copy()
        if self.y.shape[1] == 0:
            raise DataError("y has no channels")
        if len(self.u) != len(self.y):
            raise DataError(f"y has {len(self.y)} ticks but u has {len(self.u)}")
        refuse_huge(self.y, "y")
        refuse_huge(self.u, "u")
        self.signals = Signals.of(self.y.shape[1], self.u.shape[1], dt, observations, actions)

    @property
    def dt(self) -> float | None:
        """Seconds between ticks, if known."""
        return self.signals.dt

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, ticks: slice) -> "Record":
        """Return a stretch of consecutive ticks, such as `record[:500]`."""
        if not isinstance(ticks, slice) or ticks.step not in (None, 1):
            raise DataError("a record takes a slice of consecutive ticks, such as record[:500]")
        part = Record(self.y[ticks], self.u[ticks])
        part.signals = self.signals
        part.times = self.times and replace(self.times, seconds=self.times.seconds[ticks])
        return part

    def __repr__(self) -> str:
        return f"<Record of {len(self)} ticks, {self.signals}>"


def carried_forward(values: Array, before: Array) -> Array:
    """Replace each NaN by the last value in its column; `before` precedes the first row."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    source = np.where(missing, 0, np.arange(1, len(values) + 1)[:, None])
    return np.take_along_axis(np.vstack([before, values]), np.maximum.accumulate(source), axis=0)
