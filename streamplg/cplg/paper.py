"""The parameters in which Rudary and Singh (2006) state a cPLG with a scalar observation.

    Y[t+n+1] = g' Z[t] + sum over i of Gamma[i]' u[t+1+i] + η        Z[t] = Y[t+1 : t+n+1]
    Var(η) = sigma2         Cov(Z[t], η) = C        Z[0] has mean mu0 and covariance Sigma0

These are views and inputs only. On a fast-sampled plant they have already lost the digits that
the filter needs, so nothing else passes through them.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from streamplg.cplg.lds import LDS, checked_covariance, checked_lds, finite, shaped
from streamplg.cplg.reduction import PredictiveForm
from streamplg.errors import ModelError
from streamplg.records import Array

_SLACK = 1e-6  # how far from valid, relative to the variances, parameters may be


class PaperParameters(NamedTuple):
    g: Array  # (n,)
    Gamma: Array  # (n, l)
    C: Array  # (n,)
    sigma2: float
    mu0: Array  # (n,)
    Sigma0: Array  # (n, n)


def window(form: PredictiveForm, steps: int) -> tuple[Array, Array]:
    """Return the maps from s, and from the ticks' noises, to the next `steps` observations."""
    p, width = form.p, len(form.noise)
    rows = [form.H]
    for _ in range(steps - 1):
        rows.append(rows[-1] @ form.A)
    responses = np.vstack([form.noise[:p], *(row @ form.noise[p:] for row in rows[:-1])])
    noise = np.zeros((steps * p, steps * width))
    for k in range(steps):
        noise[k * p :, k * width : (k + 1) * width] = responses[: (steps - k) * p]
    return np.vstack(rows), noise


def to_paper(form: PredictiveForm) -> PaperParameters:
    """Theorem 1. The result describes deviations from the model's offsets."""
    n = form.n
    if form.p != 1 or form.system[0, n:-1].any():
        raise ModelError("the paper's parameters need one observation and no direct term")
    # Cayley-Hamilton gives g' M = H A^n without inverting M.
    g = -np.poly(form.A)[:0:-1].real.astype(float)
    M, noise = window(form, n + 1)
    M, eta, noise = M[:n], noise[n] - g @ noise[:n], noise[:n]
    root = np.hstack([M @ form.factor, noise])
    Gamma = (_lag_polynomial(g) @ M @ form.B)[::-1]
    return PaperParameters(g, Gamma, noise @ eta, float(eta @ eta), M @ form.mean, root @ root.T)


def _lag_polynomial(g: Array) -> Array:
    """Return the matrix that takes the impulse response L to Gamma in reverse (equation 4)."""
    return np.tril(scipy.linalg.toeplitz(np.r_[1.0, -g[:0:-1]]))


def impulse_response(g: Array, Gamma: Array) -> Array:
    """Return L, whose row i is an action's effect on the observation i + 1 ticks later."""
    return scipy.linalg.solve_triangular(_lag_polynomial(g), Gamma[::-1], lower=True)


def made_valid(estimate: PaperParameters, doubt: float) -> PaperParameters:
    """Return estimated parameters, with sigma2 and Sigma0 raised as far as a valid model needs.

    η is a moving average, so its spectrum cannot be negative; and Sigma0 must hold at least the
    noise that comes during the first n ticks. On the very edge of validity a model claims to know
    something for certain, and its filter may diverge. So an estimate is put as far inside as it
    was outside, and Sigma0 at least by `doubt`, its relative standard error.
    """
    g, C, sigma2 = estimate.g, estimate.C, estimate.sigma2
    autocovariances = (_lag_polynomial(g) @ C)[::-1]
    spectrum = np.polynomial.Chebyshev(np.r_[sigma2, 2 * autocovariances])  # in cos ω
    lowest = spectrum(np.r_[-1.0, 1.0, spectrum.deriv().roots().real.clip(-1, 1)]).min()
    sigma2 += max(abs(lowest), _SLACK * sigma2) - lowest
    least = _unavoidable_covariance(g, _added_covariance(g, C, sigma2) / sigma2) * sigma2
    middle = (estimate.Sigma0 + least) / 2  # either alone may be singular
    excess, vectors = scipy.linalg.eigh(estimate.Sigma0 - least, middle)
    root = middle @ vectors * np.sqrt(np.abs(excess).clip(doubt))
    return estimate._replace(sigma2=sigma2, Sigma0=least + root @ root.T)


def from_paper(
    g: ArrayLike,
    Gamma: ArrayLike | None,
    C: ArrayLike,
    sigma2: float,
    mu0: ArrayLike,
    Sigma0: ArrayLike,
) -> LDS:
    """Return an LDS whose state has the mean μ, and whose observations have the same law."""
    n = finite(g, "g").size
    if n == 0:
        raise ModelError("g is empty")
    g, C, mu0 = shaped(g, "g", (n,)), shaped(C, "C", (n,)), shaped(mu0, "mu0", (n,))
    Gamma = np.empty((n, 0)) if Gamma is None else finite(Gamma, "Gamma")
    Gamma = shaped(Gamma, "Gamma", (n, Gamma.size // n))
    Sigma0 = checked_covariance(shaped(Sigma0, "Sigma0", (n, n)), "Sigma0")
    variance = float(shaped(sigma2, "sigma2", ()))
    if not variance > 0:
        raise ModelError("sigma2 must be positive")

    stack, added = np.vstack([np.eye(n), g]), _added_covariance(g, C, variance)
    future = _unavoidable_covariance(g, added / variance) * variance
    noise = stack @ future @ stack.T + added - np.pad(future, (1, 0))
    noise = _clipped(noise, variance, "C and sigma2 describe no valid noise for this g")
    P0 = _clipped(Sigma0 - future, variance, "Sigma0 is smaller than C and sigma2 allow")
    L = impulse_response(g, Gamma)
    return checked_lds(
        A=stack[1:], B=L, H=stack[0], Q=noise[1:, 1:], R=noise[0, 0], S=noise[1:, 0], x0=mu0, P0=P0
    )


def _added_covariance(g: Array, C: Array, sigma2: float) -> Array:
    """Return what η adds to the covariance of [Y[t+1]; Z[t+1]] = [I; g'] Z[t] + η e."""
    last = np.eye(len(g) + 1)[-1]
    cross = np.outer(np.append(C, g @ C), last)
    return np.asarray(cross + cross.T + sigma2 * np.outer(last, last))


def _unavoidable_covariance(g: Array, added: Array) -> Array:
    """Return the least part of Σ that noise yet to come can account for.

    Σ = P + Δ turns the paper's recursion into a Kalman filter's, for any Δ that leaves a valid
    noise covariance. The least such Δ suits every valid Sigma0. It solves the Riccati equation of
    the recursion run backwards, along the weights that cancel Z[t].
    """
    n = len(g)
    weights = np.block([[np.eye(n), -g[:, None]], [np.eye(n + 1)[n]]])
    cost = weights.T @ added @ weights
    try:
        return -scipy.linalg.solve_discrete_are(
            weights[1:, :n], weights[1:, n:], cost[:n, :n], cost[n:, n:], s=cost[:n, n:]
        )
    except (np.linalg.LinAlgError, ValueError):
        raise ModelError("C and sigma2 describe no valid noise for this g") from None


def _clipped(covariance: Array, scale: float, complaint: str) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    if values[0] < -_SLACK * max(scale, values[-1]):
        raise ModelError(complaint)
    return np.asarray((vectors * values.clip(0)) @ vectors.T)
