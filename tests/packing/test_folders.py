"""Data sets that come as a folder of shards."""

import gzip
import json

import pandas as pd
import pyarrow as pa
import pytest

from tests.packing.support import json_lines, lengths_by_record, refusal, run_packing, saved
from tests.support import mstxan


def folder_of(tmp_path, files):
    for name, content in files.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        saved(tmp_path / "data", name, content)
    return tmp_path / "data"


def jsonl(*lengths):
    return json_lines({"length": length} for length in lengths)


def arrow(writer, *lengths):
    table, sink = pa.table({"input_ids": [[7] * n for n in lengths]}), pa.BufferOutputStream()
    with writer(sink, table.schema) as stream:
        stream.write_table(table, max_chunksize=1)
    return sink.getvalue().to_pybytes()


def test_records_are_numbered_on_through_the_shards_in_the_order_of_their_names(tmp_path):
    files = {
        "part-10.jsonl.gz": gzip.compress(jsonl(9).encode()),
        "part-2.parquet": pd.DataFrame({"length": [7, 8]}).to_parquet(),
        "part-1.jsonl": jsonl(5, 0, 6),
        "part-1.jsonl.gz": gzip.compress(jsonl(5, 0, 6).encode()),
        "README.txt": "2024\n",
        "_SUCCESS": "",
    }
    folder = folder_of(tmp_path, files)
    (folder / "loop").symlink_to(folder)
    found = run_packing(folder)
    assert lengths_by_record(found) == {0: 5, 2: 6, 3: 7, 4: 8, 5: 9}
    assert [(s["file"], s["first_record"], s["left_out"]["empty"]) for s in found["input"]["shards"]] == [
        ("part-1.jsonl", 0, [2]),
        ("part-2.parquet", 3, []),
        ("part-10.jsonl.gz", 5, []),
    ]
    assert [problem["path"] for problem in found["problems"]] == ["part-1.jsonl"]
    assert all(name in found["stderr"] for name in ("README.txt", "part-1.jsonl.gz"))


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_a_saved_hugging_face_data_set_gives_its_training_split(tmp_path, writer):
    files = {
        "dataset_dict.json": '{"splits": ["train", "test"]}',
        "train/state.json": '{"_split": 3}',
        "train/cache-0a1b.arrow": arrow(writer, 50),
        "train/data-00000-of-00002.arrow": arrow(writer, 3, 4),
        "train/data-00001-of-00002.arrow": arrow(writer, 5),
        "test/data-00000-of-00001.arrow": arrow(writer, 99),
    }
    found = run_packing(folder_of(tmp_path, files))
    assert (lengths_by_record(found), found["problems"]) == ({0: 3, 1: 4, 2: 5}, [])
    assert "not the training split: test/data" in found["stderr"]


def test_a_bad_shard_costs_no_other(tmp_path):
    files = {"a.parquet": b"PAR1 cut", "b.jsonl": jsonl(4), "c.arrow": arrow(pa.ipc.new_file, 3)[:-20]}
    found = run_packing(folder_of(tmp_path, files))
    assert (found["real_tokens"], [p["path"] for p in found["problems"]]) == (4, ["a.parquet", "c.arrow"])


def test_what_every_shard_needs_is_said_once(tmp_path, words):
    folder = folder_of(tmp_path, {f"{n}.jsonl": json_lines([{"text": "a b c"}]) for n in range(3)})
    assert refusal(folder).count("Add --tokenizer") == 1
    assert refusal(folder, "--tokenizer", tmp_path / "absent.json").count("absent.json") == 1
    found = run_packing(folder, "--tokenizer", words)
    assert (found["real_tokens"], len(found["notes"])) == (9, 1)


def test_earlier_results_inside_the_folder_are_no_shards(tmp_path):
    folder = folder_of(tmp_path, {"a.txt": "4\n5\n"})
    for _ in range(2):
        mstxan("packing", folder, "-o", folder, "--write-plan")
    assert json.loads((folder / "packing.json").read_text())["real_tokens"] == 9
