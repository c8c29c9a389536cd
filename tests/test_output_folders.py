"""Every command replaces its own earlier output, and nothing else."""

import shutil

import pytest

from mstxan import MstxanError
from mstxan.write.staging import staged
from tests.captures import simple
from tests.support import ROOT, mstxan

USERS_OWN = {
    ".md": "# Training performance report\n\nWhat I found so far.\n",
    ".json": '{"format": 1, "version": "2.0", "files": ["notes.csv"], "accuracy": 0.9}',
    ".jsonl": '{"text": "mine"}\n',
    ".csv": "\ufeffRank,StepId,Name\n0,1,mine\n",
    ".html": "<!DOCTYPE html><title>Mine</title>",
    ".parquet": "PAR1 mine",
}


@pytest.fixture
def commands(prof, tmp_path):
    simple().write(prof)
    (tmp_path / "lengths.txt").write_text("5\n9\n")
    return {
        "analyze": ["analyze", prof, "--spans", "--timeline", "-j", 1],
        "compare": ["compare", prof, prof, "-j", 1],
        "packing": ["packing", tmp_path / "lengths.txt", "--write-plan"],
        "mstx_sum": ["mstx_sum", "-d", prof, "--export_type", "notebook", "-j", 1],
    }


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["analyze", "compare", "packing", "mstx_sum"])
def test_own_files_are_replaced_and_a_users_are_refused_by_name(commands, tmp_path, name):
    out = tmp_path / "out"
    for lang in ("zh", "en", "zh"):
        mstxan(*commands[name], "-o", out, "--lang", lang)
    for file in contents(out):
        (out / file).write_text(USERS_OWN[file.suffix], encoding="utf-8")
    before = contents(out)
    refusal = mstxan(*commands[name], "-o", out, status=2).stderr
    assert [file for file in before if file.name not in refusal] == []
    assert contents(out) == before


def test_one_foreign_file_stops_the_demo(tmp_path):
    (tmp_path / "ticket.md").write_text("mine")
    assert "ticket.md" in mstxan("demo", "--ranks", 2, "-o", tmp_path, status=2).stderr
    assert (tmp_path / "ticket.md").read_text() == "mine"


def test_the_first_releases_output_is_replaced_and_its_stale_files_go(commands, tmp_path):
    out = shutil.copytree(ROOT / "tests/releases/format-1/output", tmp_path / "out")
    (out / "ticket.md").write_text("# 训练性能问题报告\n\n**未发现慢卡。**\n", encoding="utf-8")
    mstxan(*commands["analyze"], "-o", out)
    assert "forward" in (out / "ticket.md").read_text(encoding="utf-8")
    assert not (out / "training.csv").exists()


def test_a_users_file_is_never_taken_for_a_stale_one(commands, tmp_path):
    (tmp_path / "packing_plan.jsonl").write_text(USERS_OWN[".jsonl"])
    mstxan(*commands["packing"][:-1], "-o", tmp_path)
    assert (tmp_path / "packing_plan.jsonl").read_text() == USERS_OWN[".jsonl"]


def test_an_input_is_kept_even_if_mstxan_wrote_it(commands, tmp_path):
    out = tmp_path / "out"
    mstxan(*commands["packing"], "-o", out)
    shutil.copy(ROOT / "tests/releases/format-1/output/training.csv", out)
    before = contents(out)
    again = ["packing", out / "packing.csv", "--column", "Chosen"]
    for command in (again, [*commands["analyze"], "--trainer-log", out / "training.csv"]):
        assert "would change the input" in mstxan(*command, "-o", out, status=2).stderr
    assert contents(out) == before


def test_a_new_kind_of_file_needs_no_registering(tmp_path):
    def write(table, index):
        with staged(tmp_path) as folder:
            (folder / "new.csv").write_text(table)
            (folder / "new.json").write_text(index)

    write("A,B,C,D\n1,2,3,4\n", '{"a": 1, "b": 2, "c": 3}')
    write("A,B,Added,C,D\n", '{"a": 4, "b": 5, "c": 6, "added": 7}')
    assert (tmp_path / "new.csv").read_text() == "A,B,Added,C,D\n"
    with pytest.raises(MstxanError, match=r"new\.csv, new\.json"):
        write("Other\n", '{"other": 1}')
