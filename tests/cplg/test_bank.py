import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import streamplg as sp
from streamplg.errors import DataError
from tests.oracles import plants

seeds = st.integers(0, 2**32).map(np.random.default_rng)


@given(
    seeds,
    st.integers(1, 9),
    st.integers(1, 3),
    st.integers(0, 2),
    st.sampled_from([1, 32, 70]),
    st.sampled_from([0.0, 0.003, 0.2]),
)
def test_a_bank_equals_separate_filters(rng, n, p, l, streams, missing):
    model = sp.CPLG.from_lds(**plants.random_plant(rng, n, p, l, 0.7), u_offset=np.ones(l))
    y, u = rng.standard_normal((120, streams, p)), rng.standard_normal((120, streams, l))
    y[rng.random(y.shape) < missing] = u[rng.random(u.shape) < missing] = np.nan
    plans = rng.standard_normal((streams, 4, l))
    plans[rng.random(plans.shape) < 0.2] = np.nan
    bank, filters = model.bank(streams), [model.filter() for _ in range(streams)]
    for start in range(0, 120, 20):
        for t in range(start, start + 20):
            bank.step(y[t], u[t])
        bank.step(y[0])
        held, planned = bank.forecast(4), bank.forecast(4, plans)
        for k, f in enumerate(filters):
            f.run(y[start : start + 20, k], u[start : start + 20, k])
            f.step(y[0, k])
        own = [f.forecast(4) for f in filters]
        assert_allclose(held.mean, [each.mean for each in own], atol=1e-10)
        assert_allclose(held.std, [each.std for each in own], atol=1e-10)
        own = [f.forecast(4, plan).mean for f, plan in zip(filters, plans, strict=True)]
        assert_allclose(planned.mean, own, atol=1e-10)


def test_a_refused_tick_changes_nothing_and_reset_starts_over():
    model = sp.CPLG.from_lds(0.9, 1.0, 1.0, 1.0, 1.0, 2.0, 1.0)
    bank, fresh = model.bank(3), model.bank(3).forecast(2)
    bank.step([1.0, np.nan, 3.0], [1.0, 1.0, 1.0])
    before = bank.forecast(2)
    with pytest.raises(DataError, match=r"y\[1, 0\] is inf"):
        bank.step([np.nan, np.inf, 0.0])
    with pytest.raises(DataError, match="shape"):
        bank.step([1.0, 2.0])
    assert_array_equal(bank.forecast(2).mean, before.mean)
    bank.reset()
    assert_array_equal(bank.forecast(2).mean, fresh.mean)
    assert_array_equal(bank.forecast(2).std, fresh.std)
