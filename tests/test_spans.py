"""What the numbers mean: layers, pairs, nesting, steps and names."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mstxan
from tests.captures import MAIN, OTHER, QUEUE, Capture
from tests.support import mstxan as run

COLLECTIVE = json.dumps({"streamId": "9", "count": "4096", "groupName": "g7", "opName": "HcclAllreduce"})


@pytest.mark.parametrize("plain_enqueue", [False, True])
def test_a_range_has_all_three_layers(prof, analyze, plain_enqueue):
    capture = Capture(plain_enqueue=plain_enqueue).call("aclnnAdd", 2000, 2100)
    capture.range("forward", (1000, 5000), (1250, 5750), (2000, 9001)).write(prof)
    assert analyze(prof).times() == {"forward": (4000, 4500, 7001)}


def test_with_the_task_queue_off_the_op_row_gives_framework_time(prof, analyze):
    Capture(queue=False).range("forward", (1000, 5000), (1002, 5003), (2000, 9000)).write(prof)
    assert analyze(prof).times() == {"forward": (4000, 4001, 7000)}


def test_a_range_may_end_on_another_queue_thread(prof, analyze):
    Capture().range("forward", (1000, 5000), (1250, 5750), (2000, 9000), end_queue=OTHER).write(prof)
    assert analyze(prof).times() == {"forward": (4000, 4500, 7000)}


def test_host_only_spans_have_no_device_time_even_beside_a_dequeue(prof, analyze):
    capture = Capture().range("forward", (1000, 5000), (1250, 5750), (2000, 9000))
    capture.event("push", 5100, 5750, kind=1).write(prof)
    output = analyze(prof)
    assert output.times()["push"] == (650, 650, None)
    assert output.problems == []
    assert "push" not in (output.folder / "all_device_stats.csv").read_text()


@pytest.mark.parametrize("placeholder", [4_000_000_000, 4_294_967_295])
def test_legacy_events_are_never_joined_on_their_shared_id(prof, analyze, placeholder):
    capture = Capture().event("a", 0, 10, connection=placeholder, domain=65535, device=[(0, 99)])
    capture.event("b", 0, 10, thread=OTHER, connection=placeholder, domain="")
    capture.rows["STRING_IDS"].append((65535, "not a domain"))
    capture.write(prof)
    output = analyze(prof)
    assert output.times() == {"a": (10, 10, None), "b": (10, 10, None)}
    assert set(output.marks["Domain"]) == {"default"}


@pytest.mark.parametrize("kind", [0, 3])
def test_marks_pair_per_caller_and_the_rest_are_counted(prof, analyze, kind):
    capture = Capture().mark("x_stop", 10, 20, 30, kind=kind).mark("tick", 50, 60, 70, kind=kind)
    capture.mark("x_start", 100, 200, 300, kind=kind).mark("x_start", 150, 250, 350, kind=kind, thread=OTHER)
    capture.mark("x_stop", 1100, 1300, 1600, kind=kind).write(prof)
    output = analyze(prof)
    assert output.times() == {"x": (1000, 1100, 1300)}
    assert {m["name"]: m["count"] for m in output.summary["lone_marks"]} == {
        "tick": 1,
        "x_start": 1,
        "x_stop": 1,
    }


def test_replays_add_up_on_the_device_only(prof, analyze):
    capture = Capture().range("graph", (100, 200), (150, 260), (1000, 1100), (2000, 2300))
    capture.mark("p_start", 300, 350, 1200, 2400).mark("p_stop", 400, 460, 1250, 2470).write(prof)
    output = analyze(prof)
    assert output.times() == {"graph": (100, 110, 400), "p": (100, 110, 120)}
    assert set(output.marks["Calls"]) == {1}


def test_a_lost_record_blanks_the_whole_total(prof, analyze):
    capture = Capture().range("a", (100, 200), (150, 250), (300, 400)).range("a", (500, 600), (550, 650))
    capture.event("b", 700, 800, thread=QUEUE, device=[(900, 950)]).event("c", 900, None).write(prof)
    output = analyze(prof)
    assert output.times() == {"a": (200, 200, None), "b": (None, 100, 50), "c": (None, None, None)}
    assert [p["reason"].split()[0] for p in output.problems] == ["Device", "Framework", "1"]


@pytest.mark.parametrize(
    ("cann", "caller", "parent"),
    [((1300, 1400), MAIN, "early"), ((3600, 3700), MAIN, "middle"), ((3600, 3700), OTHER, "")],
)
def test_a_range_that_lost_its_queue_rows_is_placed_between_its_neighbours(prof, cann, caller, parent):
    # The queue's delay grows from 1,000 to 3,000 ns between the two known ranges. A lost range that CANN
    # saw halfway was called 2,000 ns earlier, by the thread that called the range before it.
    capture = Capture().range("early", (100, 1000), (1100, 2000), (1100, 2000), thread=caller)
    capture.range("late", (2200, 2300), (5200, 5300), (5200, 5300)).event("middle", 1590, 1660)
    capture.event("lost", *cann, thread=QUEUE, device=[cann]).write(prof)
    parents = mstxan.analyze(prof, jobs=1).mark_stats.set_index("Name")["Parent"]
    assert parents.fillna("")["lost"] == parent


def test_nesting_follows_the_caller(prof, analyze):
    capture = Capture().range("outer", (100, 900), (500, 1500), (600, 2000)).event("host", 200, 300)
    capture.range("inner", (400, 800), (700, 1400), (800, 1900)).event("deep", 450, 460, domain="Module")
    capture.event("elsewhere", 210, 220, thread=OTHER).event("crossing", 850, 950).write(prof)
    parents = analyze(prof).marks.fillna({"Parent": ""}).set_index("Name")["Parent"].to_dict()
    assert parents == {
        "outer": "",
        "host": "outer",
        "inner": "outer",
        "deep": "outer::inner",
        "elsewhere": "",
        "crossing": "",
    }
    paths = set(analyze(prof, "--names", "path").marks["Name"])
    assert paths == {"outer", "outer::host", "outer::inner", "deep", "elsewhere", "crossing"}


def test_a_name_nested_in_itself_counts_once_and_may_have_several_parents(prof, analyze):
    capture = Capture().event("f", 0, 1000).event("g", 10, 900).event("f", 20, 800).event("h", 30, 40)
    capture.event("k", 2000, 2100).event("h", 2010, 2030).write(prof)
    output = analyze(prof)
    rows = output.marks.set_index("Name")
    assert (output.times()["f"][0], rows.loc["f", "Calls"]) == (1000, 1)
    assert (output.times()["h"][0], rows.loc["h", "Calls"], rows.loc["h", "Parent"]) == (30, 2, "k | f::g")


def test_nesting_past_the_limit_is_refused(prof, tmp_path):
    capture = Capture()
    for depth in range(2001):
        capture.event("f", depth, 10_000 - depth)
    capture.write(prof)
    assert "more than 2000 deep" in run("analyze", prof, "-o", tmp_path / "out", status=2).stderr


@pytest.mark.parametrize(
    ("message", "name"),
    [
        (COLLECTIVE, "HcclAllreduce[tp]"),
        (COLLECTIVE.replace('"', '\\"'), "HcclAllreduce[tp]"),
        (COLLECTIVE.replace("g7", "g8"), "HcclAllreduce"),
        ("comm:HcclSend,g7,fp16,8", "HcclSend[tp]"),
        ("{'name': 'forward_step', 'current_microbatch': 3}", "forward_step"),
        ('{"name": "前向"}', "前向"),
        ("{^name^:^modelExec^}", "modelExec"),
        ("{not a dict}", "{not a dict}"),
        ("{'other': 1}", "{'other': 1}"),
        (b"\xe5\x89\x8d\xe5", "前\\xe5"),
    ],
)
@pytest.mark.usefixtures("without_report")
def test_messages_become_names(prof, analyze, message, name):
    groups = {"g7": {"group_name": "tp", "group_rank": 0, "global_ranks": [0]}, "g8": {"group_name": ""}}
    Capture().meta(parallel_group_info=groups).event(message, 0, 10).write(prof)
    assert list(analyze(prof).times()) == [name]


def test_messages_cut_over_several_rows_are_rejoined(prof, analyze):
    whole = "很长的名字".encode()
    capture = (
        Capture()
        .event(whole[4:], 0, 10, connection=4_000_000_050)
        .event(whole[:4], 0, 10, connection=4_000_000_050)
    )
    capture.event("^name^:^sam", 20, 30, connection=4_000_000_008).event(
        "span=7|ple^", 21, 21, kind=0, connection=4_000_000_009
    )
    capture.write(prof)
    assert analyze(prof).times() == {"很长的名字": (10, 10, None), "sample": (10, 10, None)}


def test_a_collective_takes_its_ops_framework_time(prof, analyze):
    capture = (
        Capture()
        .range("backward", (0, 900), (50, 950), (100, 2000))
        .call("HcclAllreduce", 100, 200, length=30)
    )
    capture.event(COLLECTIVE, 200, 205, thread=QUEUE, domain="communication", device=[(300, 1300)]).write(
        prof
    )
    output = analyze(prof)
    assert output.times()["HcclAllreduce"] == (30, 5, 1000)
    assert output.marks.set_index("Name").loc["HcclAllreduce", "Parent"] == "backward"


def test_a_step_holds_its_first_instant_but_not_its_end(prof):
    capture = Capture().step(1, 1000, 2000).step(2, 2000, 3000).step(3, 4000, 5000)
    expected = {999: -1, 1000: 1, 1999: 1, 2000: 2, 2999: 2, 3000: -1, 4999: 3, 5000: -1}
    for start in expected:
        capture.event(str(start), start, start + 1)
    capture.write(prof)
    rows = mstxan.analyze(prof, jobs=1).mark_stats
    assert dict(zip(rows["Name"].astype(int), rows["StepId"], strict=True)) == expected


def test_framework_start_decides_the_step(prof, analyze):
    capture = Capture().step(0, 100, 1000).step(1, 1000, 2000).event("early", 0, 50).event("edge", 1000, 1010)
    capture.range("late", (900, 950), (1100, 2500), (3000, 4000)).write(prof)
    assert analyze(prof).marks.set_index("Name")["StepId"].to_dict() == {"early": -1, "edge": 1, "late": 0}


@pytest.mark.parametrize(
    ("label", "options", "numbers"),
    [
        ("ProfilerStep#{}", (), [7, 8]),
        ("step {}", (), [7, 8]),
        ("v2_iter_{}", ("--step-marker", "iter"), [7, 8]),
        ("iter_{}_of_9", ("--step-marker", r"iter_(\d+)"), [7, 8]),
        ("iteration", ("--step-marker", "^iteration$"), [0, 1]),
    ],
)
@pytest.mark.usefixtures("without_report")
def test_ranges_that_define_steps_are_no_markers(prof, analyze, label, options, numbers):
    capture = Capture()
    for at, number in ((0, 7), (1000, 8)):
        capture.event(label.format(number), at, at + 1000).event("work", at + 10, at + 20)
    capture.write(prof)
    output = analyze(prof, *options, "--names", "path")
    assert list(output.times("Name", "StepId")) == [("work", number) for number in numbers]
    assert output.steps["Duration(Us)"].tolist() == [1.0, 1.0]


def test_marks_can_open_steps(prof, analyze):
    capture = Capture()
    for at in (0, 1000, 2000):
        capture.event("tick", at, at, kind=0).event("work", at + 10, at + 900)
    capture.write(prof)
    assert analyze(prof, "--step-marker", "tick").steps["Duration(Us)"].tolist() == [1.0, 1.0, 0.9]


def annotated():
    capture = Capture().step(3, 0, 10_000).op("ProfilerStep#3", 0, 10_000).event("dataloader", 10, 90)
    capture.op("train.py(3): main", 0, 10_000, kind=50003).op("forward", 100, 1000).op(
        "wait_event", 1010, 1020
    )
    capture.op("aten::mm", 200, 400).launch("aclnnMm", (210, 390), (450, 470), (500, 1500))
    for at in (2000, 2200, 4000):
        capture.op("autograd::engine::evaluate_function: MmBackward0", at, at + 100, OTHER)
        capture.launch("MatMul", (at + 10, at + 20), (at + 30, at + 40), (at + 50, at + 150), OTHER)
    return capture.op("aten::add", 3000, 3100).collective(
        "hcom_allReduce__210_0_1", (5000, 5010), (6000, 7000)
    )


def test_annotations_backward_and_collectives_stand_in(prof, analyze):
    annotated().write(prof)
    output = analyze(prof)
    assert output.times() == {
        "dataloader": (80, 80, None),
        "forward": (900, 20, 1000),
        "backward": (400, 220, 400),
        "HcclAllreduce": (None, 10, 1000),
    }
    assert output.marks.set_index("Name").loc["backward", "Calls"] == 2


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("auto", {"dataloader", "mine", "HcclAllreduce"}),
        ("markers", {"dataloader", "mine", "HcclAllreduce"}),
        ("annotations", {"forward", "backward", "HcclAllreduce"}),
        ("both", {"dataloader", "mine", "forward", "backward", "HcclAllreduce"}),
    ],
)
@pytest.mark.usefixtures("without_report")
def test_spans_from_overrides_and_a_collective_counts_once(prof, analyze, source, names):
    capture = annotated().event("mine", 8000, 9000)
    capture.event(COLLECTIVE, 4990, 5020, thread=QUEUE, domain="communication", device=[(5990, 7010)]).write(
        prof
    )
    calls = analyze(prof, "--spans-from", source).marks.set_index("Name")["Calls"]
    assert (set(calls.index), calls["HcclAllreduce"]) == (names, 1)


@pytest.mark.parametrize(("lost", "device"), [(0, None), (1, 250), (2, None)])
def test_an_annotation_that_lost_its_first_or_last_task_has_no_device_time(prof, analyze, lost, device):
    capture = Capture().op("forward", 0, 1000)
    for at in (100, 200, 300):
        capture.launch("aclnnMm", (at, at + 5), (at + 10, at + 20), (at + 30, at + 80))
    del capture.rows["TASK"][lost]
    capture.write(prof)
    output = analyze(prof)
    assert output.times() == {"forward": (1000, 210, device)}
    assert len(output.problems) == (device is None)


def test_a_streamed_step_range_gives_the_step_its_layers(prof, analyze):
    Capture().step(5, 0, 9000).range("ProfilerStep#5", (10, 8000), (50, 8100), (90, 9900)).write(prof)
    assert analyze(prof).times() == {"step": (7990, 8050, 9810)}


def test_several_step_ranges_inside_one_real_step_are_markers(prof, analyze):
    Capture().step(5, 0, 9000).event("step 1", 10, 20).event("step 2", 30, 50).write(prof)
    assert list(analyze(prof).times("Name", "StepId")) == [("step 1", 5), ("step 2", 5)]


def test_with_nothing_else_the_step_is_the_span(prof, analyze):
    Capture().step(3, 0, 1000).op("aten::mm", 5, 30).launch("aclnnMm", (10, 20), (30, 40), (50, 150)).write(
        prof
    )
    assert analyze(prof).times() == {"step": (1000, 10, 100)}


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from(["start", "stop"]), st.sampled_from([MAIN, OTHER])),
        max_size=30,
    )
)
def test_pairing_matches_a_stack(tmp_path_factory, marks):
    capture, stacks, expected = Capture().event("range", 0, 1, thread=QUEUE), {}, [("range", 1)]
    for number, (name, end, thread) in enumerate(marks):
        at = 10 + number**2
        capture.event(f"{name}_{end}", at, at, kind=0, thread=thread)
        stack = stacks.setdefault((name, thread), [])
        if end == "start":
            stack.append(at)
        elif stack:
            expected.append((name, at - stack.pop()))
    spans = mstxan.analyze(capture.write(tmp_path_factory.mktemp("prof")), spans=True, jobs=1).spans
    assert sorted(zip(spans["Name"], spans["CannEnd(Ns)"] - spans["CannStart(Ns)"], strict=True)) == sorted(
        expected
    )


@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.integers(1, 40), st.sampled_from([MAIN, OTHER])),
        min_size=1,
        max_size=25,
        unique=True,
    )
)
def test_parents_and_coverage_match_brute_force(tmp_path_factory, ranges):
    capture = Capture().step(1, 0, 50)
    for number, (start, length, thread) in enumerate(ranges):
        capture.event(f"s{number}", start, start + length, thread=thread)
    analysis = mstxan.analyze(capture.write(tmp_path_factory.mktemp("prof")), jobs=1)
    parents = analysis.mark_stats.set_index("Name")["Parent"]
    for number, (start, length, thread) in enumerate(ranges):
        around = [
            (first, -size, f"s{other}")
            for other, (first, size, on) in enumerate(ranges)
            if other != number and on == thread and first <= start and start + length <= first + size
        ]
        assert parents[f"s{number}"].split("::")[-1] == (max(around)[2] if around else "")
    busy = {moment for start, length, _ in ranges for moment in range(start, min(50, start + length))}
    assert analysis.summary["uncovered_percent"] == pytest.approx(100 - 2 * len(busy))
