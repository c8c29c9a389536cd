"""Timelines through the whole command, against answers that were worked out elsewhere."""

import gzip
import json
import shutil

import pandas as pd
import pytest

from tests.support import mstxan, read_csv, read_summary, require_module

LAYERS = ["FrameworkDuration(Us)", "CannDuration(Us)", "DeviceDuration(Us)"]


def analyze(folder, out):
    mstxan("analyze", folder, "-o", out, "--jobs", 1)
    table = read_csv(out / "mark_stats.csv").set_index(["Name", "Rank", "StepId"]).sort_index()[LAYERS]
    return table, [problem["reason"] for problem in read_summary(out)["problems"]]


def without_flows(path, text):
    path.write_text(json.dumps([event for event in json.loads(text) if event["ph"] not in "sf"]))


def sliced(path, text):
    path.unlink()
    for number in range(3):
        part = json.dumps(json.loads(text)[number::3])
        path.with_name(f"msprof_slice_{number}_20260505101500.json").write_text(part)


def gzipped(path, text):
    path.unlink()
    path.with_suffix(".json.gz").write_bytes(gzip.compress(text.encode()))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda path, text: None, None),
        (gzipped, None),
        (sliced, None),
        (lambda path, text: path.write_text(text[:-1]), "cut short"),
        (lambda path, text: path.write_text(text[:-1] + ",]"), ",]"),
        (lambda path, text: path.write_text(text[:-1] + ',{"ph": "X", "na'), "cut short"),
        (without_flows, "by name and order"),
    ],
    ids=["whole", "gzipped", "sliced", "unclosed", "comma", "cut", "no flows"],
)
@pytest.mark.usefixtures("without_report")
def test_the_marked_job(shared, tmp_path, change, problem):
    folder = shutil.copytree(shared / "cases/marked/trace", tmp_path / "in", copy_function=shutil.copyfile)
    path = min(folder.rglob("trace_view.json"))
    path.parent.chmod(0o755)
    change(path, path.read_text())
    table, problems = analyze(folder, tmp_path / "out")
    expected = read_csv(shared / "cases/marked/expected.csv").set_index(table.index.names).sort_index()
    table.loc["HcclAllreduce", LAYERS[0]] = float("nan")  # The answer leaves this open.
    pd.testing.assert_frame_equal(table, expected, check_exact=True)
    assert [problem in reason for reason in problems] == [True] * bool(problem)


def test_a_real_capture_without_markers(shared, tmp_path):
    table, problems = analyze(shared / "samples/ddp-text", tmp_path)
    assert table.loc["DistributedDataParallel.forward"].to_numpy().tolist() == [
        [19578.500, 16363.240, 16386.768],
        [20370.260, 16941.340, 16968.359],
    ]
    assert table.loc["HcclAllreduce", LAYERS[2]].tolist() == pytest.approx(
        [105991.876, 100375.284], abs=0.004
    )
    assert problems == []


def test_a_real_gpu_trace_agrees_with_a_plain_projection(shared, tmp_path):
    path = shared / "samples/kineto/nccl_parser_config/nccl_data.json.gz"
    events = [
        event for event in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"] if "dur" in event
    ]
    span = min(
        (event for event in events if event["name"] == "## optimizer ##"), key=lambda event: event["ts"]
    )
    calls = [e for e in events if e["cat"] == "cuda_runtime" and 0 <= e["ts"] - span["ts"] <= span["dur"]]
    calls = [call for call in calls if call["tid"] == span["tid"]]
    ids = {call["args"]["correlation"] for call in calls}
    work = [e for e in events if e["cat"] != "cuda_runtime" and e["args"].get("correlation") in ids]
    extents = [
        max(e["ts"] + e["dur"] for e in rows) - min(e["ts"] for e in rows) for rows in ([span], calls, work)
    ]
    table, _ = analyze(path.parent, tmp_path)
    assert table.loc["## optimizer ##", 0, 4].tolist() == pytest.approx(extents, abs=0.003)


@pytest.mark.parametrize(
    ("sample", "ranks", "steps"),
    [
        ("kineto/cpu_only", [34], [551]),
        ("kineto/rank_unavailable", [0], [1009]),
        ("kineto/trace_filter", [0, 1], [551, 552]),
        ("single-card", [0], [3, 4, 5, 6, 7]),
    ],
)
def test_other_real_traces(shared, tmp_path, sample, ranks, steps):
    analyze(shared / "samples" / sample, tmp_path)
    summary = read_summary(tmp_path)
    assert (summary["ranks"], [step for step in summary["steps"] if step >= 0]) == (ranks, steps)


def test_traces_with_nothing_to_time_are_explained(shared, tmp_path):
    result = mstxan("analyze", shared / "samples/verl-layout", "-o", tmp_path, status=2)
    assert "no markers" in " ".join(result.stderr.split())


def test_a_trace_from_the_installed_torch(tmp_path):
    require_module("torch")
    import torch

    name = 'a "quoted" name, {"x": 1}'
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        with torch.profiler.record_function(name):
            loss = torch.ones(4, requires_grad=True).sum()
        loss.backward()
    (tmp_path / "in").mkdir()
    profiler.export_chrome_trace(str(tmp_path / "in/any name.json"))
    table, problems = analyze(tmp_path / "in", tmp_path / "out")
    (forward,) = (event for event in profiler.events() if event.name == name)
    assert table.loc[name, 0, 0].iloc[0] == pytest.approx(forward.cpu_time_total, abs=1)
    assert (set(table.index.get_level_values("Name")), problems) == ({name, "backward"}, [])
