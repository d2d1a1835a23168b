"""Consistent Estimation, from section 4.1 of Rudary and Singh (2006).

    y[t+n] = g' y[t : t+n] + sum over i of Gamma[i]' u[t+i] + η

η is correlated with y[t : t+n], so least squares on single trajectories is biased. Averaged over
many trajectories from one start, η fades and the equation holds for the means: Ξ [g; Gamma] = Υ.
The other parameters are sample moments of what that trend leaves over.
"""

import math
from numbers import Integral

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streamplg.cplg import CPLG
from streamplg.cplg.paper import PaperParameters, from_paper, impulse_response, made_valid
from streamplg.errors import DataError, FitError, ModelError
from streamplg.fitting.dataset import common_signals
from streamplg.records import Array, Record, carried_forward

MAX_ORDER = 32
_ROUNDING = 1e-11  # singular values of Ξ below this part of the largest count as zero
_OFFSET = 30.0  # standard errors from which an offset is beyond doubt
_CHANCE = 3.0  # standard errors by which means must exceed what sampling alone would give


def ce_policy(
    order: int,
    trajectories: int,
    ticks: int | None = None,
    actions: int = 1,
    *,
    pulse: float = 2.0,
    std: float = 1.0,
    seed: int | np.random.Generator | None = 0,
) -> Array:
    """Return actions from which CE can learn, of shape (trajectories, ticks, actions).

    They are Gaussian about zero, except that on every `order`-th tick one action, each in its
    turn, has the mean `pulse`. `ticks` defaults to (actions + 4) × order.
    """
    counts = {"order": order, "trajectories": trajectories, "actions": actions}
    for name, count in (counts | {"ticks": 1 if ticks is None else ticks}).items():
        if not (isinstance(count, Integral) and count >= 1):
            raise DataError(f"{name} must be a whole number from 1, not {count!r}")
    if not (math.isfinite(pulse) and 0 <= std < math.inf):
        raise DataError("pulse and std must be finite, and std must not be negative")
    means = np.zeros((ticks or (actions + 4) * order, actions))
    pulses = np.arange(order - 1, len(means), order)
    means[pulses, np.arange(len(pulses)) % actions] = pulse
    return np.random.default_rng(seed).normal(means, std, (trajectories, *means.shape))


def fit_ce(records: list[Record], order: int | None) -> CPLG:
    """Return the CE estimate, made valid, from many trajectories that share their start.

    As in the paper, there is one observation, and it rests at zero when the actions do.
    """
    signals = common_signals(records)
    if order is None or not (isinstance(order, Integral) and 1 <= order <= MAX_ORDER):
        raise FitError(f"CE needs the order, a whole number from 1 to {MAX_ORDER}, not {order!r}")
    if len(signals.observations) != 1:
        raise FitError(
            f"CE takes one observation, not {len(signals.observations)}; use the default method"
        )
    if len(records) < 2:
        raise FitError(
            "CE needs many records that start alike; for one long record, use the default method"
        )
    y, u = _stacked(records, order)
    _check_excitation(y, u, order, signals.actions)
    g, Gamma, C, sigma2 = _dynamics(y, u, order)
    mu0, Sigma0 = _start(y[:, :order], u[:, :order], impulse_response(g, Gamma))
    estimate = PaperParameters(g, Gamma, C, sigma2, mu0, Sigma0)
    try:
        lds = from_paper(*made_valid(estimate, doubt=math.sqrt(2 / len(y))))
    except (ModelError, np.linalg.LinAlgError):
        raise FitError(
            f"CE's estimate of order {order} is too ill-conditioned to make a model; "
            "lower the order, or use the default method"
        ) from None
    return CPLG(lds, signals.dt, signals.observations, signals.actions)


def _stacked(records: list[Record], n: int) -> tuple[Array, Array]:
    """Return y (K, N) and u (K, N, l), for the N ticks that half of the records reach."""
    l, ticks = records[0].u.shape[1], sorted(map(len, records))[len(records) // 2]
    if ticks < (l + 2) * n:
        raise FitError(f"CE of order {n} needs records of {(l + 2) * n} ticks, not {ticks}")
    y, u = np.full((len(records), ticks), np.nan), np.full((len(records), ticks, l), np.nan)
    for k, record in enumerate(records):
        y[k, : len(record)], u[k, : len(record)] = record.y[:ticks, 0], record.u[:ticks]
    by_tick = u.swapaxes(0, 1).reshape(ticks, -1)
    held = carried_forward(by_tick, np.zeros(by_tick.shape[1]))
    return y, held.reshape(ticks, len(records), l).swapaxes(0, 1)


def _check_excitation(y: Array, u: Array, n: int, names: tuple[str, ...]) -> None:
    """Refuse means that would vanish, or lose their rank, as the records grow in number.

    Sampling noise gives any Ξ full rank, so the means are measured in standard errors.
    """
    drivers = u[:, :-1] if names else np.nan_to_num(y[:, :-1, None])
    error = np.sqrt(drivers.var(axis=0, ddof=1).mean(axis=0) / len(drivers))
    means = drivers.mean(axis=0)
    unit = np.maximum(error, _ROUNDING * np.abs(means).max(axis=0))
    windows = sliding_window_view(means / np.where(unit > 0, unit, 1.0), n, axis=0)
    _, values, vectors = np.linalg.svd(windows.reshape(len(windows), -1), full_matrices=False)
    chance = math.sqrt(len(windows)) + _CHANCE
    if names and values[-1] < chance:
        weakest = names[np.abs(vectors[-1]).argmax() // n]
        raise FitError(
            f"not CE-learnable: averaged over the records, the action {weakest} varies too little "
            f"from tick to tick for order {n}; use ce_policy, more records or the default method"
        )
    if not names and values[0] < chance + math.sqrt(n):
        raise FitError(
            "not CE-learnable: there are no actions, and the observation averages to zero over "
            "the records; use the default method"
        )


def _dynamics(y: Array, u: Array, n: int) -> tuple[Array, Array, Array, float]:
    """Return g, Gamma, C and sigma2, from the windows of n + 1 ticks that have no gap."""
    whole = ~sliding_window_view(np.isnan(y), n + 1, axis=1).any(axis=2)
    ys = sliding_window_view(np.nan_to_num(y), n + 1, axis=1)
    us = sliding_window_view(u[:, :-1], n, axis=1)
    # Each tick's mean is weighted by the root of its count, which gaps make unequal.
    weights = whole / np.sqrt(np.maximum(whole.sum(axis=0), 1))
    y_means = np.einsum("kt,kti->ti", weights, ys)
    u_means = np.einsum("kt,ktli->til", weights, us).reshape(len(y_means), -1)
    Xi = np.hstack([y_means[:, :n], u_means])
    unit = np.abs(Xi).max(axis=0)
    unit[unit == 0] = 1.0
    trend, _, rank, _ = np.linalg.lstsq(Xi / unit, y_means[:, n], rcond=_ROUNDING)
    if rank < Xi.shape[1]:
        raise FitError(
            f"not CE-learnable: the means over the records have rank {rank}, and order {n} needs "
            f"{Xi.shape[1]}; lower the order, or use the default method"
        )
    trend /= unit
    g, Gamma = trend[:n], trend[n:].reshape(n, -1)
    eta = whole * (ys @ np.append(-g, 1.0) - np.einsum("ktli,il->kt", us, Gamma))
    _check_rest(eta, us, np.asarray(whole))
    count = whole.sum() - 1
    return g, Gamma, np.einsum("kt,kti->i", eta, ys[..., :n]) / count, np.sum(eta**2) / count


def _check_rest(eta: Array, us: Array, whole: NDArray[np.bool_]) -> None:
    """Refuse data with an offset, which the means would pass off as an effect of the actions.

    The actions' spread across records shows it up: what they then explain of η is that mistake.
    """
    t = int(np.argmax(whole.sum(axis=0)))
    u, errors = us[whole[:, t], t].reshape(whole[:, t].sum(), -1), eta[whole[:, t], t]
    if u.size and len(u) > 4 * u.shape[1]:
        spread, errors = u - u.mean(axis=0), errors - errors.mean()
        mistake = np.linalg.lstsq(spread, errors)[0]
        chance = np.std(errors - spread @ mistake) / math.sqrt(len(u))
        if abs(u.mean(axis=0) @ mistake) > _OFFSET * chance:
            raise FitError(
                "CE needs an observation that rests at zero when the actions do, and this one "
                "does not; subtract the resting values, or use the default method"
            )


def _start(y: Array, u: Array, L: Array) -> tuple[Array, Array]:
    """Return mu0 and Sigma0, from the first n observations less the actions' effect."""
    whole = ~np.isnan(y).any(axis=1)
    if whole.sum() < 2:
        raise FitError(f"CE needs records with no gap in their first {len(L)} ticks")
    free, u = y[whole], u[whole]
    for lag in range(1, len(L)):
        free[:, lag:] -= u[:, :-lag] @ L[lag - 1]
    return free.mean(axis=0), np.atleast_2d(np.cov(free.T))
