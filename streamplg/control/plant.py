"""A model as a controller sees it: in natural units, with loads, and by frequency.

Each action counts in its span, and each observation in what those spans can move it by. The plant
gains p slowly wandering loads, which the observer estimates, so that no steady error is left by a
real load or by a wrong gain. They enter with the actions where those can explain them, and at the
sensors elsewhere.
"""

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from streamplg.control.riccati import settled_covariance
from streamplg.cplg import CPLG
from streamplg.errors import ControlError
from streamplg.records import Array

Mask = NDArray[np.bool_]
Response = NDArray[np.complex128]

_SLOWEST = 1e-7  # radians a tick; a slower mode is an integrator
_POINTS = 40  # frequencies in a decade
_SPAN_IN_NOISE = 300  # how far an action without limits is taken to move the observations
_BROAD = 100.0  # times what the actions can do
_MOST_BOOST = 4.0
_UNLIMITED_TICKS = 1000.0  # the longest time scale, where no limits give one
# Loads and setpoints never decay, and no action reaches them. A faint discount bounds their cost.
DISCOUNT = 1 - 1e-8


class Plant:
    def __init__(self, model: CPLG, commanded: Mask, controlled: Mask, spans: Array) -> None:
        self.model, self.commanded, self.controlled = model, commanded, controlled
        form = self.form = model.form
        self.n, self.p, self.c = form.n, form.p, int(commanded.sum())
        self.noise = form.noise @ form.noise.T
        self._schur = scipy.linalg.schur(form.A, output="complex")
        self.poles = np.diag(self._schur[0])
        self.frequencies = self._frequencies()
        self.z = np.exp(1j * self.frequencies)
        B, D = form.B[:, commanded], model.lds.D[:, commanded]
        gain, errors, _ = self.settled_filter(form.A, form.H, self.noise[self.p :, self.p :])
        self.error_std = np.sqrt(np.diag(errors))
        self._memory = 1 / max(1 - np.abs(np.linalg.eigvals(form.A - gain @ form.H)).max(), 1e-9)
        gains = np.abs((form.H @ self._resolve_own(B) + D) / self.error_std[:, None])[:, controlled]
        self._check_effects(gains.max(axis=0))
        # Paths that hardly matter have dead times that mean nothing.
        shares = gains.max(axis=0) / gains.max(axis=(0, 1))
        paths = np.argwhere(shares >= 0.2 * shares.max(axis=1, keepdims=True))
        H, direct = form.H[controlled], D[controlled]
        self.delay = max(_dead_time(form.A, B[:, j], H[i], direct[i, j]) for i, j in paths)

        # The response on the plant's own time scale: about its gain, and finite for any plant.
        self.ticks = self._time_scale(gains, spans)
        point = max(1.0, np.abs(self.poles).max()) ** 2 + 0.3 / self.ticks
        reach = form.H @ np.linalg.solve(point * np.eye(self.n) - form.A, B) + D
        effect = np.linalg.norm((reach / self.error_std[:, None])[controlled], axis=0)
        self._check_rank((reach / effect)[controlled])
        # Without limits, even the weakest direction must be moved well clear of the noise.
        weakest = np.linalg.svdvals((reach / effect / self.error_std[:, None])[controlled])[-1]
        effect *= np.clip(weakest, 1 / 30, 1)
        self.spans = np.where(np.isfinite(spans), spans, _SPAN_IN_NOISE / effect)
        self.ranges = np.maximum(np.linalg.norm(reach * self.spans, axis=1), self.error_std)
        self.reach = reach * self.spans / self.ranges[:, None]

        # The way of moving the actions, within their spans, that does the most.
        self.push = np.linalg.svd(self.reach[controlled])[2][0]
        self.push *= np.sign(self.push.sum() or 1.0) / np.abs(self.push).max()

        directions, gains, mixes = np.linalg.svd(self.reach)
        self.rank = int(np.sum(gains > 1e-3 * gains[0]))
        # Loads in weak directions are taken to be larger, or they would be found far too slowly.
        boost = np.minimum(gains[0] / gains[: self.rank], _MOST_BOOST)
        as_action = self.spans[:, None] * mixes[: self.rank].T * boost
        as_action = np.pad(as_action, ((0, 0), (0, self.p - self.rank)))
        as_output = self.ranges[:, None] * directions * (np.arange(self.p) >= self.rank)
        self.A = np.block([[form.A, B @ as_action], [np.zeros((self.p, self.n)), np.eye(self.p)]])
        self.B = np.pad(form.B, ((0, self.p), (0, 0)))
        self.H = np.hstack([form.H, as_output + D @ as_action])
        self.D = model.lds.D
        self.driven = self.resolve(self.B[:, commanded] * self.spans)
        self.response = (self.H @ self.driven + D * self.spans) / self.ranges[:, None]

    def resolve(self, columns: Array) -> Response:
        """Return (z − A)⁻¹ columns at each frequency, for the plant with its loads."""
        n = self.n
        loads = columns[n:] / (self.z[:, None, None] - 1)
        return np.concatenate([self._resolve_own(columns[:n] + self.A[:n, n:] @ loads), loads], 1)

    def _resolve_own(self, columns: Array | Response) -> Response:
        triangle, rotation = self._schur
        solved = (rotation.conj().T @ columns) * np.ones((len(self.z), 1, 1))
        for i in reversed(range(self.n)):
            later = triangle[i, i + 1 :] @ solved[:, i + 1 :]
            solved[:, i] = (solved[:, i] + later) / (self.z[:, None] - triangle[i, i])
        return np.asarray(rotation @ solved)

    def strength(self, frequency: float) -> float:
        """Return the most that the actions move the controlled channels, from this frequency up."""
        gains = np.linalg.norm(self.response[:, self.controlled], axis=(1, 2))
        envelope = np.maximum.accumulate(gains[::-1])[::-1] / np.sqrt(self.controlled.sum())
        return float(
            np.exp(np.interp(np.log(frequency), np.log(self.frequencies), np.log(envelope)))
        )

    def at_unknown_rest(self) -> Array:
        """Return the covariance of a plant that rests, at a level that nobody knows yet.

        A prior that is broad in every direction would read wild rates into the first samples'
        noise, and the loop would start with a kick.
        """
        near_rest = (1 + 1e-3 / self.ticks) * np.eye(self.n) - self.form.A
        levels = np.pad(np.linalg.solve(near_rest, self.form.B), ((0, self.p), (0, 0)))
        # What the actions cannot move is put down to the loads at the sensors.
        levels = np.hstack([levels, np.eye(len(self.A))[:, self.n + self.rank :]])
        sizes = np.linalg.norm(self.H @ levels / self.ranges[:, None], axis=0)
        levels = _BROAD * levels[:, sizes > 0] / sizes[sizes > 0]
        return np.asarray(levels @ levels.T)

    def with_loads(self, wander: Array, P0: Array) -> CPLG:
        """Return the observer's model, whose loads move by `wander` each tick."""
        form, lds, p, blocks = self.form, self.model.lds, self.p, scipy.linalg.block_diag
        signals = self.model.signals
        return CPLG.from_lds(
            self.A,
            self.B,
            self.H,
            Q=blocks(self.noise[p:, p:], np.diag(wander**2)),
            R=self.noise[:p, :p],
            x0=np.pad(form.mean, (0, p)),
            P0=P0,
            S=np.pad(self.noise[p:, :p], ((0, p), (0, 0))),
            D=lds.D,
            y_offset=lds.y_offset,
            u_offset=lds.u_offset,
            dt=signals.dt,
            observations=signals.observations,
            actions=signals.actions,
        )

    def settled_filter(self, A: Array, H: Array, Q: Array) -> tuple[Array, Array, Array]:
        """Return a settled filter's gain, and the covariances of its errors and its state."""
        p, root = self.p, np.sqrt(DISCOUNT)
        S = np.pad(self.noise[p:, :p], ((0, len(A) - self.n), (0, 0)))
        R = self.noise[:p, :p]
        P = settled_covariance(root * A, H, Q, R, root * S)
        errors = H @ P @ H.T + R
        return np.asarray(np.linalg.solve(errors, H @ P @ A.T + S.T).T), errors, P

    def _rates(self) -> Array:
        """Return each mode's speed in radians a tick."""
        return np.asarray(np.abs(np.log(np.where(self.poles == 0, 1e-9, self.poles))))

    def _frequencies(self) -> Array:
        rates = self._rates()
        lowest = 0.02 * min(rates[rates > _SLOWEST].min(initial=1.0), 0.1 / self.n, 0.01)
        grid = np.geomspace(lowest, np.pi, int(_POINTS * np.log10(np.pi / lowest)))
        # Dead time turns the phase evenly, and a resonance is narrower than either grid.
        even = np.linspace(0, np.pi, min(4 * self.n, 400) + 1)[1:]
        width, angle = np.maximum(np.abs(1 - np.abs(self.poles)), 1e-6), np.angle(self.poles)
        sharp = (width < 0.2 * angle) & (width < 0.05)
        peaks = angle[sharp, None] + width[sharp, None] * [-4, -2, -1, -0.3, 0.3, 1, 2, 4]
        return np.asarray(np.unique(np.r_[grid, even, peaks.ravel()].clip(lowest, np.pi)))

    def _time_scale(self, gains: Array, spans: Array) -> float:
        """Return the ticks in which the response to an action plays out, or else grows large."""
        shape = np.linalg.norm(gains / gains.max(axis=(0, 1)), axis=(1, 2))
        # Where the gain last stands near its largest: the corner of a lag, or a resonance.
        corner = self.frequencies[np.flatnonzero(shape >= 0.7 * shape.max())[-1]]
        large = min(10 * self._memory, _UNLIMITED_TICKS)  # the ticks that its filter remembers
        if np.isfinite(spans).all():
            moves = np.linalg.norm(gains * spans, axis=(1, 2))
            large = 1 / self.frequencies[np.flatnonzero(moves >= _SPAN_IN_NOISE).max(initial=0)]
        return float(max(min(1 / corner, max(large, 10 * (self.delay + 2))), self.delay, 1.0))

    def _check_effects(self, effects: Array) -> None:
        signals = self.model.signals
        for name, effect in zip(
            np.compress(self.commanded, signals.actions), effects.T, strict=True
        ):
            if not effect.any():
                raise ControlError(f"in this model {name} has no effect on what is controlled")
        for name, row in zip(
            np.compress(self.controlled, signals.observations), effects, strict=True
        ):
            if not row.any():
                raise ControlError(f"in this model no commanded action has an effect on {name}")

    def _check_rank(self, moves: Array) -> None:
        moves = moves / np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), 1e-300)
        if np.linalg.matrix_rank(moves, rtol=1e-6) < len(moves):
            names = " and ".join(np.compress(self.commanded, self.model.signals.actions))
            raise ControlError(
                f"{names} cannot hold all the setpoints at once; give None for some of them"
            )


def _dead_time(A: Array, b: Array, h: Array, d: float) -> float:
    """Return the ticks of dead time from one action to one observation, beyond the usual one.

    That is the lag of the zeros outside the unit circle, which no control can undo. It also finds
    a dead time that a model of low order only imitates.
    """
    n, size, scale = len(A), np.linalg.norm(b), np.linalg.norm(h)
    pencil = np.block([[A, b[:, None] / size], [h / scale, d / (size * scale)]])
    top, bottom = scipy.linalg.eigvals(pencil, np.diag([1.0] * n + [0.0]), homogeneous_eigvals=True)
    outside = np.abs(top) > (1 + 1e-4) * np.abs(bottom)
    top, bottom = top[outside], bottom[outside]
    return max(float(np.sum((abs(top) ** 2 - abs(bottom) ** 2) / abs(top - bottom) ** 2)) - 2, 0.0)
