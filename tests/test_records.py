import numpy as np
import pytest

import streamplg as sp
from streamplg.errors import DataError


def test_a_record_always_has_two_axes_and_owns_its_data():
    y = np.arange(5.0)
    record = sp.Record(y, dt=0.5)
    y[:] = 0
    assert (record.y.shape, record.u.shape, record.dt) == ((5, 1), (5, 0), 0.5)
    assert record[2:].y[:, 0].tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (([1, 2], [1]), "2 ticks but u has 1"),
        (([1, np.inf],), r"y\[1, 0\] is inf"),
        ((["warm"],), "y must hold numbers"),
        ((np.ones((2, 2, 2)),), "shape"),
        (([1, 2], None, -1), "dt"),
    ],
)
def test_bad_data_is_explained(arguments, complaint):
    with pytest.raises(DataError, match=complaint):
        sp.Record(*arguments)


def test_a_masked_value_is_missing():
    assert np.isnan(sp.Record(np.ma.masked_equal([1, -999], -999)).y[:, 0]).tolist() == [
        False,
        True,
    ]
