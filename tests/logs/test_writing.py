import csv

import duckdb
import numpy as np
import pytest

from streamplg.logs import write_table


def written(tmp_path, record, names=("y",)):
    write_table(tmp_path / "out.csv", record, names, [record.y[:1], record.y[1:]])
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("name", "times", "expected"),
    [
        ("t", "5|6.01|8", "5.0|6.01|7.005|8.0"),
        ("t (ms)", "1001|1002|1004", "1001.0|1002.0|1003.0|1004.0"),
        ("t", "23:59:58|23:59:59|00:00:01", "23:59:58|23:59:59|00:00:00|00:00:01"),
        (
            "t",
            "13.01.2024|14.01.2024|16.01.2024",
            "|".join(f"2024-01-{d} 00:00:00" for d in range(13, 17)),
        ),
        (
            "t",
            "2024-03-04T01:00:00+01:00|2024-03-04T01:01:00+01:00|2024-03-04T01:03:00+01:00",
            "|".join(f"2024-03-04 00:0{m}:00+00" for m in range(4)),
        ),
        (  # March or April: it is written back as it came
            "t",
            "03/04/2024 10:00|03/04/2024 10:01|03/04/2024 10:03",
            "|".join(f"03/04/2024 10:0{m}:00" for m in range(4)),
        ),
    ],
)
def test_a_table_has_the_logs_own_times(tmp_path, read, name, times, expected):
    rows = "".join(f"{t},{y}\n" for y, t in enumerate(times.split("|")))
    header, *table = written(tmp_path, read(f"{name},y\n{rows}", "y", time=name))
    assert header == [name, "y"]
    assert [row[0] for row in table] == expected.split("|")
    assert [row[1] for row in table] == ["0.0", "1.0", "", "2.0"]


def test_a_record_keeps_seconds_since_1970_when_reversed_and_sliced(read):
    record = read(
        "t,y\n2001-09-09 01:46:42,1\n2001-09-09 01:46:41,2\n2001-09-09 01:46:40,3\n", "y", time="t"
    )
    assert record[1:].times.seconds.tolist() == [1e9 + 1, 1e9 + 2]
    assert record[1:].signals.reading.time == ("t",)


@pytest.mark.parametrize("name", ["=1+1", "+A1", " -2", "@SUM(A1)", "\t=1"])
def test_a_name_is_never_a_formula(tmp_path, read, name):
    assert written(tmp_path, read("y\n1\n2\n", "y"), [name])[0] == ["tick", f"'{name}"]


def test_parquet_keeps_names_nulls_and_order(tmp_path, read):
    record, name = read("y\n" + "1\n" * 30, "y"), '="a" FROM x; --'
    values = np.where(np.arange(30) == 3, np.nan, np.arange(30) / 7)[:, None]
    write_table(tmp_path / "out.PARQUET", record, [name], np.split(values, 15))
    table = duckdb.connect().read_parquet(str(tmp_path / "out.PARQUET"))
    assert table.columns == ["tick", name]
    assert table.fetchall() == [(t, None if t == 3 else t / 7) for t in range(30)]
