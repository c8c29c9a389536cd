"""Every format and layout gives the same lengths, and what cannot be read is named by its line."""

import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.packing import json_records
from tests.packing.support import json_lines, lengths_by_record, refusal, run_packing, saved

LENGTHS = [3, 1200, 7]
RECORDS = [{"id": i, "length": n} for i, n in enumerate(LENGTHS)]
IDS = [[5] * n for n in LENGTHS]
PADDED = [
    {"input_ids": [5] * 1200, "attention_mask": [0] * (1200 - n) + [1] * n, "length": 1200} for n in LENGTHS
]


def as_csv(records, **options):
    return pd.DataFrame(records).to_csv(index=False, **options)


SAME_LENGTHS = {
    "list.txt": "3\n1200\n7",
    "windows.txt": "\ufeff3\r\n1200\r\n7\r\n\r\n\x1a",
    "unicode.txt": "3\r\n1200\r\n7\r\n".encode("utf-16"),
    "titled.txt": "My tokens per sample\n\n3\n1,200\n 7 \n",
    "savetxt.txt": "# lengths\n3.0e+00\n1.2e+03\n7.0e+00\n",
    "decimals.txt": "3.000\n1200.000\n7.000\n",
    "list.txt.gz": gzip.compress(b"3\n1200\n7\n"),
    "plain.csv": as_csv(RECORDS),
    "series.csv": pd.Series(LENGTHS).to_csv(),
    "total.csv": "id,note,length,note\n0,,3,\n1,,1200,\n2,,7,\nTotal,,1210,\n",
    "tabs.tsv": as_csv(RECORDS, sep="\t"),
    "german.csv": "Export;;\r\n;;\r\nId; Seq Len ;\r\n0;3;\r\n1;1.200;\r\n2;7;\r\n;;\r\n",
    "chinese.csv": '编号,长度\r\n0,3\r\n1,"1,200"\r\n2,7\r\n'.encode("gbk"),
    "ids.csv": as_csv({"input_ids": map(json.dumps, IDS)}),
    "numpy_ids.csv": as_csv({"input_ids": [str(ids).replace(",", "") for ids in IDS]}),
    "padded.csv": as_csv(PADDED),
    "numbers.json": json.dumps(LENGTHS),
    "records.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"about": {"data": [1]}, "data": RECORDS, "more": [9]}, indent=1),
    "lengths.json": json.dumps({"lengths": LENGTHS}),
    "ids.json": json.dumps(IDS),
    "float_ids.json": json.dumps([[5.0] * n for n in LENGTHS]),
    "lines.json": json_lines(RECORDS),
    "jq.jsonl": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "bare_ids.jsonl": json_lines(IDS),
    "padded.jsonl": json_lines(PADDED),
    "lengths.parquet": pd.DataFrame(RECORDS).to_parquet(),
    "ids.parquet": pd.DataFrame({"input_ids": IDS, "text": "unused"}).to_parquet(),
    "padded.bin": pd.DataFrame(PADDED).to_parquet(),
}


@pytest.mark.parametrize("name", SAME_LENGTHS)
def test_formats_agree(tmp_path, name):
    found = run_packing(saved(tmp_path, name, SAME_LENGTHS[name]))
    assert lengths_by_record(found) == dict(enumerate(LENGTHS))
    assert found["problems"] == []


def test_the_choice_is_said_and_can_be_overridden(tmp_path):
    file = saved(tmp_path, "a.csv", "length,Size (tokens)\n1,10\n2,20\n")
    found = run_packing(file)
    assert "as lengths (columns: length)" in found["stdout"]
    assert "not counted: Size (tokens)" in found["stderr"]
    assert run_packing(file, "--column", "size (tokens)")["real_tokens"] == 30
    assert "length, Size (tokens)" in refusal(file, "--column", "sise")


def test_a_last_length_that_happens_to_be_the_sum_is_kept(tmp_path):
    assert run_packing(saved(tmp_path, "a.csv", "id,length\na,1\nb,2\nc,3\n"))["real_tokens"] == 6


def test_unknown_columns_are_listed_and_not_guessed(tmp_path):
    file = saved(tmp_path, "a.csv", "id,size\n3,120\n4,130\n")
    assert "--column one of these: id, size" in refusal(file)
    assert run_packing(file, "--column", "size")["real_tokens"] == 250


@pytest.mark.parametrize(
    ("name", "content", "empty", "unreadable", "last"),
    [
        ("a.txt", "5\n0\nabc\n\n-3\n2.5\n1e99\n6\n", [2], [3, 5, 6, 7], 6),
        ("a.csv", 'note,length\n"a\nb",5\nc,\n,\nd,x\ne,1,2\nf,6\n', [4, 5], [6, 7], 5),
        (
            "a.jsonl",
            '{"len": 5}\n{"len": \n{}\n{"other": 1}\n{"len": true}\nnull\n{"len": 6}',
            [3, 6],
            [2, 4, 5],
            6,
        ),
        (
            "a.json",
            '[\n {"len": 5},\n {"len": 1x},\n {"len: 2},\n {"len": null},\n {"len": 6},\n]',
            [5],
            [3, 4],
            4,
        ),
        ("b.json", '[{"len":5},{"len":oops,"x":{"y":1}},{"len":6},{"len":}]', [], [1, 1], 2),
        ("c.json", "[5, 12abc,\n0, 6]", [2], [1], 3),
        ("ids.csv", 'input_ids\n"[1,2,3,4,5]"\n[]\n"[1, 2"\n[1 ... 9]\n[1 2 3 4 5 6]\n', [3], [4, 5], 4),
        ("a.parquet", pd.DataFrame({"length": [5, None, -1, 6]}).to_parquet(), [2], [3], 3),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_bad_records_are_named_by_line_and_keep_their_index(tmp_path, name, content, empty, unreadable, last):
    found = run_packing(saved(tmp_path, name, content))
    assert found["left_out"] == {"empty": empty, "unreadable": unreadable}
    assert lengths_by_record(found) == {0: 5, last: 6}
    assert len(found["problems"]) == 1 + bool(empty)
    assert all(problem["reason"] in found["stderr"] for problem in found["problems"])


def test_a_record_on_a_shared_line_is_named_by_number_too(tmp_path):
    assert (
        "line 1 (record 2, counted from 0)"
        in run_packing(saved(tmp_path, "a.json", "[5, 6, 0, 7]"))["stderr"]
    )


def test_a_cut_json_list_keeps_its_whole_records(tmp_path):
    found = run_packing(saved(tmp_path, "a.json", json.dumps(RECORDS, indent=2)[:-12]))
    assert lengths_by_record(found) == {0: 3, 1: 1200}
    assert found["left_out"]["unreadable"] == [10]
    assert "never closed" in found["stderr"]


def test_padded_ids_without_a_mask_are_pointed_out(tmp_path):
    found = run_packing(saved(tmp_path, "a.jsonl", json_lines([{"input_ids": [1, 0, 0]}] * 3)))
    assert "attention_mask" in found["stderr"]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.txt", " \n", "is empty"),
        ("a.json", "[]", "no usable sample"),
        ("a.csv", "length\n", "no usable sample"),
        ("a.jsonl", '{"id": 1}\n{"id": 2}\n', "--column"),
        ("zeros.txt", "0\n0\n", "line 1-2"),
        ("a.xlsx", b"PK\x03\x04" + bytes(50), "Excel"),
        ("a.parquet", b"PAR1 and no more", "cannot be read as Parquet"),
        ("a.npy", b"\x93NUMPY\x01\x00", "savetxt"),
        ("a.jsonl", '{"text": "hello"}\n', "--tokenizer"),
    ],
)
def test_unusable_files_are_explained(tmp_path, name, content, said):
    assert said in refusal(saved(tmp_path, name, content))


def test_paths_that_are_no_file(tmp_path):
    assert "does not exist" in refusal(tmp_path / "absent.txt")
    (tmp_path / "shards").mkdir()
    assert "Give one file" in refusal(tmp_path / "shards")


VALUES = st.recursive(
    st.integers() | st.text('a"\\[]{},\n中', max_size=400) | st.none(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
)


@given(st.lists(VALUES, min_size=5), st.sampled_from([None, 2]), st.integers(1, 500))
def test_a_json_list_reads_the_same_in_pieces_of_any_size(values, indent, chunk):
    texts = [json.dumps(value, indent=indent) for value in values]
    lines = [1 + sum(text.count("\n") + 1 for text in texts[:i]) for i in range(len(texts))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_records, "_CHUNK", chunk)
        found = list(json_records.JsonRecords(io.StringIO("[" + ",\n".join(texts) + "]")))
    assert found == list(zip(lines, values, strict=True))


def test_a_json_list_is_streamed_past_a_broken_record():
    record = json.dumps({"text": "word " * 200}, indent=2).replace("\n", "\n  ")
    file = io.StringIO("[\n  " + ",\n  ".join([record.replace('"\n', "\n"), *[record] * 5000]) + "\n]")
    records = iter(json_records.JsonRecords(file))
    assert [next(records), next(records)] == [(2, json_records.BROKEN), (5, json.loads(record))]
    assert file.tell() < len(file.getvalue()) / 10
    assert sum(1 for _ in records) == 4999
