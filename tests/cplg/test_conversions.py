"""A cPLG to and from the paper's parameters, python-control and files."""

import json

import control
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import streamplg as sp
from streamplg.errors import ModelError
from tests.oracles import kalman, plants

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def well_conditioned(rng, n, l):
    plant = plants.random_plant(rng, n, 1, l)
    assume(np.linalg.cond(control.obsv(plant["A"], plant["H"])) < 300)
    return plant


@given(seeds, st.integers(1, 6), st.integers(0, 2), st.booleans())
def test_mu_and_sigma_follow_the_papers_recursion(rng, n, l, from_paper):
    plant = well_conditioned(rng, n, l)
    parameters = kalman.paper_parameters(plant)
    model = sp.CPLG.from_paper(*parameters) if from_paper else sp.CPLG.from_lds(**plant)
    for ours, theirs in zip(model.to_paper(), parameters, strict=True):
        assert_allclose(ours, theirs, rtol=1e-7, atol=1e-7)
    y, u = plants.simulate(rng, plant, 40, 0.1)
    f = model.filter()
    for t, (mu, Sigma) in enumerate(kalman.paper_recursion(parameters, y, u)):
        f.step(y[t], u[t])
        assert_allclose(f.mu, mu, rtol=1e-7, atol=1e-7)
        assert_allclose(f.Sigma, Sigma, rtol=1e-7, atol=1e-7)


def test_an_autoregression_from_the_papers_parameters():
    f = sp.CPLG.from_paper([0.2, 0.5], None, [0, 0], 4.0, [0, 0], 9 * np.eye(2)).filter()
    f.run([1.0, 2.0, 3.0])
    out = f.forecast(2)
    assert_allclose(out.mean[:, 0], [1.9, 1.55], atol=1e-6)
    assert_allclose(out.std[:, 0], [2.0, 5**0.5], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"C": [5.0]}, "C and sigma2"),
        ({"sigma2": 0.0}, "sigma2"),
        ({"C": [-0.5], "Sigma0": 0.01}, "Sigma0"),
        ({"mu0": [1, 2]}, "mu0"),
    ],
)
def test_invalid_paper_parameters_are_named(change, complaint):
    good = {"g": [0.5], "Gamma": [1.0], "C": [0.0], "sigma2": 1.0, "mu0": [0.0], "Sigma0": 1.0}
    with pytest.raises(ModelError, match=complaint):
        sp.CPLG.from_paper(**(good | change))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"A": np.ones((2, 3))}, r"A must have shape \(2, 2\)"),
        ({"A": [[np.nan, 0], [0, 1]]}, "A must hold finite"),
        ({"B": np.ones((3, 1))}, "B must have shape"),
        ({"H": [1, 2, 3]}, "H must have shape"),
        ({"Q": [[1, 2], [0, 1]]}, "Q must be symmetric"),
        ({"Q": [[1, 2], [2, 1]]}, "Q must be positive semidefinite"),
        ({"R": -1e-20}, "R must be positive semidefinite"),
        ({"P0": "large"}, "P0 must hold numbers"),
        ({"x0": [0]}, "x0 must have shape"),
        ({"S": [100, 100]}, "S is too large"),
    ],
)
def test_a_bad_matrix_is_named(change, complaint):
    plant = plants.random_plant(np.random.default_rng(0), 2)
    with pytest.raises(ModelError, match=complaint):
        sp.CPLG.from_lds(**(plant | change))


def test_without_a_prior_the_first_sample_decides():
    f = sp.CPLG.from_lds(1.0, None, 1.0, 0.01, 1.0).filter()
    f.step(1013.0)
    assert f.forecast(1).mean.item() == pytest.approx(1013.0, abs=0.01)


def test_python_control_both_ways():
    system = control.tf2ss([1, 2], [1, 3, 2.5], inputs="valve", outputs="level").sample(0.1)
    model = sp.CPLG.from_state_space(system, np.eye(2), 1.0, P0=np.zeros((2, 2)))
    assert (model.dt, model.signals.actions) == (0.1, ("valve",))
    response = control.step_response(system, 0.1 * np.arange(20)).outputs
    assert_allclose(model.filter().forecast(20, u=[1.0]).mean[:, 0], response, atol=1e-12)
    back = model.to_state_space()
    assert back.dt == 0.1
    assert_allclose(back(1j), system(1j))
    with pytest.raises(ModelError, match="discrete"):
        sp.CPLG.from_state_space(control.ss(-1, 1, 1, 0), 1.0, 1.0)


@pytest.mark.parametrize("l", [0, 2])
def test_a_saved_model_gives_the_same_numbers(tmp_path, l):
    rng = np.random.default_rng(0)
    plant = plants.random_plant(rng, 5, 2, l)
    model = sp.CPLG.from_lds(**plant, y_offset=[3, 4], dt=0.5, observations=["a", "°C"])
    model.save(tmp_path / "model.json")
    loaded = sp.load(tmp_path / "model.json")
    assert loaded.signals == model.signals
    y, u = plants.simulate(rng, plant, 50)
    assert_array_equal(loaded.filter().run(y, u, 3).mean, model.filter().run(y, u, 3).mean)
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda file: file.update(version=99), "upgrade"),
        (lambda file: file.update(kind="tree"), "tree"),
        (lambda file: file.pop("format"), "format"),
        (lambda file: file["parameters"].update(R=[[-1.0]]), "R must be positive"),
        (lambda file: file["signals"].update(actions=[]), "names"),
    ],
)
def test_a_damaged_file_is_explained(tmp_path, damage, complaint):
    path = tmp_path / "model.json"
    sp.CPLG.from_lds(0.9, 1.0, 1.0, 1.0, 1.0).save(path)
    file = json.loads(path.read_text())
    damage(file)
    path.write_text(json.dumps(file))
    with pytest.raises(ModelError, match=complaint):
        sp.load(path)
