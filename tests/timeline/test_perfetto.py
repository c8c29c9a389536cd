"""timeline.json: spans, kernels, and arrows between matched calls."""

import json
from collections import Counter, defaultdict

import pytest

import mstxan
from mstxan.simulate import Job, Names, simulate


class Trace:
    """Times are whole ns."""

    def __init__(self, folder, *paths, **options):
        self.analysis = mstxan.analyze(*paths, timeline=True, jobs=1, **options)
        self.analysis.write(folder)
        text = (folder / "timeline.json").read_bytes()
        self.events = json.loads(text, parse_float=lambda digits: int(digits.replace(".", "")))["traceEvents"]
        self.slices = [event for event in self.events if event["ph"] == "X"]
        self.kernels = [event for event in self.slices if event["cat"] == "kernel"]
        self.tracks = {e["tid"]: e["args"]["name"] for e in self.events if e["name"] == "thread_name"}
        self.processes = [e["args"]["name"] for e in self.events if e["name"] == "process_name"]

    def arrows(self):
        """The slices at both ends of each, bound as a viewer binds them."""
        on_track = defaultdict(list)
        for event in self.slices:
            on_track[event["tid"]].append(event)
        ends = defaultdict(dict)
        for event in self.events:
            if event["ph"] in "sf":
                around = [s for s in on_track[event["tid"]] if s["ts"] <= event["ts"] < s["ts"] + s["dur"]]
                assert around[-1]["pid"] == event["pid"]
                ends[event["id"]][event["ph"]] = (event["ts"], around[-1])
        assert all(pair["s"][0] <= pair["f"][0] for pair in ends.values())
        return [(pair["s"][1], pair["f"][1]) for pair in ends.values()]


def test_spans_keep_every_nanosecond_and_hosts_line_up(tmp_path):
    names = Names(forward='前向 "\\')
    simulation = simulate(Job(ranks=4, ranks_per_host=2, steps=3, names=names))
    simulation.write(tmp_path / "job")
    trace = Trace(tmp_path / "out", tmp_path / "job", ranks="1-3", steps="12-13")
    shifted = [(name[:6], "shifted" in name) for name in trace.processes]
    assert shifted == [("rank 1", False), ("rank 2", True), ("rank 3", True)]
    assert {event["args"]["step"] for event in trace.slices} == {12, 13}

    expected = simulation.expected().set_index(["Name", "Rank", "StepId"])
    passes = [event for event in trace.slices if event["name"] == names.forward]
    assert len(passes) == 3 * 2 * 3
    for event in passes:
        layer = trace.tracks[event["tid"]].split()[0].capitalize()
        assert event["dur"] == expected.loc[(event["name"], event["pid"], event["args"]["step"]), layer]
    calls = [e for e in trace.slices if "communication" in trace.tracks[e["tid"]] and e["args"]["step"] == 12]
    ends = [event["ts"] + event["dur"] for event in calls]
    assert len(ends) == 3
    assert max(ends) - min(ends) < 1e6


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    job = Job(ranks=4, pp=2, ranks_per_host=2, steps=3, microbatches=2).with_fault("slow_device", rank=3)
    simulate(job).write(folder, fillers=200)
    return folder


def test_kernels_leave_the_worker_only_for_the_chosen_ranks_and_steps(pipeline, tmp_path, monkeypatch):
    from mstxan.collect import parts

    sent = []

    def kernel_rows(*arguments, real=parts.kernel_rows):
        rows = real(*arguments)
        sent.append(set(rows["step"].tolist()))
        return rows

    monkeypatch.setattr(parts, "kernel_rows", kernel_rows)
    mstxan.analyze(pipeline, spans=True, jobs=1)
    assert sent == []
    trace = Trace(tmp_path, pipeline, ranks="1,3", steps=12)
    assert sent == [{12}, {12}]

    totals = Counter()
    for kernel in trace.kernels:
        assert trace.tracks[kernel["tid"]].startswith("Kernels · stream")
        totals[kernel["name"]] += kernel["dur"] / 1000
    assert totals == pytest.approx(trace.analysis.operators.groupby("Operator")["Total(Us)"].sum().to_dict())
    assert not Trace(tmp_path, pipeline, steps=12, kernels=False).kernels


def test_arrows_run_from_sends_to_receives_and_from_the_last_member(pipeline, tmp_path):
    arrows = Trace(tmp_path, pipeline, steps=12).arrows()
    messages = Counter((tail["pid"] - 1, head["pid"] - 1) for tail, head in arrows if "Send" in tail["name"])
    assert messages == {(0, 2): 2, (2, 0): 2, (1, 3): 2, (3, 1): 2}
    assert all("Recv" in head["name"] for tail, head in arrows if "Send" in tail["name"])
    reductions = {(tail["pid"] - 1, head["pid"] - 1) for tail, head in arrows if "[dp]" in tail["name"]}
    assert reductions == {(3, 2), (1, 0)}
    assert not Trace(tmp_path, pipeline, steps=12, exclude="Hccl").arrows()


def test_kernels_that_renumbering_cost_are_owned_up_to(tmp_path):
    for start in (0, 60 * 10**9):
        simulate(Job(ranks=2, steps=2, start=start, first_pid=start % 7 + 100)).write(
            tmp_path / "job", fillers=50
        )
    trace = Trace(tmp_path / "out", tmp_path / "job", steps=13)
    assert "timeline.json lacks kernels of rank 0-1" in json.dumps(trace.analysis.summary)


@pytest.mark.parametrize(
    ("case", "step", "has_kernels"),
    [
        ("samples/gpu/dlrm-8-ranks", 10, True),
        ("samples/ddp-db", 50, True),
        ("cases/cpu-jobs/pipeline-bubble", 5, False),
    ],
)
def test_real_captures_give_arrows_that_a_viewer_can_bind(shared, tmp_path, case, step, has_kernels):
    trace = Trace(tmp_path, shared / case, steps=step)
    assert bool(trace.kernels) == has_kernels
    arrows = trace.arrows()
    assert arrows
    assert all(
        tail["pid"] != head["pid"] and tail["cat"] == head["cat"] == "communication" for tail, head in arrows
    )
