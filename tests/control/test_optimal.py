"""The paper's PLQG."""

import control
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import streamplg as sp
from streamplg.errors import ControlError
from tests.oracles import kalman, plants

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def random_cost(rng, n, l):
    joint = plants.covariance(rng, n + l)
    return joint[:n, :n], joint[n:, n:], joint[n:, :n]


@given(seeds, st.integers(1, 10), st.integers(1, 3), st.integers(1, 3), st.sampled_from([0.9, 1.1]))
def test_actions_equal_python_controls_lqg(rng, n, p, l, radius):
    plant, (W_x, W_u, W_xu) = plants.random_plant(rng, n, p, l, radius), random_cost(rng, n, l)
    A, B, H, Q, R = (plant[name] for name in "ABHQR")
    K, *_ = control.dlqr(A, B, W_x, W_u, W_xu.T)
    gain, P, _ = control.dlqe(A, np.eye(n), H, (Q + Q.T) / 2, (R + R.T) / 2)
    model = sp.CPLG.from_lds(**plant | {"P0": P})
    policy, f, x = sp.Policy.from_lqg(model, W_x, W_u, W_xu), model.filter(), plant["x0"]
    for y in rng.standard_normal((20, p)):
        u = policy.action(f)
        assert_allclose(u, -K @ x, rtol=0, atol=1e-8 * max(1, np.abs(u).max()))
        f.step(y, u)
        x = A @ x + B @ u + gain @ (y - H @ x)


@given(seeds, st.integers(1, 4))
def test_a_converted_cost_follows_the_papers_recursion(rng, n):
    plant, (W_x, W_u, W_xu) = plants.random_plant(rng, n), random_cost(rng, n, 1)
    M, final = control.obsv(plant["A"], plant["H"]), plants.covariance(rng, n)
    assume(np.linalg.cond(M) < 100)
    model, back = sp.CPLG.from_lds(**plant), np.linalg.inv(M)
    lqg = sp.Policy.from_lqg(model, W_x, W_u, W_xu, final, horizon=6)
    W, _, cross, V = weights = back.T @ W_x @ back, W_u, W_xu @ back, back.T @ final @ back
    for ours, theirs in zip(lqg.weights, weights, strict=True):
        assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8)
    policy = sp.Policy(model, *weights, horizon=6)
    G, L = np.vstack([np.eye(n)[1:], kalman.paper_parameters(plant)[0]]), M @ plant["B"]
    for t in reversed(range(6)):
        Pi = -np.linalg.solve(W_u + L.T @ V @ L, cross + L.T @ V @ G)
        V = W + G.T @ V @ G + (cross.T + G.T @ V @ L) @ Pi
        assert_allclose([policy.gain(t), lqg.gain(t)], [Pi, Pi], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("on_states", [True, False])
def test_simulated_cost_matches_the_cost_to_go(on_states):
    rng = np.random.default_rng(2)
    plant, (W, W_u, cross) = plants.random_plant(rng, 3), random_cost(rng, 3, 1)
    model, final, costs = sp.CPLG.from_lds(**plant), plants.covariance(rng, 3), []
    policy = (sp.Policy.from_lqg if on_states else sp.Policy)(model, W, W_u, cross, final, 8)
    f = model.filter()
    predicted = policy.cost_to_go(f)
    roots = [np.linalg.cholesky(plant[name]) for name in ("P0", "Q", "R")]
    for _ in range(3000):
        x, cost = plant["x0"] + roots[0] @ rng.standard_normal(3), 0.0
        for t in range(8):
            u, z = policy.action(f, t), x if on_states else f.mu
            cost += z @ W @ z + 2 * u @ cross @ z + u @ W_u @ u
            f.step(plant["H"] @ x + roots[2] @ rng.standard_normal(1), u)
            x = plant["A"] @ x + plant["B"] @ u + roots[1] @ rng.standard_normal(3)
        z = x if on_states else f.mu
        costs.append(cost + z @ final @ z)
        f.reset()
    assert np.mean(costs) == pytest.approx(predicted, abs=3 * np.std(costs) / 3000**0.5)


def test_the_average_cost_is_what_one_more_tick_adds():
    rng = np.random.default_rng(1)
    model, cost = sp.CPLG.from_lds(**plants.random_plant(rng, 4, 2, 2)), random_cost(rng, 4, 2)
    short, long = (
        sp.Policy.from_lqg(model, *cost, horizon=ticks).cost_to_go(model.filter())
        for ticks in (200, 201)
    )
    assert sp.Policy.from_lqg(model, *cost).average_cost() == pytest.approx(long - short, rel=1e-7)


@pytest.mark.parametrize(
    ("B", "arguments", "complaint"),
    [
        (1.0, (1.0, 0.0), "W_u must be positive definite"),
        (1.0, (1.0, 1.0, 5.0), "positive semidefinite"),
        (1.0, (np.eye(3), 1.0), "1 × 1"),
        (1.0, (1.0, 1.0, None, 0.0, 0), "horizon"),
        (0.0, (1.0, 1.0), "no bound"),
    ],
)
def test_a_bad_problem_is_explained(B, arguments, complaint):
    with pytest.raises(ControlError, match=complaint):
        sp.Policy(sp.CPLG.from_lds(1.1, B, 1.0, 1.0, 1.0), *arguments)
