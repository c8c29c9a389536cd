"""The verdict as users get it: from captures, through the command line."""

import pytest

from mstxan.simulate import Job, Names, simulate
from tests.support import mstxan, read_summary


@pytest.mark.parametrize("case", ["cases/marked/db", "cases/marked/csv", "samples/ddp-db-2024"])
def test_short_healthy_captures_say_what_could_not_be_judged(shared, case, tmp_path):
    result = mstxan("analyze", shared / case, "-o", tmp_path)
    assert read_summary(tmp_path)["findings"] == []
    assert "No straggler found" in result.stdout
    assert "Capture 5 steps or more" in (tmp_path / "ticket.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("lang", "heading"), [("en", "## Finding 1: Slow device"), ("zh", "## 结论 1：设备慢")]
)
def test_the_ticket(lang, heading, tmp_path):
    job = Job(ranks=4, steps=5, names=Names(backward="<b>|[x](y)`")).with_fault("slow_device", 2)
    simulate(job).write(tmp_path / "job")
    mstxan("analyze", tmp_path / "job", "-o", tmp_path / "out", "--lang", lang, "--ranks", "0-3")
    ticket = (tmp_path / "out/ticket.md").read_text(encoding="utf-8")
    cost = read_summary(tmp_path / "out")["findings"][0]["cost_percent"]
    for part in (
        heading,
        f"{cost:.1f}%",
        "node0",
        "NPU",
        r"| &lt;b&gt;\|\[x\](y)\`",
        "--ranks 0-3",
    ):
        assert part in ticket
    assert "<b>" not in ticket
