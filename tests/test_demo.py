import shutil

from mstxan.simulate import Job, simulate
from tests.support import mstxan, read_summary


def test_the_default_demo_finds_its_slow_card_and_says_that_it_is_simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = mstxan("demo")
    out = tmp_path / "mstxan-demo"
    (finding,) = read_summary(out)["findings"]
    assert (finding["kind"], finding["ranks"], finding["hosts"]) == ("slow_device", [13], ["node1"])
    assert len(list((out / "captures").rglob("ascend_pytorch_profiler_*.db"))) == 32
    assert "Simulated" in result.stdout
    assert '"simulated":true' in (out / "report.html").read_text(encoding="utf-8")


def test_a_healthy_demo_has_no_finding(tmp_path):
    """`report/test_evidence.py` has the demo of each fault."""
    mstxan("demo", "-o", tmp_path, "--fault", "none")
    assert read_summary(tmp_path)["findings"] == []


def test_a_rerun_replaces_only_its_own_captures(tmp_path):
    mstxan("demo", "-o", tmp_path, "--ranks", 8)
    note = tmp_path / "captures" / "notes" / "todo.txt"
    note.parent.mkdir()
    note.write_text("mine")
    mstxan("demo", "-o", tmp_path, "--ranks", 3, "--lang", "zh")
    assert read_summary(tmp_path)["ranks"] == [0, 1, 2]
    assert note.read_text() == "mine"


def test_someone_elses_capture_is_neither_removed_nor_mixed_in(tmp_path):
    (database,) = simulate(Job(ranks=1)).write(tmp_path / "elsewhere")
    shutil.copytree(database.parents[1], tmp_path / "captures" / "my_run")
    assert "my_run" in mstxan("demo", "-o", tmp_path, status=2).stderr
    assert [path.name for path in (tmp_path / "captures").iterdir()] == ["my_run"]


def test_mistakes_get_a_remedy(tmp_path):
    assert (
        "even" in mstxan("demo", "-o", tmp_path, "--ranks", 5, "--fault", "stage_imbalance", status=2).stderr
    )
    (tmp_path / "captures").write_text("a file")
    assert "captures" in mstxan("demo", "-o", tmp_path, status=2).stderr
