from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def log(times, name="Time"):
    return f"{name};y\n" + "".join(f"{time};{row}\n" for row, time in enumerate(times))


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S.%f0+01:00",
        "%Y-%m-%d %H:%M:%S -0500",
        "%Y-%m-%d %H:%M:%S,%f UTC",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H.%M.%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y, %I:%M%p",
        "%d.%m.%y %H:%M",
        "%y-%m-%d %H:%M",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %H:%M",
    ],
)
def test_stamps_across_noon_and_midnight(read, pattern):
    hours = [0, 1, 2, 3, 4, 9, 14, 15, 16, 17]
    times = [f"{datetime(2024, 3, 4, 10) + timedelta(hours=hour):{pattern}}" for hour in hours]
    record = read(log(times), "y", time="Time")
    assert record.dt == 3600
    assert_array_equal(record.y[hours, 0], range(10))


@pytest.mark.parametrize(
    ("name", "times", "dt"),
    [
        ("t", ["2024-03-04 10:00:00", "2024-03-04 10:00:00.5", "2024-03-04 10:00:01"], 0.5),
        ("t", ["2024-03-04 23:00", "2024-03-05", "2024-03-05 01:00"], 3600),
        ("t", ["2024-10-27T02:00+02:00", "2024-10-27T02:00+01:00", "2024-10-27T03:00+01:00"], 3600),
        ("t", ["12/01/2024", "13/01/2024", "14/01/2024"], 86400),
        ("t", ["1700000000.001", "1700000000.002", "1700000000.003"], 0.001),
        ("t", ["0,0", "0,5", "1,0"], 0.5),
        ("Time (ms)", [0, 20, 40], 0.02),
        ("elapsedMin", [0, 2, 4], 120),
        ("time_of_day", [0, 2, 4], 2),
        ("t;y\nms", [0, 20, 40], 0.02),
    ],
)
def test_periods(read, name, times, dt):
    record = read(log(times, name), "y", time=1)
    assert (len(record), record.dt) == (3, dt)


def test_a_date_and_a_time_column(read):
    content = "Date;Time;y\n10/3/2004;23.00.00;1\n11/3/2004;00.00.00;2\n11/3/2004;02.00.00;3\n"
    record = read(content, "y", time=["Date", "Time"])
    assert_array_equal(record.y[:, 0], [1, 2, np.nan, 3])


@pytest.mark.parametrize(
    ("times", "time_format", "dt"),
    [
        (["01/02/2024", "02/02/2024", "03/02/2024"], "%d/%m/%Y", 86400),
        (["10:00", "10:01", "10:02"], "%M:%S", 1),
        (["10.11.12", "10.11.13", "10.11.14"], "%H.%M.%S", 1),
        ([1700000000000, 1700000000100, 1700000000200], "ms", 0.1),
        ([45365.25, 45365.5, 45365.75], "d", 21600),
        (["45365.4166666667", "45365.4166782407", "45365.4166898148"], "d", 1),
        ([202403141059, 202403141100, 202403141101], "%Y%m%d%H%M", 60),
    ],
)
def test_doubtful_times_need_the_option(read, refusal, times, time_format, dt):
    message = refusal(log(times), "y", time="Time")
    assert "line 2" in message
    assert repr(time_format) in message
    record = read(log(times), "y", time="Time", time_format=time_format)
    assert (len(record), record.dt) == (3, dt)


@pytest.mark.parametrize("bad", ["", "noon", "2024-02-30 10:00", "2024-03-04 10:02 PM"])
def test_a_row_needs_its_time(refusal, bad):
    times = ["2024-03-04 10:00", "2024-03-04 10:01", bad, "2024-03-04 10:03"]
    assert f"line 4, column 'Time': {bad!r} is not a time" in refusal(log(times), "y", time="Time")


def test_a_clock_with_no_colons_is_not_taken_for_seconds(read, refusal):
    text = "t,y\n105958,1\n105959,2\n110000,3\n110001,4\n"
    assert "'%H%M%S'" in refusal(text, "y", time="t")
    assert len(read(text, "y", time="t", time_format="%H%M%S")) == 4
    assert read("t,y\n0,1\n50,2\n100,3\n200,4\n", "y", time="t").dt == 50


def test_a_duration_saved_as_bare_nanoseconds_needs_its_unit(read, refusal):
    content = "t,y\n0,1\n1000000,2\n2000000,3\n"
    assert "set time_format" in refusal(content, "y", time="t")
    assert read(content, "y", time="t", time_format="ns").dt == 0.001
    assert read("t,y\n0,1\n604800,2\n1209600,3\n", "y", time="t").dt == 604_800
