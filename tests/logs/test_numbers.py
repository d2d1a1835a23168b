import numpy as np
import pytest
from numpy.testing import assert_array_equal


def log(*cells):
    return "n;y\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5e+002", "+.5", "−3"], [150, 0.5, -3]),
        (["1,5E2", "2"], [150, 2]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1\u00a0234,5", "2"], [1234.5, 2]),
        (["1'234.5", "2"], [1234.5, 2]),
        (["1,234", "0,123"], [1.234, 0.123]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["TRUE", "off"], [1, 0]),
        (["1", "", "NA", "n/a", "#N/A", " NaN ", "null", "-"], [1] + [np.nan] * 7),
        (["1"] * 500 + ["2,5"], [1] * 500 + [2.5]),
    ],
)
def test_spellings(read, cells, expected):
    assert_array_equal(read(log(*cells), "y").y[:, 0], expected)


def test_a_doubtful_mark_needs_the_option(read, refusal):
    content = log("12", "1,234")
    assert "line 3, column 'y': '1,234' may be 1234 or 1.234; set decimal" in refusal(content, "y")
    assert read(content, "y", decimal=",").y[1] == 1.234
    assert read(content, "y", decimal=".").y[1] == 1234


def test_other_columns_show_the_mark(read, refusal):
    assert read("a;y\n0,5;1,234\n", "y").y[0] == 1.234
    assert "set decimal" in refusal("a;y\n0,5;1.234\n", "y")


@pytest.mark.parametrize("cell", ["inf", "1e200", "1_0", "1 2", "2,5", "20 C", "#DIV/0!"])
def test_what_is_no_number_is_refused(refusal, cell):
    assert f"line 4, column 'y': {cell!r}" in refusal(log("1.5", "2.5", cell), "y")


def test_sentinels(read):
    content = log("1", "-200.0", "Err", "inf", "9.9e37", "2")
    record = read(content, "y", missing=["-200", "ERR", "inf", 9.9e37])
    assert_array_equal(record.y[:, 0], [1, *[np.nan] * 4, 2])


def test_a_sentinel_does_not_hide_other_faults(refusal):
    assert "'oops'" in refusal(log("1", "2", "inf", "oops"), "y", missing="inf")


def test_whole_numbers_that_dwarf_the_others_leave_the_mark_in_doubt(read, refusal):
    content = "a;y\n0,5;1,360\n2,6;955\n"
    assert "'1,360' may be 1360 or 1.36" in refusal(content, "y")
    assert_array_equal(read(content.replace("955", "2"), "y").y[:, 0], [1.36, 2])
    assert_array_equal(read(content.replace("1,360", "1,5"), "y").y[:, 0], [1.5, 955])


@pytest.mark.parametrize("mark", [-200, -999.9, 65535])
def test_a_loggers_usual_sentinel_is_missing_unless_missing_is_given(read, mark):
    content = log(*range(30), mark, mark)
    with pytest.warns(UserWarning, match=f"{mark} in column 'y' is taken for no reading"):
        assert_array_equal(read(content, "y").y[:, 0], [*range(30), np.nan, np.nan])
    assert read(content, "y", missing="nan").y[-1] == mark


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cells", "columns"),
    [
        ([*range(30), -200], ["y"]),
        ([*range(-150, 30), -200, -200], ["y"]),
        ([0, 1, 65535] * 20, ["y"]),
        ([*range(30), -200, -200], ["n", "y"]),
    ],
    ids=["once", "among readings", "a switch's state", "an action"],
)
def test_what_could_be_a_reading_stays(read, cells, columns):
    record = read(log(*cells), *columns)
    assert_array_equal(np.hstack([record.y, record.u])[:, -1], cells)
