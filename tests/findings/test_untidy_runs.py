"""Ranks that lack steps, differ in their markers, or were left out."""

import json
import re

import numpy as np
import pytest

from tests.findings.lockstep import Meet, Work, analyzed, cells, found, training, write_job


def slow(*ranks, shape=(6, 10), **others):
    pace = cells(1, 1.3, list(ranks), shape=shape)
    return training(forward=100 * pace, backward=200 * pace, **others)


def edit_steps(folder, rank, keep=range(10), shift=0):
    """Keep only some of a rank's steps, and renumber them."""
    path = folder / f"rank{rank}.pt.trace.json"
    trace = json.loads(path.read_text())
    steps = [event for event in trace["traceEvents"] if event["name"].startswith("ProfilerStep")]
    first, last = steps[keep[0]], steps[keep[-1]]
    for number, step in enumerate(steps):
        step["name"] = f"ProfilerStep#{number + shift}"
    end = last["ts"] + last["dur"] - 1
    trace["traceEvents"] = [event for event in trace["traceEvents"] if first["ts"] <= event["ts"] < end]
    path.write_text(json.dumps(trace))


@pytest.mark.parametrize("meet", [Meet(), Meet("", inside="grad_sync")], ids=["calls", "totals"])
def test_ranks_with_a_task_of_their_own_are_no_pipeline(judge, meet):
    phases = [*slow(2, meet=meet), Work("log", cells(0, 3, [0, 5]))]
    assert found(judge(phases)) == [("slow_rank", [2])]


def test_a_slow_rank_that_lacks_a_few_steps_is_priced_on_the_others(tmp_path):
    write_job(tmp_path, slow(1))
    edit_steps(tmp_path, 1, range(7))
    (finding,) = analyzed(tmp_path)["findings"]
    assert (finding["ranks"], finding["steps_judged"]) == ([1], 7)
    assert finding["cost_percent"] == pytest.approx(21.7, abs=1)


@pytest.mark.parametrize("keep", [range(3), range(7, 10)])
def test_a_slow_rank_that_lacks_most_steps_is_no_change_of_the_job(tmp_path, keep):
    write_job(tmp_path, slow(1))
    edit_steps(tmp_path, 1, keep)
    summary = analyzed(tmp_path)
    assert found(summary) == [("slow_rank", [1])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(21.7, abs=4)
    assert "Some steps are missing from rank 1" in summary["verdict"]
    assert not any("disagree" in text for text in summary["unjudged"])


def test_step_numbers_that_disagree_are_lined_up_by_order(tmp_path):
    write_job(tmp_path, slow(1))
    edit_steps(tmp_path, 1, shift=500)
    summary = analyzed(tmp_path)
    assert found(summary) == [("slow_rank", [1])]
    assert any("matched by their order" in text for text in summary["unjudged"])


def test_ranks_that_were_left_out_are_in_the_verdict(judge):
    assert "no data from ranks 0-1" in judge(slow(1), {"ranks": "2-5"})["verdict"]


def test_most_ranks_being_slow_is_remarked_on(judge):
    summary = judge(slow(0, 1, 2, 3, 4))
    assert found(summary) == []
    assert "less on rank 5" in summary["unjudged"][0]
    assert "most ranks may be slow" in summary["verdict"]


def test_a_rank_that_is_late_in_one_of_two_steps_is_named_without_a_cause(judge):
    summary = judge(training(forward=cells(100, 900, [1], [1], shape=(6, 2))), shape=(6, 2))
    assert found(summary) == []
    assert "Rank 1 comes last for" in summary["verdict"]
    assert "No straggler" not in summary["verdict"]


def test_nothing_is_judged_if_everything_is_waiting(judge):
    assert "too little here" in judge(slow(1, meet=Meet("", inside="sync")), {"wait": "."})["verdict"]


def test_a_stall_of_the_network(judge):
    summary = judge(training(meet=Meet(transfer=cells(2, 900, steps=[4]))))
    (finding,) = summary["findings"]
    assert (finding["kind"], finding["steps"], finding["marker"]) == ("stall", [4], "gloo:all_reduce")
    assert finding["cost_percent"] == pytest.approx(100 * 89.8 / summary["step"], abs=0.3)


def test_an_absent_rank_that_stalls_once(judge):
    summary = judge(training(forward=cells(100, 900, [1], [4])), absent=[1])
    assert found(summary) == [("late_peer", [1])]
    assert summary["verdict"].startswith("The job stalls in step 4, probably on rank 1")


def test_a_long_stall_needs_only_three_steps(judge):
    phases = training(forward=cells(100, 2000, [0], [1], shape=(1, 3)))
    assert found(judge(phases, shape=(1, 3))) == [("stall", [0])]


def test_a_role_without_steps_is_not_passed_over_in_silence(tmp_path):
    write_job(tmp_path / "actor", training())
    write_job(tmp_path / "rollout", slow(2), seed=1)
    for path in (tmp_path / "rollout").iterdir():
        path.write_text(path.read_text().replace("ProfilerStep#", "turn "))
    assert "rollout has no steps and was not judged" in analyzed(tmp_path, grouping="roles")["verdict"]


@pytest.mark.parametrize(
    ("markers", "steps", "stages"),
    [
        ("a b", 3, None),
        ("a a b b b c c", 3, None),
        ("a a b b a a b b", 3, None),
        ("a a b b b b", 3, None),
        ("a b c", 3, 3),
        ("a a b b", 3, 2),
        ("a a aa aa", 3, 2),
        ("a a aa aa", 1, None),
    ],
)
def test_only_equal_runs_of_ranks_with_like_markers_are_stages(judge, markers, steps, stages):
    """A word of `markers` is a rank's, with a letter for each span."""
    own = markers.split()
    phases = [
        Work(name, np.array([[50 * (word.count(name) > earlier)] for word in own]))
        for name in "abc"
        for earlier in range(2)
    ]
    summary = judge([*phases, Meet("", inside="grad_sync")], shape=(len(own), steps))
    inferred = re.findall(r"put into (\d+) groups", " ".join(summary["unjudged"]))
    assert inferred == ([str(stages)] if stages else [])


def test_a_marker_of_its_own_on_each_of_many_ranks_makes_no_stages(judge):
    phases = [Work(f"shard{rank}", 50 * own[:, None]) for rank, own in enumerate(np.eye(70))]
    assert not any("put into" in text for text in judge(phases, shape=(70, 2))["unjudged"])


def test_a_call_that_some_ranks_repeat_now_and_then_makes_no_stage(judge):
    phases = [
        Work("forward", 100),
        Work("forward", cells(0, 5, [0, 1, 2], [3])),
        Meet("", inside="grad_sync"),
    ]
    assert not any("put into" in text for text in judge(phases)["unjudged"])


@pytest.mark.parametrize(
    ("time", "meet", "is_inferred"),
    [(50, Meet(), False), (50, Meet("send"), True), (0.1, Meet("", inside="grad_sync"), False)],
    ids=["only collectives", "messages", "a marker that takes no time"],
)
def test_which_markers_on_half_of_the_ranks_make_a_stage(judge, time, meet, is_inferred):
    summary = judge([Work("forward", 100), Work("loss", cells(0, time, [3, 4, 5])), meet])
    assert any("put into 2 groups" in text for text in summary["unjudged"]) == is_inferred
