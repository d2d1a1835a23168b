import numpy as np
import pytest
from numpy.testing import assert_array_equal

NAN = np.nan


def log(times, values=None):
    values = range(len(times)) if values is None else values
    return "t,y,u\n" + "".join(f"{t},{v},{v}\n" for t, v in zip(times, values, strict=True))


def test_in_a_gap_y_is_missing_and_the_action_holds(read):
    record = read(log([0, 1, 2, 7, 8.02]), "y", "u", "t")
    assert_array_equal(record.y[:, 0], [0, 1, 2, NAN, NAN, NAN, NAN, 3, 4])
    assert_array_equal(record.u[:, 0], [0, 1, 2, 2, 2, 2, 2, 3, 4])
    assert record.dt == 1


@pytest.mark.parametrize("period", [0.002, 1 / 30, 1.003, 600])
@pytest.mark.parametrize(("jitter", "lost"), [(0, 0), (0.02, 0.6), (0.1, 0.2), (0.3, 0.02)])
def test_each_row_lands_on_its_own_tick(read, period, jitter, lost):
    chance = np.random.default_rng(1)
    ticks = np.flatnonzero(chance.random(2000) >= lost)
    times = (ticks + chance.uniform(-jitter, jitter, len(ticks))) * period
    record = read(log(times), "y", time="t")
    assert_array_equal(np.flatnonzero(np.isfinite(record.y)), ticks - ticks[0])
    assert record.dt == pytest.approx(period, rel=5e-3)


@pytest.mark.parametrize(
    "times",
    [
        np.cumsum(np.random.default_rng(2).uniform(1, 1.2, 2000)),
        (np.arange(2000) / 30).round(2),
        [*range(20), 20.7, *range(21, 40)],
    ],
    ids=["a loop that sleeps", "coarse stamps", "one late row"],
)
def test_an_imperfect_clock_gives_one_tick_a_row(read, times):
    assert_array_equal(read(log(times), "y", time="t").y[:, 0], range(len(times)))


def test_a_restart_out_of_phase(read):
    record = read(log([*range(30), *np.arange(100.4, 130)]), "y", time="t")
    assert_array_equal(np.flatnonzero(np.isfinite(record.y)), [*range(30), *range(100, 130)])
    assert record.dt == 1


def test_newest_first(read):
    assert_array_equal(read(log([4, 2, 1, 0]), "y", time="t").y[:, 0], [3, 2, 1, NAN, 0])


def test_repeated_rows_count_once_and_complete_each_other(read):
    record = read("t,a,b\n0,1,2\n0,1,2\n1,3,\n1,,4\n", ["a", "b"], time="t")
    assert_array_equal(record.y, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([0, 1, 2, 1.8e9, 1.8e9 + 1], "line 5, column 't': '1800000000.0' comes after a jump"),
        ([0, 1, 2, 0, 1, 2], "line 5, column 't': '0' takes the clock back by 2 s"),
        ([0, 1, 1, 2], "line 3, column 't': '1' is the time of several rows"),
        ([5, 5, 5], "every row"),
        ([0, 1, 2, 3, 3.1, 4, 5], "line 6, column 't': '3.1' does not fit"),
        (np.cumsum(np.random.default_rng(3).exponential(size=50)), "set dt"),
    ],
)
def test_a_broken_clock_is_refused_but_can_be_left_out(read, refusal, times, cause):
    assert cause in refusal(log(times), "y", time="t")
    record = read(log(times), "y", dt=2)
    assert (len(record), record.dt) == (len(times), 2)


def test_dt_keeps_the_nearest_row(read):
    record = read(log([0, 0.3, 0.9, 1.2, 2, 2, 4.1]), "y", time="t", dt=1)
    assert_array_equal(record.y[:, 0], [0, 2, 5, NAN, 6])


def test_a_tiny_dt_is_refused(refusal):
    assert "larger dt" in refusal(log([0, 1, 2]), "y", time="t", dt=1e-9)
