import numpy as np

import streamplg as sp

PLAN = "excite --lower 0 --time-constant 3 --dt 0.1 --kind steps"


def test_the_file_reads_back_as_the_librarys_signal(command):
    command(f"{PLAN} -u Q1 -u 'fan, rear' --upper 100 --upper 1 -o plan.csv")
    record = sp.read_log("plan.csv", ["Q1", "fan, rear"], time="seconds")
    np.testing.assert_array_equal(record.y, sp.excitation((0, [100, 1]), 3, dt=0.1, kind="steps"))
    assert round(record.dt, 9) == 0.1


def test_stdout_is_the_default_and_a_name_stays_text(command):
    lines = command(f"{PLAN} -u =1+1 --upper 2").splitlines()
    assert (lines[0], lines[4]) == ("tick,seconds,'=1+1", "3,0.3,1.0")


def test_too_many_limits_get_one_line(command):
    error = command(f"{PLAN} -u Q1 --upper 1 --upper 2", fails=True)
    assert error == "error: --upper is given 2 times, and -u 1\n"
