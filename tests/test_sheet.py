import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.errors import MstxanError
from mstxan.read.sheets import reader as sheet_module
from mstxan.read.sheets.reader import open_sheet

CLEAN = "Name,Time(us),Other\nforward,1234.5,x\nNA,0.25,y\n007,,z\n"


def read(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    problems = []
    with open_sheet(path, ["Name", "Time(us)"], problems, least=2) as sheet:
        rows = sheet.read(texts=["Name"], numbers=["Time(us)"])
    return rows, problems


SAVED = {
    "clean": CLEAN,
    "no last line break": CLEAN.rstrip(),
    "old Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": "Name;Time(us)\nforward;1.234,5\nNA;0,25\n007;N/A\n",
    "thousands commas": 'Name,Time(us)\nforward,"1,234.5"\nNA,.25\n007,-\n',
    "thousands spaces": "Name;Time(us)\nforward;1\u202f234,5\nNA;2,5E-01\n007;\n",
    "stated delimiter": "sep=~\n" + CLEAN.replace(",", "~"),
    "title": '"Run 7, after the upgrade",,\n,,\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "padded": CLEAN.replace(",", " , "),
    "recased": CLEAN.replace("Name,Time(us)", "NAME,time (µs)"),
    "units": CLEAN.replace(".5", ".5 µs").replace(".25", ".25us"),
    "pasted": "Name,Time(us),Other\nforward,1234.5,x\n\ufeffOther,Name,Time(us)\ny,NA,0.25\nz,007,\n",
    "ragged": "Name,Time(us),Other\nforward,1234.5,x,,\nNA,0.25\n007\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    rows, problems = read(tmp_path, text)
    assert rows.texts("Name") == ["forward", "NA", "007"]
    np.testing.assert_array_equal(rows.floats("Time(us)"), [1234.5, 0.25, np.nan])
    assert problems == []


@pytest.mark.parametrize("text", ['Name,Time(us)\na,7\nb,"1,234"\n', "Name;Time(us)\na;7\nb;1.234\n"])
def test_a_number_with_two_readings_is_refused(tmp_path, text):
    with pytest.raises(MstxanError, match=r"line 3: “1[.,]234” in Time\(us\)"):
        read(tmp_path, text)


@pytest.mark.parametrize(("other", "value"), [("0,5", 1.234), ("0.5", 1234), ("1,000,000", 1234)])
def test_another_cell_settles_the_reading(tmp_path, other, value):
    rows, _ = read(tmp_path, f"Name;Time(us)\na;1,234\nb;{other}\n")
    assert rows.floats("Time(us)")[0] == value


def test_integers_are_exact_where_floats_are_not(tmp_path):
    rows, _ = read(
        tmp_path, "Name,Time(us)\na,1778000000000000.123\t\nb,1.778e15\nc,0.0016\nd,9999999999999999\n"
    )
    assert rows.integers("Time(us)", places=3).tolist() == [1778000000000000123, 1778 * 10**15, 2, -1]


def test_bad_rows_are_reported_by_line_and_cost_no_others(tmp_path):
    text = (
        'title\nName,Time(us),Other\n"two\nlines",1,x\nb,#REF!,x\n"open,2,x\nc,3,x\nd,4,x,extra\ne,5,x\nf,6'
    )
    rows, problems = read(tmp_path, text)
    assert rows.texts("Name") == ["two\nlines", "c", "e"]
    assert rows.lines.tolist() == [3, 7, 9]
    assert [problem.values["lines"] for problem in problems] == ["5-6,8,10"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no header row"), ("a,1\n", "no header row"), ("Name,Time(us),name\n", "more than one")],
)
def test_an_unusable_header_is_refused(tmp_path, text, cause):
    with pytest.raises(MstxanError, match=cause):
        read(tmp_path, text)


@given(
    st.lists(st.text('a前 ,;"\n\r\t#', max_size=6), max_size=20), st.integers(1, 60), st.sampled_from(",;\t")
)
def test_any_text_survives_any_batch_size(tmp_path, monkeypatch, names, batch, delimiter):
    monkeypatch.setattr(sheet_module, "_BATCH_CHARACTERS", batch)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [("Name", "Time(us)"), *((n, i) for i, n in enumerate(names))]
    )
    rows, problems = read(tmp_path, text.getvalue())
    assert rows.texts("Name") == names
    assert rows.integers("Time(us)").tolist() == list(range(len(names)))
    assert problems == []
