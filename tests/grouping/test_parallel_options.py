"""Stages and groups from `--tp`, `--pp`, `--dp`, `--cp`, `--ep` and `--rank-order`, and from the captures."""

import pytest

import mstxan as api
from tests.captures import simple

CONTEXT_PARALLEL = {
    "tensor_model_parallel_size": 2,
    "context_parallel_size": 2,
    "data_parallel_size": 2,
    "pipeline_model_parallel_size": 1,
    "world_size": 8,
}


def analyzed(prof, metadata=lambda rank: {}, **options):
    for rank in range(8):
        simple(rank, device=rank).meta(**metadata(rank)).write(prof)
    return api.analyze(prof, jobs=1, **options)


def stages(analysis):
    return analysis._run.members["stage"].tolist()


def groups_of_rank_0(analysis):
    groups = analysis._run.groups
    own = groups[groups["member"] == 0].merge(groups, on=["label", "peers"])
    return own.groupby("label")["member_y"].agg(list).to_dict()


def test_options_that_leave_out_context_parallelism_invent_no_stages(prof):
    analysis = analyzed(prof, lambda rank: {"distributed_args": CONTEXT_PARALLEL}, tp=2, dp=2)
    assert (stages(analysis), analysis.summary["problems"]) == ([0] * 8, [])
    assert groups_of_rank_0(analysis) == {"tp": [0, 1], "cp": [0, 2], "dp": [0, 4], "dp_cp": [0, 2, 4, 6]}
    assert any("The captures supply the rest: cp=2" in note for note in analysis.summary["notes"])


def test_options_that_contradict_the_captures_win_with_a_problem(prof):
    analysis = analyzed(prof, lambda rank: {"distributed_args": CONTEXT_PARALLEL}, tp=2, dp=2, pp=2)
    assert stages(analysis) == [0] * 4 + [1] * 4
    (problem,) = analysis.summary["problems"]
    assert "contradicts the captures, which record pp=1, cp=2" in problem["reason"]


def test_stages_that_are_assumed_are_announced(prof):
    analysis = analyzed(prof, tp=2, dp=2)
    assert stages(analysis) == [0] * 4 + [1] * 4
    assert any("give --cp" in note for note in analysis.summary["notes"])


@pytest.mark.parametrize(
    ("options", "expected_stages", "groups"),
    [
        (
            {"tp": 2, "cp": 2, "dp": 2},
            [0] * 8,
            {"tp": [0, 1], "cp": [0, 2], "dp": [0, 4], "dp_cp": [0, 2, 4, 6]},
        ),
        ({"tp": 2, "ep": 2, "dp": 4}, [0] * 8, {"tp": [0, 1], "ep": [0, 2], "dp": [0, 2, 4, 6]}),
        ({"tp": 4, "ep": 8, "dp": 2}, [0] * 8, {"tp": [0, 1, 2, 3], "ep": list(range(8)), "dp": [0, 4]}),
        (
            {"tp": 2, "pp": 2, "rank_order": "tp-pp-dp"},
            [0, 0, 1, 1] * 2,
            {"tp": [0, 1], "pp": [0, 2], "dp": [0, 4]},
        ),
        ({"tp": 2}, [-1] * 8, {"tp": [0, 1]}),
        ({"pp": 2}, [0] * 4 + [1] * 4, {"pp": [0, 4]}),
    ],
)
def test_sizes_and_order_give_stages_and_groups(prof, options, expected_stages, groups):
    analysis = analyzed(prof, **options)
    assert (stages(analysis), groups_of_rank_0(analysis)) == (expected_stages, groups)


@pytest.mark.parametrize(("order", "problems"), [(None, 0), ("tp,pp,dp", 0), ("tp-dp-pp", 1)])
def test_the_captures_know_their_order_unless_it_is_given(prof, order, problems):
    def pipeline_within_replica(rank):
        group = {"group_name": "pp", "group_rank": rank // 2 % 2, "global_ranks": [rank & ~2, rank | 2]}
        return {"parallel_group_info": {"group_name_1": group}}

    analysis = analyzed(prof, pipeline_within_replica, tp=2, pp=2, dp=2, rank_order=order)
    assert len(analysis.summary["problems"]) == problems
    assert stages(analysis) == ([0] * 4 + [1] * 4 if problems else [0, 0, 1, 1] * 2)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"cp": 3}, "does not fit"),
        ({"ep": 3}, "does not fit"),
        ({"pp": 2, "rank_order": "tp-pp-dp"}, "does not settle"),
        ({"rank_order": "tp-tp"}, "not an order"),
    ],
)
def test_options_that_cannot_hold_are_refused(prof, options, said):
    with pytest.raises(api.MstxanError, match=said):
        analyzed(prof, **options)
