"""Repeat Figure 1 of Rudary and Singh (2006): python -m tools.ce_experiment

Random systems give K trajectories of 5n ticks under the paper's policy. A model's loss is the true
system's log-likelihood of a fresh trajectory less the model's. A whole trajectory is one Gaussian
vector, so the expected loss has a closed form, and no test set adds its noise.
"""

import argparse
import functools
import itertools
import time
from collections import Counter, defaultdict
from pathlib import Path

import jax
import numpy as np
import scipy.linalg
from dynamax.linear_gaussian_ssm import LinearGaussianSSM
from matplotlib.figure import Figure

import streamplg as sp
from streamplg.fitting import ce_policy
from tests.oracles import plants
from tools.timing import duration, print_table

jax.config.update("jax_enable_x64", True)

ORDERS, COUNTS, SYSTEMS = (2, 4, 8), (100, 1000, 10_000, 100_000), 8
EM_MOST = {2: 10_000, 4: 10_000, 8: 1000}  # trajectories; more would take most of the run's time
EM_TOLERANCE, EM_ITERATIONS = 1e-4, 1000  # the paper's


def law(lds, ticks):
    """Return y's mean with no actions, its response to u, and its covariance, over a trajectory."""
    shift = functools.partial(np.eye, ticks)
    M = np.vstack([lds.H @ np.linalg.matrix_power(lds.A, t) for t in range(ticks)])
    from_w = np.hstack([shift(k=-1 - t) @ M for t in range(ticks)])
    response = from_w @ np.kron(shift(), lds.B) + lds.D * shift()
    cross = from_w @ np.kron(shift(), lds.S)
    covariance = M @ lds.P0 @ M.T + from_w @ np.kron(shift(), lds.Q) @ from_w.T
    mean = M @ lds.x0 + lds.y_offset - response.sum(axis=1) * lds.u_offset
    return mean, response, covariance + cross + cross.T + lds.R * shift()


def loss(model, truth, n):
    """Return the Kullback-Leibler divergence, averaged over the policy's actions."""
    (mean, response, covariance), (mean_0, response_0, covariance_0) = law(model.lds, 5 * n), truth
    root, root_0 = np.linalg.cholesky(covariance), np.linalg.cholesky(covariance_0)
    slip, pulses = response - response_0, ce_policy(n, 1, std=0.0).ravel()
    errors = np.column_stack([root_0, slip, mean - mean_0 + slip @ pulses])
    whitened = scipy.linalg.solve_triangular(root, errors, lower=True)
    return (np.sum(whitened**2) - 5 * n) / 2 + np.log(np.diag(root) / np.diag(root_0)).sum()


@functools.cache
def em_step(n):
    ssm = LinearGaussianSSM(n, 1, 1, has_dynamics_bias=False, has_emissions_bias=False)
    _, properties = ssm.initialize()

    @jax.jit
    def step(params, y, u):
        stats, likelihoods = jax.vmap(ssm.e_step, (None, 0, 0))(params, y, u)
        start, dynamics, (zz, zy, *rest) = stats
        # The systems have no direct term, so none is fitted.
        stats = start, dynamics, (zz[:, :n, :n], zy[:, :n], *rest)
        new, _ = ssm.m_step(params, properties, stats, None)
        # dynamax's covariance of the first state is right for one trajectory only.
        P0 = start[1].mean(axis=0) - jax.numpy.outer(new.initial.mean, new.initial.mean)
        Q = new.dynamics.cov  # whose rounding errors grow without bound unless it is kept symmetric
        return likelihoods, new._replace(
            initial=new.initial._replace(cov=(P0 + P0.T) / 2),
            dynamics=new.dynamics._replace(cov=(Q + Q.T) / 2),
            emissions=new.emissions._replace(input_weights=params.emissions.input_weights),
        )

    return ssm, step


def em(records, n):
    ssm, step = em_step(n)
    guess = plants.random_plant(np.random.default_rng(1000), n, radius=0.5)
    params, _ = ssm.initialize(
        dynamics_weights=guess["A"],
        dynamics_input_weights=guess["B"],
        dynamics_covariance=np.eye(n),
        emission_weights=guess["H"],
        emission_covariance=np.eye(1),
    )
    y = jax.device_put(np.stack([record.y for record in records]))
    u = jax.device_put(np.roll([record.u for record in records], 1, axis=1))  # its u[t] moves x[t]
    before = -np.inf
    for _ in range(EM_ITERATIONS):
        likelihoods, params = step(params, y, u)
        now = float(likelihoods.sum())
        if not now - before > EM_TOLERANCE * abs(now):
            break
        before = now
    first, dynamics, emissions = params
    A, B, H = dynamics.weights, dynamics.input_weights, emissions.weights
    return sp.CPLG.from_lds(A, B, H, dynamics.cov, emissions.cov, first.mean, first.cov)


METHODS = {
    "CE": lambda records, n: sp.fit(records, n, method="ce"),
    "EM": em,
    "default": lambda records, n: sp.fit(records, n),
}


def run(systems):
    """Return the losses and CPU times by (n, K, method). An invalid model's loss is NaN."""
    losses, times = defaultdict(list), Counter()
    for n, seed in itertools.product(ORDERS, range(systems)):
        rng = np.random.default_rng([n, seed])
        truth = law(sp.CPLG.from_lds(**plants.random_plant(rng, n)).lds, 5 * n)
        u = ce_policy(n, max(COUNTS), seed=rng)[..., 0]
        y = u @ truth[1].T + rng.multivariate_normal(truth[0], truth[2], len(u))
        records = list(map(sp.Record, y, u))
        for count, (name, method) in itertools.product(COUNTS, METHODS.items()):
            if name == "EM" and count > EM_MOST[n]:
                continue
            start = time.process_time()
            try:
                value = loss(method(records[:count], n), truth, n)
            except (sp.StreamplgError, np.linalg.LinAlgError):
                value = np.nan
            losses[n, count, name].append(value)
            times[n, count, name] += (time.process_time() - start) / systems
    return losses, times


def summary(values):
    """Return the geometric mean, and its standard error as a factor. Losses span decades."""
    logs = np.log(values)[~np.isnan(values)]
    return np.exp(logs.mean()), np.exp(logs.std(ddof=1) / np.sqrt(len(logs)))


def plot(losses, path):
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    panels = figure.subplots(1, len(ORDERS), sharex=True, sharey=True)
    for n, axes in zip(ORDERS, panels, strict=True):
        for name, colour, marker in zip(
            METHODS, ("#d95f02", "#777777", "#1b6ca8"), "s^o", strict=True
        ):
            counts = [count for count in COUNTS if (n, count, name) in losses]
            mean, factor = np.transpose([summary(losses[n, count, name]) for count in counts])
            bars = mean - mean / factor, mean * factor - mean
            axes.errorbar(counts, mean, bars, color=colour, marker=marker, ms=4, label=name)
        axes.set(xscale="log", yscale="log", title=f"n = {n}")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("log-likelihood lost\nper trajectory")
    panels[0].legend(frameon=False)
    panels[1].set_xlabel("training trajectories")
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", type=Path, default="docs/images/ce-experiment.png")
    parser.add_argument("--systems", type=int, default=SYSTEMS)
    options = parser.parse_args()
    losses, times = run(options.systems)

    def cell(values):
        return "" if values is None else "{:.2g} ×/÷ {:.2f}".format(*summary(values))

    def row(n, count):
        found = {name: losses.get((n, count, name)) for name in METHODS}
        better = min(filter(None, (found["CE"], found["EM"])), key=summary)
        spent = (duration(times[n, count, name]) for name in METHODS if found[name])
        cells = map(cell, [*found.values(), np.divide(found["default"], better)])
        return n, f"{count:,}", *cells, ", ".join(spent)

    header = ["n", "K", *METHODS, "default over the better", "CPU time"]
    print_table(header, itertools.starmap(row, itertools.product(ORDERS, COUNTS)))
    for name in METHODS:
        values = np.concatenate([each for key, each in losses.items() if key[2] == name])
        print(f"{name}: {np.isnan(values).sum()} of {len(values)} models invalid or refused")
    plot(losses, options.plot)


if __name__ == "__main__":
    main()
