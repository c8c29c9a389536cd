"""Text layouts and tokenizers."""

import json
import os
import socket
import sys

import pandas as pd
import pytest

from tests.packing.support import json_lines, lengths_by_record, refusal, run_packing, saved
from tests.support import require_module, start_mstxan

TURNS = [{"from": "human", "value": "a b"}, {"from": "gpt", "value": "c d e"}]
MESSAGES = [{"role": "user", "content": "a b"}, {"role": "assistant", "content": "c d e"}]
SEVEN_WORDS = {
    "text": {"id": "not counted", "text": 'a b, "c"\nd e f g'},
    "alpaca": {"system": "a", "history": [["b", "c"]], "instruction": "d e", "input": "", "output": "f g"},
    "sharegpt": {"conversations": TURNS, "system": "f", "tools": '["g"]'},
    "messages": {"messages": [{"role": "system", "content": "f g"}, *MESSAGES]},
}
WRITERS = {
    "a.json": json.dumps,
    "a.jsonl": json_lines,
    "a.csv": lambda records: pd.DataFrame(records).to_csv(index=False),
    "a.parquet": lambda records: pd.DataFrame(records).to_parquet(),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("layout", SEVEN_WORDS)
def test_every_layout_in_every_format(tmp_path, words, layout, name):
    found = run_packing(saved(tmp_path, name, WRITERS[name]([SEVEN_WORDS[layout]] * 2)), "--tokenizer", words)
    assert found["input"]["layout"] == layout
    assert lengths_by_record(found) == {0: 7, 1: 7}


def test_message_parts_and_tool_calls(tmp_path, words):
    parts = [{"type": "text", "text": "a b"}, {"type": "image_url", "image_url": {"url": "x y z"}}]
    turns = [
        {"role": "user", "content": parts},
        {"role": "assistant", "content": None, "tool_calls": [{"f": 1}]},
    ]
    records = [
        {"messages": turns, "tools": [{"g": 2}]},
        {"messages": []},
        {"messages": [{"what": "is this"}]},
    ]
    found = run_packing(saved(tmp_path, "a.jsonl", json_lines(records)), "--tokenizer", words.parent)
    assert lengths_by_record(found) == {0: 6}
    assert found["left_out"] == {"empty": [2], "unreadable": [3]}


def test_a_field_that_first_appears_late_is_counted(tmp_path, words):
    records = [{"instruction": "a", "output": "b"}] * 300 + [
        {"instruction": "a", "history": [["b", "c \ud83d"]]}
    ]
    found = run_packing(saved(tmp_path, "a.json", json.dumps(records)), "--tokenizer", words)
    assert lengths_by_record(found)[300] == 4


def test_a_tokenizer_puts_text_before_a_length_column(tmp_path, words):
    file = saved(tmp_path, "a.csv", "text,length,title\na b c,5,d\n")
    assert run_packing(file)["real_tokens"] == 5
    assert run_packing(file, "--tokenizer", words)["real_tokens"] == 3
    assert (
        run_packing(file, "--tokenizer", words, "--column", "title", "--column", "text")["real_tokens"] == 4
    )


def test_the_only_text_column_is_taken_whatever_its_name(tmp_path, words):
    found = run_packing(saved(tmp_path, "a.csv", "id,body\n1,a b\n"), "--tokenizer", words)
    assert (found["input"]["columns"], found["real_tokens"]) == (["body"], 2)


def test_windows_line_ends_inside_a_cell_add_no_tokens(tmp_path):
    require_module("tokenizers")
    files = [saved(tmp_path, f"{len(end)}.csv", f'text{end}"a{end}b"{end}') for end in ("\n", "\r\n")]
    assert [run_packing(file, "--tokenizer", "distilbert/distilgpt2")["real_tokens"] for file in files] == [
        3,
        3,
    ]


def test_one_text_a_line(tmp_path, words):
    found = run_packing(saved(tmp_path, "a.txt", "one, two\n# three four\n"), "--tokenizer", words)
    assert lengths_by_record(found) == {0: 2, 1: 3}


def test_an_empty_text_in_a_lone_column_keeps_its_place(tmp_path, words):
    found = run_packing(saved(tmp_path, "a.csv", 'text\na\n""\nb c\n'), "--tokenizer", words)
    assert (lengths_by_record(found), found["left_out"]["empty"]) == ({0: 1, 2: 2}, [3])


@pytest.mark.parametrize("name", ["alpaca_en_demo.json", "alpaca_zh_demo.json"])
def test_alpaca_samples_with_a_tokenizer_from_the_hub(tmp_path, shared, name):
    require_module("tokenizers")
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    content = (shared / "samples" / "datasets" / name).read_bytes()
    found = run_packing(saved(tmp_path, name, content), "--tokenizer", "distilbert/distilgpt2")
    tokenizer = Tokenizer.from_file(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"))
    texts = [
        "\n".join(filter(str.strip, (r["instruction"], r["input"], r["output"]))) for r in json.loads(content)
    ]
    assert lengths_by_record(found) == dict(enumerate(map(len, tokenizer.encode_batch(texts))))


@pytest.fixture
def texts(tmp_path):
    return saved(tmp_path, "a.jsonl", '{"text": "a b"}\n')


def test_tokenizers_that_cannot_be_used(tmp_path, texts, words):
    assert "has no tokenizer.json" in refusal(texts, "--tokenizer", tmp_path)
    assert "not a usable tokenizer.json" in refusal(texts, "--tokenizer", texts)
    assert "neither a path" in refusal(texts, "--tokenizer", words.parent / "absent")


def test_without_the_extra(texts, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install '.[tokenizers]'" in refusal(texts, "--tokenizer", "distilbert/distilgpt2")


def test_without_a_network(tmp_path, texts):
    require_module("tokenizers")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
            "no_proxy": "*",
        }
        process = start_mstxan(
            "packing", texts, "--tokenizer", "distilbert/distilgpt2", env=env, cwd=tmp_path
        )
        _, errors = process.communicate()
    assert process.returncode == 2
    cause, remedy = errors.splitlines()  # and no line about retrying
    assert "cannot be reached" in cause
    assert "HF_ENDPOINT" in remedy
