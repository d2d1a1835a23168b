import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamplg.errors import DataError

HEADER = "Time,T1,Q1\n"
BODY = "0,20.5,0\n2,21.25,50\n4,-3,50\n6,22,0\n"
CLEAN = HEADER + BODY
Y, U = [20.5, 21.25, -3, 22], [0, 50, 50, 0]


def each_line(text, before="", after=""):
    return "".join(f"{before}{line}{after}\n" for line in text.splitlines())


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("20.5", '"20,5"').replace("21.25", '"21,25"'),
    "bars": CLEAN.replace(",", " | "),
    "padded": each_line(CLEAN.replace(",", "    "), "  ", " "),
    "padded, with units": "# Time (s)  T1 (°C)  Q1 [%]\n" + BODY.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "quoted": each_line(CLEAN.replace(",", '","'), '"', '"'),
    "trailing separator": each_line(CLEAN, after=","),
    "trailing separator on rows": HEADER + each_line(BODY, after=","),
    "trailing separator on header": "Time,T1,Q1,\n" + BODY,
    "empty first column": each_line(CLEAN, before=","),
    "letter case": CLEAN.swapcase(),
    "units in names": "Time (s),T1 [°C],Q1 (%)\n" + BODY,
    "title": "Heater test, run 3\n\n" + CLEAN,
    "padded details": "Run,3,\nChannel,T1,\n2024-03-14,,\n,,\n" + CLEAN,
    "many details": "Gain,2\n" * 40 + CLEAN,
    "group names": ",Heater,Heater\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units row": HEADER + "s,°C,%\n" + BODY,
    "dashes for units": HEADER + ",-,-\n" + BODY,
    "commented header": "#rig 2\n#" + CLEAN,
    "comments": CLEAN.replace("4,", "# paused, briefly\n4,"),
    "blank lines": CLEAN.replace("\n", "\n\n  \n"),
    "empty rows": CLEAN.replace("\n", "\n,,\n"),
    "totals": CLEAN + "Total,60.75,100\nMax,22,50\n",
    "closing words": CLEAN + "End of log\n",
    "half-written last row": CLEAN + "8,2",
    "notes": "Time,T1,Q1,note\n" + each_line(BODY, after=',"a; b,\n""c"" 1 2 3"'),
    "legacy bytes elsewhere": ("Température\n" + CLEAN).encode("cp1252"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("time", ["Time", None])
def test_an_ordinary_file_equals_the_clean_one(read, content, time):
    record = read(content, ["T1"], ["Q1"], time)
    assert_array_equal(record.y[:, 0], Y)
    assert_array_equal(record.u[:, 0], U)
    assert (record.signals.observations, record.signals.actions) == (("T1",), ("Q1",))
    assert record.dt == (2 if time else None)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "T1"),
        (SAVED["units row"], "T1"),
        (SAVED["group names"], "T1"),
        (SAVED["padded details"], "T1"),
        (BODY, "2"),
        ("My run\n" + BODY, "2"),
        (each_line(BODY.replace(",", "\t  "), "  ", "\t"), "2"),
        ("Source: rig two\n" + BODY.replace(",", "\t"), "2"),
        ("Time,T,T\n" + BODY, "2"),
        (",0,1\n" + BODY, "0"),
    ],
)
def test_columns_by_position(read, content, name):
    record = read(content, 2, 3, 1)
    assert_array_equal(record.y[:, 0], Y)
    assert record.signals.observations == (name,)
    assert_array_equal(read(content, name).y, record.y)


@pytest.mark.parametrize(
    ("content", "column", "expected"),
    [
        ("Flow rate\n20,5\n21,5\n", "flow rate", [20.5, 21.5]),
        ("a,b\n20,5\n21,5\n", "a", [20, 21]),
        ('y\n1\n""\n3\n', "y", [1, np.nan, 3]),
        ("t,T\n0,5\n1,6\n", "T", [5, 6]),
        ("Time,1,2\n0,5,7\n1,6,8\n", "1", [5, 6]),
        ("a,b\nNA,NA\n1,\n2,3\n", "a", [np.nan, 1, 2]),
        ("pump,,\npump,1,2\npump,3,4\n", 2, [np.nan, 1, 3]),
        ("mode,y\nmin,1\nmax,2\nmax,3\n", "y", [1, 2, 3]),
        ("mode,y\n" + "idle,1\n" * 3000 + "max,2\n" * 9, "y", [1] * 3000 + [2] * 9),
    ],
    ids=range(9),
)
def test_no_row_is_lost_or_invented(read, content, column, expected):
    assert_array_equal(read(content, column).y[:, 0], expected)


@pytest.mark.parametrize(
    ("content", "column", "cause"),
    [
        ("", "T1", "no rows"),
        (HEADER, "T1", "no rows"),
        (CLEAN, "T9", "'Time', 'T1', 'Q1'"),
        (CLEAN, 0, "from 1 to 3"),
        (BODY, "T1", "no header"),
        ("T1;Q1\n" + BODY.replace(",", ";"), "T1", "no header names every column"),
        ("t,y\n0,20,5\n1,21,5\n", 2, "line 1 has 2 names but the rows have 3 fields"),
        ("Time,T,T\n" + BODY, "T", "columns 2 and 3"),
        (CLEAN.replace("21.25", "21,25"), "T1", "line 3 has 4 fields"),
        (CLEAN.replace("20.5,", ""), "T1", "line 2 has 2 fields"),
        (CLEAN.replace("20.5", "hot"), "T1", "line 2, column 'T1': 'hot'"),
        (SAVED["crcrlf"].replace("-3", "x"), "T1", "line 4,"),
        (SAVED["blank lines"].replace("-3", "x"), "T1", "line 10,"),
        (SAVED["notes"].replace("-3", "x"), "T1", "line 6,"),
        (CLEAN + "8,1,1\n" * 400 + HEADER + BODY, "T1", "line 406,"),
        (CLEAN.replace("-3", '"-3'), "T1", "line 4"),
        (CLEAN + "8,1,1\n" * 400 + '9,1,"1\n' + BODY, "T1", "quote"),
        ("y\n1\n\n3\n", "y", "line 3 is empty"),
        ("a,b\n1,\n2,\n", "b", "no values"),
        (CLEAN.encode("utf-16"), "T1", "encoding"),
        ("Time,°C,Q1\n1,2,3\n".encode("cp1252"), "°C", "encoding"),
    ],
    ids=range(21),
)
def test_a_refusal_names_the_cause(refusal, content, column, cause):
    assert cause in refusal(content, column)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings(read, encoding):
    content = CLEAN.replace("T1", "°C").encode(encoding)
    assert_array_equal(read(content, "°C", encoding=encoding).y[:, 0], Y)


def test_an_empty_row_with_no_clock_may_be_a_tick(read, refusal):
    content = "a,b\n1,2\n,\n3,4\n"
    assert "line 3 has only empty cells" in refusal(content, "a")
    assert_array_equal(read(content, "a", missing="").y[:, 0], [1, np.nan, 3])


def test_damage_is_read_or_refused_in_one_line(read):
    chance = random.Random(1)
    texts = [text for text in SAVED.values() if isinstance(text, str)]
    refusals = []
    for _ in range(60):
        letters = list(chance.choice(texts))
        for _ in range(3):
            letters[chance.randrange(len(letters))] = chance.choice('\n\r\t ,;"#.-e0\0')
        try:
            read("".join(letters), 2, 3, 1)
        except DataError as error:
            refusals.append(str(error))
    assert refusals
    assert not [message for message in refusals if "\n" in message or "Error" in message]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,y\n0,5\n1,6\nTotal,11\n2,7\n", "line 4, column 't': 'Total' labels a row"),
        ("t,y\ns,1\n0,5\n1,6\n", "line 2, column 't': 's' labels a row"),
        ("t,y\n0,5\n#1,6\n2,7\n", "line 3, column 't': '#1' labels a row"),
        ("t,y\n0,5\n1,6\n\nt,y,z\n0,1,1\n1,2,1\n2,3,1\n", "tables start at lines 2 and 6"),
    ],
)
def test_rows_are_neither_invented_nor_lost(refusal, text, cause):
    assert cause in refusal(text, "y")


def test_several_rows_of_statistics_are_dropped(read):
    assert read("t,y\n0,5\n1,7\nMean,6\nStd,1\n", "y").y.tolist() == [[5], [7]]
