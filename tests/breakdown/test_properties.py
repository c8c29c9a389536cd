"""Random captures, checked against the definition applied one microsecond at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mstxan
from mstxan.analysis.marker_times import marker_times
from mstxan.analysis.time_shares import idle_times, mean_step, work_and_wait
from mstxan.breakdown import partition
from mstxan.model.breakdown import PARTS as PART_NAMES
from mstxan.model.breakdown import State
from tests.breakdown.traces import LOADER, PARTS, Trace
from tests.captures import Capture

STEP, STEPS = 100, 3
moments = st.integers(0, STEP * STEPS - 2)
lengths = st.integers(1, 70)
device_work = st.lists(st.tuples(moments, st.integers(1, 90), lengths), max_size=10)
markers = st.lists(
    st.tuples(st.sampled_from(["forward", "backward", "sync", LOADER]), moments, lengths), max_size=8
)
name_filters = st.sampled_from([{}, {"exclude": "ward|nccl|Hccl"}, {"steps": "1-2"}, {"names": "path"}])


def assert_views_add_up(analysis):
    run, table = analysis._run, analysis.breakdown
    assert table[PARTS].sum(axis=1).tolist() == pytest.approx(table["Step(Us)"].tolist(), abs=0.01)
    percents = [percent for percent in analysis.summary["breakdown_percent"].values() if percent is not None]
    assert sum(percents) == pytest.approx(100, abs=0.05)

    step = mean_step(run).iloc[0]
    assert step["duration"] == pytest.approx(analysis.summary["mean_step_us"] * 1000, abs=1)
    tree = marker_times(run)
    assert tree["self"].sum() == pytest.approx(step["duration"])
    assert tree.loc[tree["parent"] < 0, "total"].sum() == pytest.approx(step["duration"])
    for part in PART_NAMES:
        assert tree[f"self_{part}"].sum() == pytest.approx(np.nan_to_num(step[part]))
    halves = work_and_wait(run, ["sync"])
    assert (halves["work"] + halves["wait"]).tolist() == pytest.approx(halves["duration"].tolist())
    assert (halves[["work", "wait"]] >= -1e-6).all(axis=None)
    assert idle_times(run)["time"].sum() == pytest.approx(np.nan_to_num(step["idle"]), abs=5)


def assert_segments_fill_steps(run):
    for step in run.breakdown[run.breakdown["duration"] > 0].itertuples():
        segments = run.segments[run.segments["step"] == step.step]
        edges = [step.start, *segments["end"]]
        assert segments["start"].tolist() == edges[:-1]
        assert edges[-1] - step.start == step.duration
    blocked = run.segments[run.segments["state"] == State.BLOCKED]
    for call in run.calls[run.calls["blocked"] > 0].itertuples():
        begins = call.end - int(call.blocked)
        inside = blocked["end"].clip(upper=call.end) - blocked["start"].clip(lower=begins)
        assert call.start <= begins
        assert inside.clip(lower=0).sum() == call.blocked


def expected_parts(kernels, calls, marks):
    running = np.zeros((3, 1000), bool)
    closes = [STEP * (step + 1) for step in range(STEPS)]
    for row, work in enumerate((kernels, calls)):
        for launched, delay, length in work:
            running[row, launched + delay : launched + delay + length] = True
            closes[launched // STEP] = max(closes[launched // STEP], launched + delay + length)
    for name, start, length in marks:
        running[2, start : start + length] |= name == LOADER
    edges = [0, *np.maximum.accumulate(closes)]
    for step in range(STEPS):
        compute, call, fetch = running[:, edges[step] : edges[step + 1]]
        neither = ~compute & ~call
        masks = (compute, call & ~compute, neither & fetch, neither & ~fetch, call & compute)
        yield [mask.sum() for mask in masks]


@settings(max_examples=20)
@given(device_work, device_work, markers, name_filters, st.sampled_from([3, 100_000]))
def test_kernels_split_each_step_as_defined(tmp_path_factory, kernels, calls, marks, options, batch):
    kernels = [(0, 1, 2), *kernels]
    trace = Trace().mark("anchor", 0, 1).op("aten::add", 0, 1)
    for step in range(STEPS):
        trace.step(step, step * STEP, (step + 1) * STEP).mark("tick", step * STEP + 1, step * STEP + 2)
    for stream, (launched, delay, length) in enumerate(kernels):
        trace.kernel(f"kernel{stream % 3}x", launched, launched + delay, launched + delay + length, stream)
    for stream, (launched, delay, length) in enumerate(calls):
        trace.all_reduce(launched, launched + delay, launched + delay + length, 100 + stream)
    for name, start, length in marks:
        trace.mark(name, start, start + length)
    folder = tmp_path_factory.mktemp("kernels")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(partition, "_BATCH_EDGES", batch)
        analysis = trace.analyze(folder, **options)

    expected = list(expected_parts(kernels, calls, marks))[1 if "steps" in options else 0 :]
    assert analysis.breakdown[[*PARTS[:4], "Overlapped(Us)"]].fillna(0).to_numpy().tolist() == expected
    if analysis.breakdown["Step(Us)"].all():
        assert_views_add_up(analysis)
    if "steps" not in options:
        assert_segments_fill_steps(analysis._run)
        assert analysis.operators["Total(Us)"].sum() == sum(length for _, _, length in kernels)


streamed = st.lists(
    st.tuples(st.sampled_from(["forward", "backward", "sync"]), moments, lengths, st.integers(3, 60)),
    max_size=6,
)


@settings(max_examples=12)
@given(streamed, device_work, markers, name_filters, st.booleans())
def test_markers_alone_add_up_from_captures_and_from_saved_files(
    tmp_path_factory, on_stream, calls, on_host, options, keeps_breakdown
):
    capture = Capture()
    for step in range(STEPS):
        # The last step is cut short.
        capture.step(step, step * STEP * 1000, (step * STEP + (STEP if step < STEPS - 1 else 30)) * 1000)
        capture.event("tick", step * STEP * 1000, step * STEP * 1000 + 10)
    for index, (name, start, length, lag) in enumerate(on_stream):
        times = np.array([start, start + length]) * 1000 + 20 * (index + 1)
        capture.range(name, times.tolist(), (times + 200).tolist(), (times + lag * 1000).tolist())
    for index, (launched, delay, length) in enumerate(calls):
        cann, device = (launched * 1000, launched * 1000 + 9), np.array([0, length]) + launched + delay
        capture.collective(f"hcom_allReduce__1_{index}_1", cann, (device * 1000).tolist())
    for name, start, length in on_host:
        capture.event(name, start * 1000, (start + length) * 1000)
    folder = tmp_path_factory.mktemp("markers")
    capture.write(folder / "prof")

    analysis = mstxan.analyze(folder / "prof", jobs=1, **options)
    assert analysis.breakdown[["Compute(Us)", "Idle(Us)"]].isna().all(axis=None)
    assert_views_add_up(analysis)
    if "steps" not in options:
        assert_segments_fill_steps(analysis._run)

    (folder / "saved").mkdir()
    for name in ("mark_stats", "steps", "breakdown")[: 3 if keeps_breakdown else 2]:
        getattr(analysis, name).to_csv(folder / "saved" / f"{name}.csv", index=False)
    again = mstxan.analyze(folder / "saved", jobs=1)
    assert_views_add_up(again)
    assert not keeps_breakdown or again.breakdown.equals(analysis.breakdown)
