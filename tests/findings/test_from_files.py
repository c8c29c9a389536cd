"""The verdict as users get it: from captures, through the command line."""

import json

import pytest

from mstxan.simulate import Job, Names, simulate
from tests.support import mstxan, read_summary


@pytest.mark.parametrize(
    "case", ["cases/marked/db", "cases/marked/csv", "samples/ddp-db-2024"]
)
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


def test_the_timeline_keeps_every_nanosecond_and_lines_up_hosts(tmp_path):
    names = Names(forward='前向 "\\')
    simulation = simulate(Job(ranks=4, ranks_per_host=2, steps=3, names=names))
    simulation.write(tmp_path / "job")
    mstxan(
        "analyze",
        tmp_path / "job",
        "-o",
        tmp_path / "out",
        "--timeline",
        "--ranks",
        "1-3",
        "--steps",
        "12-13",
    )
    trace = json.loads(
        (tmp_path / "out/timeline.json").read_bytes(), parse_float=lambda t: int(t.replace(".", ""))
    )
    events = trace["traceEvents"]
    processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert [("shifted" in name, name[:6]) for name in processes.values()] == [
        (False, "rank 1"),
        (True, "rank 2"),
        (True, "rank 3"),
    ]

    slices = [e for e in events if e["ph"] == "X"]
    assert {e["args"]["step"] for e in slices} == {12, 13}
    expected = simulation.expected().set_index(["Name", "Rank", "StepId"])
    passes = [e for e in slices if e["name"] == names.forward]
    assert len(passes) == 3 * 2 * 3
    for e in passes:
        layer = tracks[e["tid"]].split()[0].capitalize()
        assert e["dur"] == expected.loc[(e["name"], e["pid"], e["args"]["step"]), layer]
    ends = [
        e["ts"] + e["dur"] for e in slices if "communication" in tracks[e["tid"]] and e["args"]["step"] == 12
    ]
    assert len(ends) == 3
    assert max(ends) - min(ends) < 1e6
