"""Many streams of one model, stepped together."""

import numpy as np
from numpy.typing import ArrayLike

from streamplg.errors import DataError
from streamplg.filtering import Engine, Forecast
from streamplg.filtering.samples import checked_horizon
from streamplg.kernels.cplg import bank
from streamplg.kernels.cplg.bank import BATCH, TILE
from streamplg.kernels.memory import padded
from streamplg.records import Array, as_floats, refuse_huge

MAX_BYTES = 2**35  # if every stream came to have a covariance of its own


class Bank:
    """Exact filters for streams that tick together. Streams are on axis 0.

    A covariance does not depend on the values observed, so streams without gaps share one. A stream
    with a gap gets its own, and gives it up when it has settled again.
    """

    def __init__(self, engine: Engine, order: int, streams: int) -> None:
        most = MAX_BYTES // engine.start.nbytes
        if not (isinstance(streams, int | np.integer) and 1 <= streams <= most):
            raise DataError(f"a bank of this model holds 1 to {most:,} streams, not {streams!r}")
        self._engine, self._streams = engine, streams
        tiles, rows = -(-streams // TILE), engine.p + order
        self._arrays = bank.Arrays(
            params=engine.params,
            shared=engine.start.copy(),
            tiles=np.empty((tiles, order + engine.l, TILE)),
            # Untouched rows cost no memory, and only a stream with a gap touches its row.
            states=np.empty((streams, len(engine.start))),
            apart=np.zeros(tiles, np.int64),
            scratch=np.zeros((3 * rows + 2 * engine.l, TILE)),
            batch=np.zeros((1 + len(engine.start) + rows * padded(rows), BATCH)),
            queue=np.zeros((2, BATCH), np.int64),
        )
        self.reset()

    def step(self, y: ArrayLike, u: ArrayLike | None = None) -> None:
        """Take one sample of every stream: y is (streams, p) and u is (streams, l)."""
        y = self._rows(y, "y", self._engine.p)
        u = np.empty((0, self._engine.l)) if u is None else self._rows(u, "u", self._engine.l)
        if not bank.step(*self._arrays, y, u):
            refuse_huge(y, "y")
            refuse_huge(u, "u")

    def forecast(self, horizon: int, u: ArrayLike | None = None) -> Forecast:
        """Return (streams, horizon, p) forecasts; `u` holds a (horizon, l) plan for each stream."""
        p, l = self._engine.p, self._engine.l
        shape = (self._streams, checked_horizon(horizon, self._streams * p), p)
        plans = np.empty((0, horizon, l))
        if u is not None:
            plans = self._rows(u, "u", horizon, l).copy()
            refuse_huge(plans, "u")
        shared = not np.count_nonzero(self._arrays.apart)
        mean, std = np.empty(shape), np.empty((1, horizon, p) if shared else shape)
        bank.forecast(*self._arrays[:6], plans, mean, std)
        return Forecast(mean, np.broadcast_to(std, shape))

    def reset(self) -> None:
        """Begin a new trajectory in every stream."""
        self._arrays.shared[:] = self._engine.start
        self._arrays.apart[:] = 0
        bank.spread_start(*self._arrays[:3])

    def _rows(self, values: ArrayLike, name: str, *row: int) -> Array:
        array, shape = as_floats(values, name), (self._streams, *row)
        if array.shape != shape and not (row[-1] == 1 and array.shape == shape[:-1]):
            raise DataError(f"{name} must have shape {shape}, not {array.shape}")
        return array.reshape(shape)
