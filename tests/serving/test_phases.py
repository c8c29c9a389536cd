"""A serving engine's iterations as steps, with prefill and decode kept apart."""

import json

import numpy as np
import pytest

import mstxan
from mstxan.text import duration_text
from tests.captures import Capture
from tests.serving.engine import serve, sglang, vllm
from tests.support import read_summary


def analysis(*paths, **options):
    return mstxan.analyze(*paths, jobs=1, **options)


def phases(summary):
    return {row["role"]: (row["phase"], row["steps"]) for row in summary["phases"]}


def findings(result):
    return sorted((finding["role"], finding["kind"], finding["ranks"]) for finding in result.findings)


BOTH = {"prefill": ("prefill", 8), "decode": ("decode", 32)}
SLOW_RANK = [("decode", "slow_device", [2]), ("prefill", "slow_device", [2])]


@pytest.mark.parametrize("name", [vllm, sglang, lambda phase, size: f"Engine.run_{phase}(tokens={size})"])
def test_each_phase_has_its_own_times_and_varying_batches_are_no_finding(prof, name):
    times = serve(prof, name=name)
    result = analysis(prof)
    summary = result.summary
    assert summary["steps"] == list(range(40))
    assert phases(summary) == BOTH
    for row in summary["phases"]:
        over_ranks = np.repeat(times[row["phase"]], 4)
        assert [row["median_us"], row["p99_us"]] == pytest.approx(
            np.percentile(over_ranks, [50, 99]), abs=0.01
        )
    assert result.breakdown.query("Role == 'prefill'")["StepId"].unique().tolist() == list(range(0, 40, 5))
    assert (summary["findings"], summary["problems"], summary["warm_up_steps"]) == ([], [], [])
    assert any("is taken for one" in note for note in summary["notes"])


@pytest.mark.parametrize(("ranks", "late"), [(4, None), (3, 1)])
def test_a_slow_rank_is_found_behind_a_custom_all_reduce(prof, ranks, late):
    serve(prof, ranks=ranks, slow=2, late=late)
    result = analysis(prof)
    assert findings(result) == SLOW_RANK
    assert [finding["cost_percent"] for finding in result.findings] == pytest.approx([28, 28], abs=2)
    assert "Some steps are missing" not in result.summary["verdict"]


def test_every_output_gives_both_phases_and_reopens(prof, analyze):
    serve(prof, slow=2)
    output = analyze(prof, "--timeline")
    ticket = next(output.folder.glob("*.md")).read_text(encoding="utf-8")
    for row in output.summary["phases"]:
        for text in (output.stdout, ticket):
            (line,) = (
                line
                for line in text.splitlines()
                if f"{row['p99_us'] / 1000:.1f} ms" in line and line.strip("| ").startswith(row["role"] + " ")
            )
            assert str(row["steps"]) in line
    assert {bottleneck["role"] for bottleneck in output.summary["bottlenecks"]} == set(BOTH)

    reopened = analysis(output.folder)
    assert reopened.summary["phases"] == read_summary(output.folder)["phases"]
    assert [(role, ranks) for role, _, ranks in findings(reopened)] == [("decode", [2]), ("prefill", [2])]


def test_an_unknown_engines_outer_span_is_the_step(prof):
    serve(prof, slow=2, name=lambda phase, size: "ModelRunner.forward")
    result = analysis(prof)
    assert phases(result.summary) == {"": ("iteration", 40)}
    assert set(result.mark_stats["Name"]) == {"ModelRunner.forward"}
    assert findings(result) == [("", "slow_device", [2])]


def test_layers_of_one_pass_are_no_steps(prof):
    serve(prof, ranks=1, name=lambda phase, size: f"layer_{size}")
    assert analysis(prof).summary["captures_as_steps"]


def test_recorded_steps_and_a_step_marker_are_never_replaced(prof):
    def pairs(step, start, end):
        return [
            (f"ProfilerStep#{100 + step}", start - 5, end + 5),
            (f"round {500 + step}", start - 2, end + 2),
        ]

    serve(prof / "recorded", ranks=1, more=pairs)
    summary = analysis(prof / "recorded").summary
    assert summary["steps"] == list(range(100, 140))
    assert phases(summary) == BOTH

    serve(prof / "marked", ranks=1, more=lambda *step: pairs(*step)[1:])
    assert analysis(prof / "marked", step_marker="round").summary["steps"] == list(range(500, 540))
    with pytest.raises(mstxan.MstxanError, match="--step-marker"):
        analysis(prof / "marked", step_marker="absent")


def test_a_token_count_is_no_step_number(prof):
    serve(prof, ranks=1, steps=3, name=lambda phase, size: f"step[DECODE bs={size}]")
    summary = analysis(prof, step_marker=r"step\[").summary
    assert summary["steps"] == [0, 1, 2]
    assert phases(summary) == {"": ("decode", 3)}


def test_a_capture_that_trains_keeps_its_one_step(prof):
    serve(prof, ranks=1)
    (file,) = prof.iterdir()
    trace = json.loads(file.read_text())
    last = max(trace["traceEvents"], key=lambda event: event["ts"])
    backward = {
        "cat": "cpu_op",
        "name": "autograd::engine::evaluate_function: MmBackward0",
        "pid": 900,
        "tid": 77,
    }
    trace["traceEvents"].append(last | backward)
    file.write_text(json.dumps(trace))
    summary = analysis(prof).summary
    assert (summary["steps"], summary["phases"]) == ([0], [])


def test_a_rollout_beside_roles_without_steps_leaves_them_theirs(prof):
    serve(prof / "rollout", ranks=2)
    serve(prof / "update", ranks=2, steps=1, name=lambda phase, size: "update_actor")
    result = analysis(prof)
    assert result.summary["roles"] == ["rollout/decode", "rollout/prefill", "update"]
    assert set(result.mark_stats.query("Name == 'update/update_actor'")["StepId"]) == {0}
    assert not result.problems


@pytest.mark.parametrize(("outer", "steps"), [(None, [0, 1, 2, 3]), ("generate_sequences", [0])])
def test_markers_that_name_phases_are_steps_unless_another_encloses_them(prof, outer, steps):
    capture = Capture()
    for at, name in zip(range(1000, 41_000, 10_000), ["prefill", "decode", "decode", "decode"], strict=True):
        capture.event(name, at, at + 9000)
    if outer:
        capture.event(outer, 500, 50_000)
    capture.write(prof)
    assert analysis(prof).summary["steps"] == steps


@pytest.mark.parametrize(
    ("sample", "phase"),
    [("sglang-decode", "decode"), ("vllm-graphs", "mixed"), ("own-all-reduce", "prefill")],
)
def test_real_traces_of_one_iteration_name_its_phase(shared, sample, phase):
    summary = analysis(shared / "samples/gpu" / sample).summary
    assert summary["steps"] == [0]
    assert phases(summary) == {"": (phase, 1)}


def test_the_report_has_a_tile_for_each_phase(prof, tmp_path, open_page):
    serve(prof, ranks=1, steps=10)
    result = analysis(prof)
    text = open_page(result.write(tmp_path / "out")).inner_text("main")
    for row in result.summary["phases"]:
        assert f"Step time: {row['phase']}" in text
        assert f"99th percentile {duration_text(1000 * row['p99_us'])}" in text
