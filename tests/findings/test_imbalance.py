"""Work that is shared unevenly: by data, by routing, and between stages."""

import numpy as np
import pytest

import mstxan
from mstxan.simulate import Fault, Job, simulate
from tests.findings.lockstep import (
    RANKS,
    STEPS,
    Meet,
    Since,
    Work,
    analyzed,
    cells,
    found,
    kinds,
    training,
    write_job,
)

DATA = np.random.default_rng(0).uniform(0.6, 1.4, (RANKS, STEPS))
DATA /= DATA.mean(axis=0)
PIPELINE = Job(ranks=8, steps=6, pp=4, microbatches=4)


def layers(hot, name="experts", meet="all_to_all", count=6):
    """Layers in each of which `hot(layer)` multiplies the routed work."""
    phases = [Work("dataloader", 3)]
    for layer in range(count):
        phases += [Work("attention", 30), Work(name, 20 * hot(layer)), Meet(meet)]
    return [*phases, Work("optimizer", 20)]


def hot_on(rank, size=2.0):
    share = cells(1, size, [rank])
    return share / share.mean(axis=0)


def test_uneven_data_is_priced_with_its_total_kept(judge):
    summary, healthy = judge(training(forward=100 * DATA, backward=200 * DATA)), judge(training())
    assert kinds(summary) == ["data_imbalance"]
    truth = 100 * (1 - healthy["step"] / summary["step"])
    assert summary["findings"][0]["cost_percent"] == pytest.approx(truth, abs=1)
    assert summary["slowdown"] == pytest.approx(summary["step"] / healthy["step"], abs=0.02)


def test_noise_that_one_pass_shares_with_its_layers_is_no_uneven_data(judge_simulated):
    assert found(judge_simulated(Job(ranks=6, noise=0.08, microbatches=2, experts=True))) == []


@pytest.mark.parametrize(("noise", "expected"), [(0.02, []), (0.001, ["data_imbalance"])])
def test_a_slight_unevenness_counts_only_if_the_passes_move_in_lockstep(judge, noise, expected):
    slight = 1 + (DATA - 1) / 8
    assert kinds(judge(training(forward=100 * slight, backward=200 * slight), noise=noise)) == expected


def test_occasional_long_batches(judge):
    long = 1 + np.eye(RANKS, STEPS, 1)
    assert kinds(judge(training(forward=100 * long, backward=200 * long, optimizer=20 * long))) == [
        "data_imbalance"
    ]
    summary = judge(training(forward=100 * long, backward=200 * long))
    evened = judge(training(forward=100 * long.mean(axis=0), backward=200 * long.mean(axis=0)))
    (finding,) = summary["findings"]
    assert finding["kind"] == "data_imbalance"
    assert finding["cost_percent"] == pytest.approx(100 * (1 - evened["step"] / summary["step"]), abs=1.5)


@pytest.mark.parametrize(("data", "expected"), [(DATA, ["data_imbalance"]), (1 + (DATA - 1) / 4, [])])
def test_one_pass_alone_must_scatter_beyond_any_noise(judge, data, expected):
    assert kinds(judge([Work("train_step", 300 * data), Meet()])) == expected


def test_uneven_micro_batches_cost_more_than_their_totals_show(judge_simulated):
    fault = Fault("data_imbalance", size=0.5, per_microbatch=True)
    summary = judge_simulated(Job(ranks=8, steps=6, pp=4, microbatches=12, faults=(fault,)))
    assert kinds(summary) == ["data_imbalance"]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=2.5)


@pytest.mark.parametrize(
    ("tokens", "steps", "kind"),
    [
        ([1000] * 5 + [1300], STEPS, "data_imbalance"),
        ([1000] * 6, STEPS, "slow_rank"),
        ([1000] * 5 + [1010], STEPS, "slow_rank"),
        ([970] * 3 + [1030] * 3, STEPS, "slow_rank"),
        ([1000, 1100], 3, "slow_rank"),
    ],
    ids=["more data", "the same", "too little more", "no more than others", "too few values"],
)
def test_token_counts_tell_more_data_from_a_slow_card(tmp_path, tokens, steps, kind):
    shape, last = (len(tokens), steps), len(tokens) - 1
    pace = cells(1, 1.3, [last], shape=shape)
    write_job(tmp_path, training(forward=100 * pace, backward=200 * pace), shape)
    assert found(with_tokens(tmp_path, tokens, steps)) == [(kind, [last])]


def with_tokens(folder, tokens, steps=STEPS):
    counts = np.broadcast_to(np.reshape(tokens, (len(tokens), -1)), (len(tokens), steps))
    rows = [f"{rank},{step},{count}" for (rank, step), count in np.ndenumerate(counts)]
    log = folder / "log" / "training.csv"
    log.parent.mkdir()
    header = "Rank,StepId,RealTokens,Duration(Us),Loss,LearningRate,PaddedTokens,Profiled"
    log.write_text("\n".join([header, *(row + ",,,,," for row in rows)]))
    return analyzed(folder, trainer_log=log)


def test_even_tokens_keep_the_total_work(tmp_path):
    pace = cells(1, 1.6, [4, 5])
    step = write_job(tmp_path, [Work("forward", 100 * pace), Work("backward", 200 * pace), Meet()])
    (finding,) = with_tokens(tmp_path, [1000] * 4 + [1600] * 2)["findings"]
    assert finding["cost_percent"] == pytest.approx(100 * 300 * (1.6 - 1.2) / step, abs=1)


def test_an_expert_that_is_hot_on_another_rank_in_each_layer(judge):
    summary, healthy = judge(layers(hot_on)), judge(layers(lambda layer: 1))
    (finding,) = summary["findings"]
    assert (finding["kind"], finding["marker"]) == ("load_imbalance", "experts")
    assert finding["cost_percent"] == pytest.approx(100 * (1 - healthy["step"] / summary["step"]), abs=1)


@pytest.mark.parametrize(
    ("name", "meet", "size"), [("", "all_to_all", 1.2), ("专家", "all_reduce", 1.2), ("mlp", "all_reduce", 2)]
)
def test_a_fixed_hot_rank_is_no_slow_card(judge, name, meet, size):
    assert found(judge(layers(lambda layer: hot_on(4, size), name, meet))) == [("load_imbalance", [4])]


def test_a_slow_card_is_no_hot_expert_although_its_markers_slow_unalike(judge):
    phases = layers(lambda layer: cells(1, 1.5, [2]))
    phases = [
        Work(each.name, cells(30, 34, [2])) if each == Work("attention", 30) else each for each in phases
    ]
    assert found(judge(phases)) == [("slow_rank", [2])]


def test_a_slow_backward_pass_is_no_hot_expert(judge):
    assert found(judge(training(backward=cells(200, 290, [2])))) == [("slow_rank", [2])]


def test_one_step_of_few_calls_shows_no_routing(judge):
    phases = [
        Work("attention", 100),
        Work("experts", cells(50, 56, [1], shape=(RANKS, 1))),
        Meet("all_to_all"),
    ]
    assert found(judge(phases, shape=(RANKS, 1))) == []


@pytest.mark.parametrize("batched", [False, True])
def test_a_heavy_stage_is_priced_by_moving_its_layers(judge_simulated, batched):
    job = Job(ranks=8, steps=6, pp=4, microbatches=8, batched_sends=batched)
    summary = judge_simulated(job.with_fault("stage_imbalance", 7, 0.5))
    assert found(summary) == [("stage_imbalance", [6, 7])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=1)


def test_an_even_pipeline_has_a_bubble_and_no_finding(judge_simulated):
    summary = judge_simulated(Job(ranks=4, steps=6, pp=4, microbatches=4, spread=0.04, seed=2))
    ((kind, percent),) = [(each["kind"], each["percent"]) for each in summary["bottlenecks"]]
    assert (found(summary), kind) == ([], "bubble")
    assert percent == pytest.approx(100 * 3 / 7, abs=3)


def test_a_stall_is_no_part_of_the_bubble(judge_simulated):
    healthy, stalled = judge_simulated(PIPELINE), judge_simulated(PIPELINE.with_fault("stall", 3))
    bubbles = [
        next(b["percent"] for b in each["bottlenecks"] if b["kind"] == "bubble")
        for each in (healthy, stalled)
    ]
    assert bubbles[1] == pytest.approx(bubbles[0] * (1 - stalled["truth"][0] / 100), abs=2)
    assert found(stalled) == [("stall", [3])]


def test_without_a_sign_of_routing_a_layer_must_be_plainly_uneven(judge):
    assert "load_imbalance" not in kinds(judge(layers(lambda layer: hot_on(layer, 1.2), "mlp", "all_reduce")))


def test_most_of_the_work_is_no_layer(judge):
    assert found(judge([Work("head", 100), Work("body", cells(200, 300, [2])), Meet()])) == [
        ("slow_rank", [2])
    ]


def test_one_spike_a_step_is_a_pause_even_in_a_layer(judge):
    spikes = 90 * np.eye(RANKS)[:, np.arange(STEPS) % RANKS]
    assert kinds(judge([Work("head", 100 + spikes), Work("body", 200), Meet()])) == ["gc_pause"]


def test_stages_may_differ_as_healthy_cards_do(judge_simulated):
    job = Job(ranks=2, steps=5, pp=2, microbatches=16, noise=0.001).with_fault("stage_imbalance", 1, 0.038)
    summary = judge_simulated(job)
    assert (found(summary), summary["truth"][0] > 1) == ([], True)


def test_experts_in_both_passes_share_their_noise_but_no_data(judge_simulated):
    job = Job(ranks=12, steps=12, microbatches=2, noise=0.08, experts=True, layers=2)
    assert kinds(judge_simulated(job)) == []


@pytest.mark.parametrize(("ranks", "expected"), [(4, [("load_imbalance", [1])]), (3, [])])
def test_one_step_of_many_calls_shows_routing_among_four_peers(judge, ranks, expected):
    hot = cells(1, 2, [1], shape=(ranks, 1))
    assert found(judge(layers(lambda layer: hot, count=8), shape=(ranks, 1))) == expected


HOT = cells(1, 1.6, [4])
ROUTED = {
    "a pass before an all-to-all": [Work("forward", 100 * HOT), Meet("all_to_all"), Work("backward", 200)],
    "experts named as a pass": [Work("forward", 100), Work("moe_forward", 60 * HOT), Work("backward", 200)],
    "experts with most of the work": [Work("attention", 100), Work("experts", 200 * HOT)],
    "a layer that runs once": [Work("attention", 200), Work("mlp", 100 * HOT)],
}
NOT_ROUTED = {
    "unmarked work": [Work("forward", 100), Work("", 60 * HOT), Work("backward", 200)],
    "a pass beside a layer": [Work("embedding", 100), Work("forward", 100 * HOT), Work("backward", 200)],
}


@pytest.mark.parametrize("job", [*ROUTED, *NOT_ROUTED])
def test_which_uneven_work_is_routed(judge, job):
    summary = judge([*(ROUTED | NOT_ROUTED)[job], Meet()])
    assert found(summary) == [("load_imbalance" if job in ROUTED else "slow_rank", [4])]
    assert "rank 4" in summary["verdict"].lower()


def test_the_next_steps_all_to_all_does_not_make_the_optimizer_an_expert(judge):
    phases = [Work("embedding", 60), Meet("all_to_all"), *training(optimizer=40 * HOT)[1:]]
    assert found(judge(phases)) == [("slow_rank", [4])]


@pytest.mark.parametrize(("name", "meet"), [("mlp", "all_reduce"), ("", "all_to_all")])
def test_work_that_is_plainly_hot_on_changing_ranks_needs_no_telling_name(judge, name, meet):
    assert kinds(judge(layers(hot_on, name, meet))) == ["load_imbalance"]


def test_a_spike_in_one_of_many_layers_is_a_pause(judge):
    spikes = 1 + 4 * np.eye(RANKS)[:, np.arange(STEPS) % RANKS]
    assert kinds(judge(layers(lambda layer: 1 if layer else spikes, "mlp", "all_reduce"))) == ["gc_pause"]


def test_a_benchmark_of_all_to_alls_has_no_work_to_compare(judge):
    assert found(judge([Work("dataloader", 30), Meet("all_to_all", 50)])) == []


def test_two_steps_show_no_uneven_data(judge):
    assert found(judge([Work("train_step", 300 * DATA[:, :2]), Meet()], shape=(RANKS, 2))) == []


def test_passes_that_vary_together_widely_need_not_be_in_lockstep(judge):
    summary = judge(training(forward=100 * DATA**0.5, backward=200 * DATA**0.5), noise=0.07)
    assert kinds(summary) == ["data_imbalance"]


def test_the_halves_of_a_single_marker_count_as_two_passes(judge):
    slight = 150 * (1 + (DATA - 1) / 4)
    assert kinds(judge([Work("pass", slight), Work("pass", slight), Meet()])) == ["data_imbalance"]


def test_short_markers_that_follow_the_data_are_evened_too(judge):
    def job(data):
        heads = [Work(name, 35 * data) for name in ("loss", "head", "embedding")]
        return [*training(forward=70 * data, backward=140 * data)[:3], *heads, Meet()]

    summary, healthy = judge(job(DATA)), judge(job(1))
    truth = 100 * (1 - healthy["step"] / summary["step"])
    assert [each["cost_percent"] for each in summary["findings"]] == [pytest.approx(truth, abs=1)]


def test_one_spike_a_step_is_a_pause_even_before_an_all_to_all(judge_simulated):
    job = Job(ranks=8, steps=8, microbatches=2, layers=0, experts=True, gc_records=False)
    assert kinds(judge_simulated(job.with_fault("gc_pause", size=0.6))) == ["gc_pause"]


def routed(attention, experts, name="experts"):
    return [
        Work("forward", 60 * attention),
        Work("backward", 120 * attention),
        *2 * [Meet("all_to_all"), Work(name, 50 * experts)],
        Meet("all_to_all"),
    ]


def test_a_hot_expert_shows_through_uneven_data(judge):
    summary = judge(routed(DATA, DATA * hot_on(4, 1.3)))
    assert kinds(summary) == ["data_imbalance", "load_imbalance"]
    assert summary["findings"][1]["ranks"] == [4]
    truth = 100 * (1 - judge(routed(1, 1))["step"] / judge(routed(1, hot_on(4, 1.3)))["step"])
    assert summary["findings"][1]["cost_percent"] == pytest.approx(truth, abs=1.5)


def test_a_rank_with_less_other_work_has_no_hot_expert(judge):
    assert kinds(judge(routed(DATA * cells(1, 0.75, [4]), DATA))) == ["data_imbalance"]


def test_under_uneven_data_a_slow_pass_is_no_hot_expert(judge):
    assert "load_imbalance" not in kinds(judge(routed(DATA, DATA * hot_on(4, 1.3), "update")))


def test_micro_batches_that_are_uneven_within_equal_totals(judge):
    def job(data):
        return [
            phase
            for share in (data, 2 - data)
            for phase in (Work("forward", 50 * share), Work("backward", 100 * share), Meet())
        ]

    summary, healthy = judge(job(DATA)), judge(job(1))
    truth = 100 * (1 - healthy["step"] / summary["step"])
    assert [each["cost_percent"] for each in summary["findings"]] == [pytest.approx(truth, abs=1.5)]


@pytest.mark.parametrize(
    ("steps", "size", "is_found"), [(1, 0.5, True), (1, 0.15, False), (2, 0.5, True), (2, 0.15, False)]
)
def test_in_a_step_or_two_a_stage_must_be_plainly_heavy(judge_simulated, steps, size, is_found):
    job = Job(ranks=4, steps=steps, pp=2, microbatches=8, noise=0.03).with_fault("stage_imbalance", 3, size)
    assert found(judge_simulated(job)) == [("stage_imbalance", [2, 3])] * is_found


def test_a_spike_in_two_of_many_layers_is_a_pause(judge):
    spikes = 1 + 4 * np.eye(RANKS)[:, np.arange(STEPS) % RANKS]
    assert kinds(judge(layers(lambda layer: spikes if layer < 2 else 1, "mlp", "all_reduce"))) == ["gc_pause"]


def test_all_to_alls_part_the_experts_from_the_rest_of_their_marker(judge):
    phases = []
    for layer in range(RANKS):
        phases += [Work("", 30), Meet("all_to_all"), Work("", 20 * hot_on(layer)), Meet("all_to_all")]
    assert kinds(judge([*phases, Since("forward")])) == ["load_imbalance"]


@pytest.mark.parametrize(("varies", "expected"), [("by micro-batch", ["data_imbalance"]), ("by step", [])])
def test_a_slight_unevenness_that_ends_with_each_micro_batch_is_no_busy_host(judge, varies, expected):
    shares = np.random.default_rng(0).uniform(0.945, 1.055, (2, RANKS, STEPS))
    phases = [
        phase
        for share in (shares if varies == "by micro-batch" else 2 * [shares[0]])
        for phase in (Work("forward", 50 * share), Work("backward", 100 * share), Meet())
    ]
    assert kinds(judge(phases, noise=0.02)) == expected


def test_a_hot_expert_does_not_claim_the_pauses_beside_it(judge):
    pauses = 60 * np.eye(RANKS)[:, np.arange(STEPS) % RANKS]
    summary = judge([Work("embedding", 20 + pauses), *layers(lambda layer: hot_on(4, 1.5))])
    assert sorted(kinds(summary)) == ["gc_pause", "load_imbalance"]


def test_a_task_that_one_step_has_is_no_layer(judge):
    phases = [
        *training(backward=cells(200, 280, [4])),
        Work("写盘", cells(0, 0.01, steps=[3]) + cells(0, 1500, [1], [3])),
    ]
    assert found(judge(phases)) == [("stall", [1]), ("slow_rank", [4])]


def test_long_batches_among_uneven_ones_are_one_finding(judge):
    data = DATA**0.2 * (1 + np.eye(RANKS, STEPS, 1))
    assert kinds(judge(training(forward=100 * data, backward=200 * data, optimizer=20 * data))) == [
        "data_imbalance"
    ]


@pytest.mark.parametrize(
    ("scatter", "name", "expected"),
    [(0.25, "optimizer", []), (0.25, "loss", ["data_imbalance"]), (1, "optimizer", ["data_imbalance"])],
)
def test_a_pace_that_the_optimizer_shares_is_no_data_unless_it_is_beyond_noise(
    judge, scatter, name, expected
):
    pace = DATA**scatter
    phases = [*training(forward=100 * pace, backward=200 * pace)[:-1], Work(name, 20 * pace)]
    assert kinds(judge(phases)) == expected


def test_a_pipeline_that_happens_to_get_the_longest_batches_has_no_slow_cards(judge_simulated):
    job = Job(ranks=8, steps=6, pp=2, microbatches=4, seed=3583597052)
    assert kinds(judge_simulated(job.with_fault("data_imbalance", size=0.45))) == ["data_imbalance"]


def test_experts_that_run_once_a_step_and_are_hot_on_changing_ranks(judge):
    hot = 1 + np.eye(RANKS)[:, np.arange(STEPS) % RANKS]
    (finding,) = judge([Work("attention", 200), Work("experts", 100 * hot), Meet()])["findings"]
    assert finding["text"].startswith("Uneven load falls on a different rank")


@pytest.mark.parametrize(("ranks", "kernels"), [(2, 0), (4, 100)])
def test_what_a_heavy_stages_finding_can_say(judge_simulated, ranks, kernels):
    job = Job(ranks=ranks, steps=4, pp=2, microbatches=4).with_fault("stage_imbalance", 0)
    (finding,) = judge_simulated(job, kernels)["findings"]
    assert ("a slow card looks the same" in finding["advice"]) == (ranks == 2)
    assert ("It computes for" in finding["evidence"]) == bool(kernels)


@pytest.mark.parametrize(("hot", "style"), [(lambda layer: hot_on(4), "bars"), (hot_on, "lines")])
def test_a_fixed_hot_rank_is_charted_among_its_peers_and_a_moving_one_by_step(tmp_path, hot, style):
    write_job(tmp_path, layers(hot))
    (finding,) = mstxan.analyze(tmp_path, jobs=1)._diagnosis.findings
    assert (finding.chart.style, len(finding.chart.series)) == (style, 2)


def test_one_very_long_batch_among_uneven_ones_is_no_stall(judge):
    data = (1 + (DATA - 1) / 4) * cells(1, 1.8, [2], [5])
    assert kinds(judge(training(forward=100 * data, backward=200 * data))) == ["data_imbalance"]


def test_an_expert_that_is_often_hot_on_slow_ranks_is_no_stall(judge):
    pace = cells(1, 1.15, [0, 1])
    hot = 1 + np.eye(RANKS)[:, [0, 1, 0, 1, 0, 1, 2, 3, 4, 5]]
    summary = judge([Work("attention", 200 * pace), Work("experts", 100 * hot * pace), Meet()])
    assert sorted(kinds(summary)) == ["load_imbalance", "slow_rank"]


def test_short_work_between_calls_does_not_shift_the_experts_places(judge):
    phases = []
    for layer in range(6):
        phases += [Work("forward", 30), Meet(), Work("forward", 3), Meet("all_to_all")]
        phases += [Work("forward", 30 * hot_on(layer, 1.6)), Meet("all_to_all")]
    summary = judge(phases, noise=0.03)
    (finding,) = summary["findings"]
    assert finding["kind"] == "load_imbalance"
    assert finding["cost_percent"] == pytest.approx(100 * 6 * 30 * (1.6 / 1.1 - 1) / summary["step"], abs=2)


@pytest.mark.parametrize(
    ("hot", "size", "steps", "seed"),
    [((), 0.6, 6, 1), ((), 0.6, 6, 7), ((3,), 0.24, 10, 0), ((3,), 0.24, 10, 4)],
)
def test_hot_experts_under_uneven_data_leave_no_slow_card(judge_simulated, hot, size, steps, seed):
    """Experts that were evened out in part, or in whole, would be slow, or would pass for a steady marker."""
    faults = (Fault("load_imbalance", hot, size), Fault("data_imbalance", (), 0.2 if hot else 0.25))
    job = Job(
        steps=steps, microbatches=4, experts=True, seed=seed, noise=0.03 if hot else 0.01, faults=faults
    )
    assert sorted(kinds(judge_simulated(job))) == ["data_imbalance", "load_imbalance"]


def test_cards_that_differ_steadily_in_both_passes_have_no_uneven_data(judge):
    pace = np.linspace(1, 1.04, RANKS)[:, None]
    assert found(judge(training(forward=100 * pace, backward=200 * pace), noise=0.001)) == []


def test_three_steps_of_two_ranks_can_agree_by_chance(judge):
    data = np.array([[1.2, 0.9, 1.0], [0.8, 1.1, 1.0]])
    assert found(judge(training(forward=100 * data, backward=200 * data), shape=(2, 3), noise=0)) == []


def test_one_rank_a_stage_shows_uneven_micro_batches(judge_simulated):
    fault = Fault("data_imbalance", (), 0.5, per_microbatch=True)
    assert kinds(judge_simulated(Job(ranks=4, pp=4, microbatches=8, faults=(fault,)))) == ["data_imbalance"]


@pytest.mark.parametrize(("forward", "backward"), [(1, 2), (2, 1)])
def test_passes_in_unequal_numbers_of_spans_are_compared_micro_batch_by_micro_batch(judge, forward, backward):
    """Every step has the same total."""
    phases = []
    for data in (DATA, 2 - DATA):
        phases += [Work("forward", 50 * data / forward)] * forward
        phases += [Work("backward", 100 * data / backward)] * backward + [Meet()]
    assert kinds(judge(phases)) == ["data_imbalance"]


def test_uneven_data_is_not_charged_for_the_scatter_of_other_work(judge):
    logging = Work("logging", np.random.default_rng(1).uniform(1, 80, (RANKS, STEPS)))
    summary, healthy = (
        judge([*training(forward=100 * data, backward=200 * data), logging, Meet()]) for data in (DATA, 1)
    )
    truth = 100 * (1 - healthy["step"] / summary["step"])
    assert [each["cost_percent"] for each in summary["findings"]] == [pytest.approx(truth, abs=1)]


def test_two_ranks_are_enough_to_show_a_hot_expert(judge):
    hot = cells(0.7, 1.3, [1], shape=(2, STEPS))
    assert found(judge(layers(lambda layer: hot), shape=(2, STEPS))) == [("load_imbalance", [1])]


def test_a_fixed_hot_rank_is_named_alone_although_another_was_hot_once(judge):
    once = cells(1, 1.5, [1], [3])
    summary = judge(layers(lambda layer: hot_on(4) * (1 if layer else once)))
    assert found(summary) == [("load_imbalance", [4])]


def test_layers_that_are_hot_to_different_degrees_are_all_evened(judge):
    summary, healthy = (
        judge(layers(lambda layer: hot_on(layer, 1.5 if layer else 3))),
        judge(layers(lambda _: 1)),
    )
    truth = 100 * (1 - healthy["step"] / summary["step"])
    assert [each["cost_percent"] for each in summary["findings"]] == [pytest.approx(truth, abs=1)]


def test_experts_in_no_marker_are_told_from_the_other_unmarked_work(judge):
    phases = [Work("", 60), Work("attention", 30), Work("", 20 * HOT), Meet("all_to_all")] * 4
    summary, healthy = judge(phases), judge([Work("", 60), Work("attention", 30), Work("", 20), Meet()] * 4)
    truth = 100 * (1 - healthy["step"] / summary["step"])
    assert found(summary) == [("load_imbalance", [4])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(truth, abs=2)


@pytest.mark.parametrize(("ranks", "kind"), [([1, 4], "data_imbalance"), ([1], "stall")])
def test_one_long_step_of_a_whole_pipeline_is_a_long_batch(judge, ranks, kind):
    pace = cells(1, 1.6, ranks, [5])
    assert kinds(judge(training(forward=100 * pace, backward=200 * pace), {"pp": 2})) == [kind]


def test_a_slow_card_is_not_taken_for_its_tokens_where_they_change(tmp_path):
    tokens = np.random.default_rng(0).uniform(0.8, 1.2, (RANKS, STEPS))
    pace = tokens * cells(1, 2, [2])
    write_job(tmp_path, training(forward=100 * pace, backward=200 * pace))
    findings = with_tokens(tmp_path, (1000 * tokens).astype(int))["findings"]
    assert [finding["kind"] for finding in findings] == ["slow_rank", "data_imbalance"]
    assert "token counts" in findings[1]["evidence"]


def test_hot_experts_are_not_charged_for_the_uneven_data_in_the_rest_of_their_marker(judge):
    def cost(data):
        layer = [Work("block", 60 * data), Meet("all_to_all"), Work("block", 20 * HOT**2), Meet("all_to_all")]
        findings = judge([*layer * 2, Work("backward", 200 * data), Meet()])["findings"]
        return next(each["cost_percent"] for each in findings if each["kind"] == "load_imbalance")

    assert cost(DATA) == pytest.approx(cost(1), abs=2)


def test_several_heavy_stages_are_named_together(judge):
    pace = cells(1, 1.4, [2, 3, 4, 5])
    summary = judge(training(forward=100 * pace, backward=200 * pace), {"pp": 3})
    assert summary["verdict"].startswith("Pipeline stages 1-2 (ranks 2-5) have too much work")


@pytest.mark.parametrize(
    ("job", "pp"), [(PIPELINE, 1), (Job(ranks=4, steps=5), 2)], ids=["stages", "messages"]
)
def test_there_is_no_bubble_without(tmp_path, job, pp):
    simulate(job).write(tmp_path)
    assert mstxan.analyze(tmp_path, jobs=1, pp=pp)._diagnosis.bubble_percent is None


def test_slivers_between_a_pipelines_calls_do_not_move_a_fixed_hot_expert(judge_simulated):
    job = Job(ranks=8, steps=6, pp=2, microbatches=4, experts=True, noise=0.005)
    assert found(judge_simulated(job.with_fault("load_imbalance", 5, 0.2))) == [("load_imbalance", [5])]
