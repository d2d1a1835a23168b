"""A record's states and missing values, given all of it."""

import math

import numpy as np

from streamplg.cplg.filter import Estimate, build_engine
from streamplg.cplg.reduction import PredictiveForm
from streamplg.errors import DataError
from streamplg.filtering.samples import MAX_RESULT, checked_series
from streamplg.kernels.cplg.smoother import SCRATCH, Tape, backward, forward, side
from streamplg.kernels.drivers import fill_plan
from streamplg.kernels.memory import LINE
from streamplg.records import Array, Record

_TAPE = 2**18  # numbers on the tape, so that it stays in the cache, unless the record is very long


class Smoother:
    """One pass over one record.

    Keeping every tick's matrices would take far more memory than the results. So the filter runs
    once to leave a checkpoint before each stretch, and again on each stretch, from the last back.
    """

    def __init__(self, form: PredictiveForm, action: Array, record: Record) -> None:
        if not isinstance(record, Record):
            raise DataError(f"give one Record, such as Record(y, u), not {type(record).__name__}")
        self._form, self._size = form, side(form.n, form.p)
        self._y, u = checked_series(record.y, record.u, form.p, len(action))
        self._u = u.copy()
        fill_plan(self._u, action.copy())
        # The riders are v, and then ξ, which has no part in the noise.
        riders = np.zeros((self._size, len(form.noise)))
        riders[: form.p] = form.noise[: form.p]
        tall = form._replace(noise=np.vstack([form.noise, riders]))
        self._engine = build_engine(tall, action, robust=False, remembers=False)

    def estimate(self, states: bool) -> Estimate:
        ticks, n, p = len(self._y), self._form.n, self._form.p
        kept = ticks if states else 0
        if kept * n * n > MAX_RESULT:
            raise DataError(
                f"the covariances would hold {ticks * n * n:,} numbers, and the limit is "
                f"{MAX_RESULT:,}; pass states=False, or smooth the record in parts"
            )
        results = tuple(map(np.empty, [(kept, n), (kept, n, n), (ticks, p), (ticks, p)]))
        self._sweep(np.empty((0, p)), results)
        return Estimate(*results)

    def filled(self) -> Array:
        """Return y, complete. A missing value's own noise counts: it may show in other values."""
        missing = np.isnan(self._y)
        if not missing.any():
            return self._y
        signal, noise, nothing = np.empty_like(self._y), np.empty_like(self._y), np.empty((0, 0))
        self._sweep(noise, (nothing, np.empty((0, 0, 0)), signal, nothing))
        return np.where(missing, signal + noise, self._y)

    def _sweep(self, noises: Array, results: tuple[Array, ...]) -> None:
        form, size, params, ticks = self._form, self._size, self._engine.params, len(self._y)
        n, p = form.n, form.p
        length = max(min(_TAPE // (3 * size**2), ticks), math.isqrt(ticks), 1)
        tape = Tape(np.empty((length, n + p + 1)), _aligned_zeros(length, 3, size, size))
        work = _aligned_zeros(p + n + 1, 2 * size)

        def run(part: slice, memory: Array, usual: Array, keep: bool) -> None:
            lost = forward(params, memory, work, usual, self._y[part], self._u[part], tape, keep)
            if lost >= 0:
                raise DataError(
                    f"the model is unstable, and the gap at tick {part.start + lost - 1} is too "
                    "long to smooth across; cut the record there"
                )

        memory, usual, checkpoints = self._engine.start.copy(), np.zeros(p), []
        for start in range(0, ticks, length):
            checkpoints.append((slice(start, start + length), memory.copy(), usual.copy()))
            if start + length < ticks:
                run(checkpoints[-1][0], memory, usual, keep=False)

        view, scratch = _aligned_zeros(size, size), _aligned_zeros(SCRATCH, size, size)
        view[:n, : n + p] = np.vstack([form.to_latent, form.H]).T
        scratch[0] = np.eye(size)
        for part, memory, usual in reversed(checkpoints):
            run(part, memory, usual, keep=True)
            fields = tuple(field[part] for field in results)
            backward(params, view, scratch, self._u[part], tape, noises[part], fields)


def _aligned_zeros(*shape: int) -> Array:
    """Return an array that begins a cache line, since lanes across two lines are slow."""
    spare = np.zeros(math.prod(shape) + LINE)
    first = -spare.ctypes.data // spare.itemsize % LINE
    return spare[first : first - LINE].reshape(shape)
