import codecs
import gzip
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.errors import MstxanError
from mstxan.read.text_file import decode_head, json_lines, read_text

TEXT = "name,time\n前向计算,1\n数据加载,2\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk", "gb18030"]


def saved(tmp_path, data):
    path = tmp_path / "file"
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_way_of_saving_reads_the_same(tmp_path, encoding, line_end, pack):
    data = TEXT.replace("\n", line_end).encode(encoding)
    assert read_text(saved(tmp_path, pack(data))) == TEXT
    assert decode_head(data).splitlines() == TEXT.splitlines()


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize("before", [(1 << 20) - 1, 3 << 20])
def test_the_first_chinese_may_come_late_or_straddle_two_blocks(tmp_path, encoding, before):
    text = "a" * before + "前向" + "b" * (3 << 20) + "反向"
    assert read_text(saved(tmp_path, text.encode(encoding))) == text


@pytest.mark.parametrize("text", ["café,1\n", "Größe,Übung\n", "Duration(µs)\n"])
def test_western_letters_are_not_taken_for_chinese(tmp_path, text):
    assert read_text(saved(tmp_path, text.encode("cp1252"))) == text


def test_one_broken_character_costs_only_itself(tmp_path):
    path = saved(tmp_path, TEXT.encode() + "尾".encode()[:2] + b",3\n")
    problems = []
    assert read_text(path, problems) == TEXT + "\ufffd,3\n"
    assert [problem.key for problem in problems] == ["sheet.bad_bytes"]
    with pytest.raises(MstxanError, match="not valid UTF-8"):
        read_text(path)


def test_a_cut_gzip_gives_what_it_has(tmp_path):
    text = "".join(f"{number}\n" for number in range(50_000))
    problems = []
    kept = read_text(saved(tmp_path, gzip.compress(text.encode())[:50_000]), problems)
    assert len(kept) > 50_000
    assert text.startswith(kept)
    assert [problem.key for problem in problems] == ["sheet.cut_gzip"]


def test_what_is_not_text_is_named(tmp_path):
    with pytest.raises(MstxanError, match="Excel workbook"):
        read_text(saved(tmp_path, b"PK\x03\x04rest"))
    with pytest.raises(MstxanError, match="Cannot read absent"):
        read_text(tmp_path / "absent")


def test_json_lines_report_bad_lines_by_number(tmp_path):
    data = b'{"a": 1}\r\n\r\nwarning\r\n' + codecs.BOM_UTF8 + b'{"a": NaN}\r\n7\r\n{"a": '
    problems = []
    (first, one), (second, two) = json_lines(saved(tmp_path, data), problems)
    assert (first, one, second) == (1, {"a": 1}, 4)
    assert math.isnan(two["a"])
    assert [problem.values["lines"] for problem in problems] == ["3,5-6"]


@given(st.sampled_from([b"", b"\x1f\x8b", codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE]), st.binary())
def test_any_bytes_give_text_that_can_be_written(tmp_path, start, rest):
    assert isinstance(read_text(saved(tmp_path, start + b"x" + rest), []).encode(), bytes)
