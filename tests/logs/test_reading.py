import subprocess
import sys

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamplg.errors import DataError
from streamplg.logs import read_log


@pytest.mark.parametrize(
    "time",
    [
        "2 * i",
        "TIMESTAMP '2024-03-04' + to_seconds(2 * i)",
        "(TIMESTAMP '2024-03-04' + to_seconds(2 * i))::TIMESTAMP_NS",
        "TIMESTAMPTZ '2024-03-04 00:00:00+01' + to_seconds(2 * i)",
        "(TIMESTAMP '2024-03-04' + to_seconds(2 * i))::VARCHAR",
        "TIME '23:59:58' + to_seconds(2 * i)",
    ],
)
def test_parquet(tmp_path, time):
    path = tmp_path / "log.data"
    duckdb.connect().sql(
        f"SELECT {{'a': 1, 'b': [2]}} AS nested, {time} AS Time, y::FLOAT AS T1, i > 0 AS Q1 "
        "FROM (VALUES (0, 1.5), (1, NULL), (2, -999.9), (4, 2.5)) AS rows(i, y)"
    ).write_parquet(str(path))
    record = read_log(path, "t1", "Q1", "time", missing=-999.9)
    assert_array_equal(record.y[:, 0], [1.5, np.nan, np.nan, np.nan, 2.5])
    assert_array_equal(record.u[:, 0], [0, 1, 1, 1, 1])
    assert record.dt == 2
    with pytest.raises(DataError, match="row 1, column 'nested'"):
        read_log(path, "nested")


def test_broken_parquet(refusal):
    assert "damaged Parquet" in refusal(b"PAR1" + bytes(50), "y")


@pytest.mark.parametrize("name", ["*.csv", "run[1].csv", "it's; --.gz", "y=7/run.csv"])
def test_a_path_is_only_a_path(tmp_path, name):
    (tmp_path / "run1.csv").write_text("y\n9\n")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("y\n1\n2\n")
    assert_array_equal(read_log(tmp_path / name, "y").y[:, 0], [1, 2])


def test_a_url_is_a_local_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.csv").write_text("y\n1\n")
    with pytest.raises(DataError, match="No such file"):
        read_log(f"file://{tmp_path}/run.csv", "y")


def test_names_and_options_stay_text(read):
    name = """x'"); DROP TABLE log --$1"""
    quoted = name.replace('"', '""')
    record = read(f'n,"{quoted}"\n0,1\n1,"{quoted}"\n2,3\n', name, missing=name)
    assert record.signals.observations == (name,)
    assert_array_equal(record.y[:, 0], [1, np.nan, 3])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"observations": []}, "at least one"),
        ({"actions": "Y"}, "twice"),
        ({"time": [1, 1, 1]}, "time takes"),
        ({"dt": 0}, "dt must"),
        ({"decimal": "'"}, "decimal must"),
        ({"time_format": "fortnights"}, "time_format must"),
        ({"time": "t", "time_format": "%Q"}, "%Q"),
        ({"encoding": "klingon"}, "no encoding"),
    ],
)
def test_bad_options(refusal, options, cause):
    assert cause in refusal("t,y\n0,1\n1,2\n", **{"observations": "y", **options})


def test_reading_needs_no_heavy_library(tmp_path):
    (tmp_path / "log.csv").write_text("t,y\n10:00:00,1\n10:00:01,2\n")
    script = (
        "import sys, streamplg; streamplg.read_log(sys.argv[1], 'y', time='t');"
        "assert not {'numba', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "log.csv"], check=True)
