"""What the verdict, a finding and the list of what was not judged say, word for word."""

from dataclasses import replace

import numpy as np
import pytest

import mstxan
from mstxan.simulate import Fault, Job, simulate
from tests.findings.lockstep import Meet, Work, analyzed, cells, training, write_job
from tests.findings.test_host_or_device import SLOW as SLOW_SPANS
from tests.findings.test_host_or_device import write_spans
from tests.findings.test_untidy_runs import edit_steps, slow

JOB = Job(ranks=8, ranks_per_host=2, steps=6)
NAMED_WAIT = Meet("", inside="grad_sync")


@pytest.mark.parametrize(
    ("ranks", "per_host", "who", "hosts"),
    [
        ([2], None, "rank 2", []),
        ([2], 1, "rank 2 (node2)", ["node2"]),
        ([0, 1], None, "ranks 0-1", []),
        ([0, 1], 3, "ranks 0-1 (node0)", ["node0"]),
        ([0, 3], 3, "ranks 0,3", ["node0", "node1"]),
        ([0, 1], 2, "all of host node0 (ranks 0-1)", ["node0"]),
        ([0, 1, 2, 3], 2, "all of hosts node0, node1 (ranks 0-3)", ["node0", "node1"]),
    ],
)
def test_ranks_are_named_with_their_hosts(judge, ranks, per_host, who, hosts):
    summary = judge(slow(*ranks, shape=(10, 6)), shape=(10, 6), per_host=per_host)
    (finding,) = summary["findings"]
    cost = f"an estimated {finding['cost_percent']}% of step time"
    assert summary["verdict"] == f"Slow work on {who}. That costs {cost}."
    assert (finding["hosts"], finding["devices"]) == (hosts, [])
    assert summary["unjudged"] == []


def test_a_card_is_named_with_its_device(judge_simulated):
    (finding,) = judge_simulated(JOB.with_fault("slow_device", 5))["findings"]
    assert finding["text"].startswith(f"Slow device on rank 5 ({finding['hosts'][0]}, device 1).")


def test_an_absent_rank_is_not_given_the_hosts_of_those_that_wait(judge_simulated):
    summary = judge_simulated(replace(JOB, tp=2).with_fault("late_peer", 5))
    (finding,) = summary["findings"]
    assert (finding["hosts"], finding["devices"]) == ([], [])
    assert "There is no data from" not in summary["verdict"]


@pytest.mark.parametrize(("steps", "text"), [([4], "step 4"), ([4, 7], "steps 4,7")])
def test_a_stall_of_ranks_whose_hosts_are_unknown(judge, steps, text):
    (finding,) = judge([*training(), Work("save", cells(0, 900, steps=steps))])["findings"]
    assert finding["text"].startswith(f"The job stalls on ranks 0-5, in {text}.")


def test_the_evidence_says_how_much_slower_and_in_which_innermost_marker(judge):
    phases = [Work("backward", 200), Work("fwd_block", cells(100, 160, [2]), inside="forward"), Meet()]
    (finding,) = judge(phases, noise=0.001)["findings"]
    assert "(+20%), in 10 of 10 steps" in finding["evidence"]
    assert finding["marker"] == "fwd_block"


def test_a_finding_in_no_marker_names_none(judge):
    (finding,) = judge([Work("forward", 200), Work("", cells(100, 160, [2])), Meet()])["findings"]
    assert (finding["marker"], finding["layer"]) == (None, "framework")


@pytest.mark.parametrize(
    ("kind", "host_only", "layer"),
    [("slow_device", False, "device"), ("slow_host", False, "framework"), ("slow_rank", True, "framework")],
)
def test_the_layer_is_where_the_time_is_lost(judge_simulated, kind, host_only, layer):
    (finding,) = judge_simulated(replace(JOB, host_only=host_only).with_fault(kind, 5))["findings"]
    assert finding["layer"] == layer
    assert ("host time only" in finding["evidence"]) == host_only


def test_without_framework_times_a_host_marker_is_in_the_cann_layer(tmp_path):
    write_spans(tmp_path, 100.2, 100, 0.1, logging=SLOW_SPANS - 90)
    (finding,) = analyzed(tmp_path)["findings"]
    assert (finding["marker"], finding["layer"]) == ("logging", "cann")


def test_a_role_is_named_where_there_are_several(tmp_path):
    write_job(tmp_path / "actor", slow(2))
    write_job(tmp_path / "critic", training(), seed=1)
    assert analyzed(tmp_path, grouping="roles")["verdict"].startswith("Slow work on rank 2 [actor].")


@pytest.mark.parametrize(
    ("kind", "ranks", "is_quoted"),
    [("dataloader_stall", (1,), True), ("stage_imbalance", (2, 3), False)],
)
def test_a_setting_is_quoted_only_for_a_cause_that_lies_with_its_ranks(tmp_path, kind, ranks, is_quoted):
    job = replace(JOB, ranks=4, pp=2, microbatches=8, faults=(Fault(kind, ranks, 0.3),))
    files = simulate(job).write(tmp_path)
    for rank, file in enumerate(files):
        metadata = file.parents[1] / "profiler_metadata.json"
        more = {"other": '"other": 1, ' * (rank == 0), "workers": '"workers": 0, ' * (rank in ranks)}
        metadata.write_text(metadata.read_text().replace("{", "{" + "".join(more.values()), 1))
    evidence = analyzed(tmp_path)["findings"][0]["evidence"]
    assert ("workers is 0, against (not set)" in evidence) == is_quoted
    assert "other is" not in evidence


@pytest.mark.parametrize(
    ("fetch", "order"), [(60, ["Slow work", "input"]), (400, ["input", "Slow work"])], ids=["less", "more"]
)
def test_the_costlier_of_a_finding_and_a_bottleneck_leads(judge, fetch, order):
    verdict = judge(slow(2, fetch=fetch))["verdict"]
    assert sorted(order, key=verdict.index) == order


@pytest.mark.parametrize(
    ("options", "is_told"), [({}, True), ({"wait": "optimizer"}, False)], ids=["measured", "rough"]
)
def test_communication_stands_beside_a_finding_only_if_waiting_was_split_from_it(judge, options, is_told):
    summary = judge(slow(2, meet=Meet(transfer=150)), options)
    assert ("ommunication" in summary["verdict"]) == is_told
    advice = {each["kind"]: each["advice"] for each in summary["bottlenecks"]}
    assert ("finding" in advice["waiting"], "finding" in advice["communication"]) == (True, False)


def test_communication_that_may_be_waiting_is_left_to_the_finding(judge):
    summary = judge(training(forward=cells(100, 900, [1], [4])), absent=[1])
    assert "communication" in [each["kind"] for each in summary["bottlenecks"]]
    assert "ommunication" not in summary["verdict"]


def test_waiting_without_a_finding_leads_the_verdict_and_names_no_one(judge):
    summary = judge(training(), noise=0.2, seed=3)
    (bottleneck,) = summary["bottlenecks"]
    assert bottleneck["text"].startswith(summary["verdict"].removesuffix(" No straggler found."))
    assert "finding" not in bottleneck["advice"]


@pytest.mark.parametrize(
    ("shape", "verdict", "limit"),
    [
        ((1, 2), "There is too little here to judge stragglers.", "One rank has no peers"),
        ((3, 1), "No straggler found, but there are too few steps", "With one step and fewer than 4"),
        ((4, 1), "No straggler found, but there are too few steps", "One step cannot tell"),
        ((4, 2), "No straggler found, but there are too few steps", "Two steps show only"),
    ],
)
def test_too_few_ranks_or_steps(judge, shape, verdict, limit):
    summary = judge(training(), shape=shape)
    (said,) = summary["unjudged"]
    assert summary["verdict"].startswith(verdict)
    assert said.startswith(limit)
    assert (summary["slowdown"] is None) == (shape[0] == 1)


@pytest.mark.parametrize(
    ("phases", "options", "limits"),
    [
        (training(), {"pp": 6}, ["With no second rank of the same stage"]),
        (training(), {"work": "forward"}, []),
        (training(meet=NAMED_WAIT), {}, ["No collective could be matched"]),
        (training(meet=NAMED_WAIT), {"wait": "."}, ["--work or --wait", "The markers cover almost no work"]),
        (training(meet=Meet("", inside="recv")), {}, ["No collective", "The job sends and receives"]),
        (training(meet=Meet("", inside="recv")), {"pp": 2}, ["No collective"]),
    ],
    ids=["no peers", "an option that matches", "no calls", "no work", "no layout", "a layout"],
)
def test_what_could_not_be_judged(judge, phases, options, limits):
    said = judge(phases, options)["unjudged"]
    assert len(said) == len(limits)
    assert all(text.startswith(limit) for text, limit in zip(said, limits, strict=True))


def test_a_rank_that_lacks_steps_is_listed(tmp_path):
    write_job(tmp_path, training())
    edit_steps(tmp_path, 1, range(7))
    assert analyzed(tmp_path)["unjudged"][0].startswith("Some steps are missing from rank 1")


def test_a_rank_without_steps_is_listed(tmp_path):
    write_job(tmp_path, training())
    path = tmp_path / "rank1.pt.trace.json"
    path.write_text(path.read_text().replace("ProfilerStep#", "turn "))
    assert analyzed(tmp_path)["unjudged"][0].startswith("Nothing can be said of rank 1")


def test_one_rank_is_not_called_rough(judge):
    assert judge(training(), {"wait": "optimizer"}, shape=(1, 5))["rough"] is False


def chart_of(folder, phases, options=None, **job):
    write_job(folder, phases, **job)
    chart = mstxan.analyze(folder, jobs=1, **(options or {}))._diagnosis.findings[0].chart
    return chart.style, {series.label.render(): list(series.x) for series in chart.series}


@pytest.mark.parametrize(
    ("pace", "options", "expected"),
    [
        (cells(1, 1.3, [2]), {}, ("bars", {"Peers": [0, 1, 3, 4, 5], "Slow ranks": [2]})),
        (cells(1, 1.3, [2]), {"pp": 2}, ("bars", {"Peers": [0, 1], "Slow ranks": [2]})),
        (cells(1, 1.3, [3, 4, 5]), {"pp": 2}, ("bars", {"Others": ["0"], "Slow": ["1"]})),
        (
            cells(1, 1.4, [2], [6, 7, 8]),
            {},
            ("lines", {"Typical rank": list(range(10)), "Slow ranks": list(range(10))}),
        ),
    ],
    ids=["among peers", "within its stage", "a stage", "in some steps"],
)
def test_a_chart_sets_the_suspects_against_their_like(tmp_path, pace, options, expected):
    assert chart_of(tmp_path, training(forward=100 * pace, backward=200 * pace), options) == expected


def test_a_rank_without_peers_is_charted_against_the_other_stages(tmp_path):
    chart = chart_of(tmp_path, training(fetch=cells(3, 100, [2])), {"pp": 6})
    assert chart == ("bars", {"Peers": [0, 1, 3, 4, 5], "Slow ranks": [2]})


def test_a_chart_has_no_empty_series(tmp_path):
    phases = [
        phase for work in (30, 60, 120) for phase in (Work("layer", cells(work, 1.5 * work, [2])), Meet())
    ]
    assert chart_of(tmp_path, phases, absent=[2]) == ("bars", {"Slow ranks": [0, 1, 3, 4, 5]})


def test_many_ranks_are_charted_as_a_sample_of_points(tmp_path):
    pace = np.where(np.arange(210) == 7, 1.5, 1)[:, None]
    style, series = chart_of(tmp_path, [Work("forward", 100 * pace), Meet()], shape=(210, 3))
    assert (style, len(series["Peers (a sample)"]), series["Slow ranks"]) == ("points", 200, [7])


@pytest.mark.parametrize(("spans_from", "marker"), [("auto", "experts"), ("annotations", "backward")])
def test_an_inner_marker_is_named_only_if_it_is_listed(judge_simulated, spans_from, marker):
    job = replace(JOB, experts=True).with_fault("load_imbalance", 5)
    assert judge_simulated(job, 200, spans_from=spans_from)["findings"][0]["marker"] == marker


def test_a_stall_in_a_host_only_marker_is_not_on_the_device(judge_simulated):
    (finding,) = judge_simulated(JOB.with_fault("stall", 5))["findings"]
    assert (finding["marker"], finding["layer"]) == ("checkpoint", "framework")


def test_several_ranks_are_plural(judge):
    assert judge(training(), {"pp": 6})["unjudged"][0].endswith("on ranks 0-5.")
