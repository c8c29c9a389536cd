"""The profiler's summary tables, alone and together."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import mstxan
from mstxan.simulate import Fault, Job, simulate
from tests import support
from tests.summaries.tables import STEPS, TRANSFER, job, write_cluster

SLOW = job(slow=2)
PARTS = ["Compute(Us)", "Communication(Us)", "Idle(Us)"]
KERNELS, STEP_TABLE, CALLS = "kernel_details.csv", "step_trace_time.csv", "communication.json"


def analysis(*paths, **options):
    return mstxan.analyze(*paths, jobs=1, **options)


def sums(result):
    rows = result.breakdown.set_index(["Rank", "StepId"])[PARTS].round()
    return {key: tuple(row) for key, row in rows.iterrows()}


def true_sums(ranks):
    return {(rank.number, step): parts for rank in ranks for step, parts in rank.sums.items()}


def findings(result):
    return [(finding["kind"], finding["ranks"]) for finding in result.findings]


def assert_slow_rank_found(result):
    ((kind, ranks),) = findings(result)
    assert kind in ("slow_device", "slow_rank")
    assert ranks == [2]
    assert (result.findings[0]["layer"] == "device") == (kind == "slow_device")
    assert result.findings[0]["cost_percent"] == pytest.approx(25, abs=2)


@pytest.mark.parametrize(
    "names",
    [
        [KERNELS],
        [STEP_TABLE],
        ["analysis.db"],
        ["op_summary.csv", STEP_TABLE],
        [KERNELS, "op_summary.csv", STEP_TABLE, CALLS, "analysis.db"],
    ],
    ids="+".join,
)
def test_each_table_gives_the_breakdown_and_the_slow_rank(prof, names):
    for rank in SLOW:
        rank.write(prof / f"rank_{rank.number}", *names)
    result = analysis(prof)
    assert sums(result) == true_sums(SLOW)
    assert set(result.breakdown["Basis"]) == {"summary"}
    assert result.mark_stats.empty
    assert not result.problems
    assert_slow_rank_found(result)
    has_kernels = KERNELS in names or "op_summary.csv" in names
    calls = dict(zip(result.operators["Operator"], result.operators["Calls"], strict=True))
    assert calls == ({"MatMulV3": 480, "Add": 480} if has_kernels else {})
    if names != [STEP_TABLE]:
        transfer = result.breakdown["Communication(Us)"] - result.breakdown["Waiting(Us)"]
        assert transfer.tolist() == pytest.approx([TRANSFER] * 24, abs=1)


def test_collectives_alone_give_no_length_to_the_first_step(prof):
    for rank in SLOW:
        rank.write(prof, (CALLS, f"communication_{rank.number}.json"))
    result = analysis(prof)
    steps = result.breakdown.query("Rank == 0").set_index("StepId")["Step(Us)"]
    assert steps.isna().tolist() == [True] + [False] * 5
    assert steps[12] == pytest.approx(sum(SLOW[0].sums[12]), abs=1)
    assert result.breakdown["Compute(Us)"].isna().all()
    assert_slow_rank_found(result)


def test_one_step_of_collectives_claims_no_share_of_the_step(shared, prof, analyze):
    shutil.copy(shared / "samples/ddp-text/rank0_ascend_pt/ASCEND_PROFILER_OUTPUT" / CALLS, prof / "x.json")
    output = analyze(prof)
    assert not output.summary["bottlenecks"]
    assert set(output.summary["breakdown_percent"].values()) == {None}
    assert output.summary["unjudged"] == ["No span was timed, so there is nothing to compare."]
    assert "has no steps" not in output.summary["verdict"]
    assert support.read_csv(output.folder / "collectives.csv")["Calls"].sum() == 4


def test_loose_files_of_any_name_are_joined_by_their_contents(prof):
    for rank, letter in zip(SLOW, "wxyz", strict=True):
        other = "dcba"[rank.number]
        rank.write(prof, (KERNELS, f"{letter}.csv"), (STEP_TABLE, f"{other}.txt"), (CALLS, f"{other}.json"))
    shutil.copy(prof / "w.csv", prof / "w (1).csv")
    result = analysis(prof)
    assert sums(result) == true_sums(SLOW)
    assert not result.problems
    assert_slow_rank_found(result)


@pytest.mark.parametrize("as_database", [False, True])
def test_a_cluster_analysis_gives_every_rank_and_its_stage(prof, as_database):
    folder = write_cluster(prof, SLOW, [(0, 1), (2, 3)], as_database)
    result = analysis(folder)
    assert sums(result) == true_sums(SLOW)
    assert result.steps.groupby("Rank")["Stage"].first().tolist() == [0, 0, 1, 1]
    assert set(result.steps["Host"]) == {"node7" if as_database else ""}
    assert result.collectives["Calls"].sum() in (len(STEPS), 4 * len(STEPS))

    SLOW[1].write(prof / "node0/rank_1_ascend_pt/ASCEND_PROFILER_OUTPUT", KERNELS)
    together = analysis(prof)
    assert sums(together) == true_sums(SLOW)
    assert together.operators["Calls"].sum() == 240
    assert not together.problems


def test_two_runs_tables_stay_apart_and_compare(prof, tmp_path):
    for name, ranks in {"before": job(), "after": SLOW}.items():
        for rank in ranks:
            rank.write(
                prof / name, (KERNELS, f"rank{rank.number}.csv"), (STEP_TABLE, f"steps-rank{rank.number}.csv")
            )
    assert len(analysis(prof).breakdown) == 48
    support.mstxan("analyze", prof / "before", "-o", tmp_path / "saved", "--spans", "--timeline", "--jobs", 1)
    assert sums(analysis(tmp_path / "saved")) == true_sums(job())
    result = support.mstxan("compare", tmp_path / "saved", prof / "after", "-o", tmp_path / "compared")
    assert "slower" in result.stdout
    assert "summary" in support.mstxan("check", prof / "after").stdout


@pytest.mark.parametrize("sample", ["qwen-summaries", "qwen-side-files"])
def test_a_real_pipelines_stages(shared, analyze, sample):
    output = analyze(shared / "samples" / sample)
    rows = support.read_csv(output.folder / "breakdown.csv")
    assert (rows["Compute(Us)"] // 1000).tolist() == [231, 230, 400, 401]
    assert rows.loc[0, PARTS].tolist() == pytest.approx([231290.1, 420174.26, 158558.0])
    assert [(f["kind"], f["ranks"]) for f in output.summary["findings"]] == [("stage_imbalance", [2, 3])]
    assert output.marks.empty
    assert not output.problems


@pytest.mark.parametrize("sample", ["ddp-text/rank0_ascend_pt", "single-card"])
def test_real_kernel_tables_add_up_to_the_vendors_sums(shared, sample):
    (table,) = (shared / "samples" / sample).rglob(KERNELS)
    vendor = support.read_csv(table.with_name(STEP_TABLE))
    rows = analysis(table).breakdown
    ours, theirs = (
        [*PARTS, "Overlapped(Us)"],
        ["Computing", "Communication(Not Overlapped)", "Free", "Overlapped"],
    )
    assert rows[ours].to_numpy() == pytest.approx(vendor[theirs].to_numpy(), abs=0.3)


def test_a_real_database_of_two_ranks_in_eight_does_not_call_waiting_transfer(shared, prof):
    for rank in (0, 1):
        source = shared / f"samples/ddp-db/rank{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT/analysis.db"
        shutil.copy(source, prof / f"analysis_{rank}.db")
    rows = analysis(prof).breakdown
    assert rows["Compute(Us)"].tolist() == [8903.431, 8915.634]
    assert (rows["Waiting(Us)"] > 80_000).all()


def test_the_matrix_shows_that_real_tables_lack_most_of_their_group(shared, prof):
    left_out = shutil.ignore_patterns("trace_view.json")
    shutil.copytree(shared / "samples/ddp-text", prof / "job", ignore=left_out, copy_function=shutil.copyfile)
    assert (analysis(prof).breakdown["Waiting(Us)"] > 80_000).all()
    alone = analysis(*sorted(prof.rglob(KERNELS)))
    assert any("passes for transfer" in note for note in alone.summary["notes"])


def write_raw(folder, faults=()):
    """A marked job, with each rank's true step table beside its database."""
    files = simulate(Job(ranks=4, steps=5, work=100e6, faults=faults)).write(folder, fillers=100)
    result = analysis(folder)
    for file, (_, rows) in zip(files, result.breakdown.groupby("Rank"), strict=True):
        table = {
            "Step": rows["StepId"],
            "Computing": rows["Compute(Us)"],
            "Overlapped": rows["Overlapped(Us)"],
        }
        table |= {
            "Communication(Not Overlapped)": rows["Communication(Us)"],
            "Free": rows["Idle(Us)"] + rows["Input(Us)"],
        }
        type(rows)(table).to_csv(file.with_name(STEP_TABLE), index=False)
    return files, result


def test_a_raw_export_wins_and_a_damaged_one_falls_back(prof):
    files, raw = write_raw(prof, (Fault("slow_device", (2,), 0.4),))
    (prof / "shared").mkdir()
    shutil.copy(files[1].with_name(STEP_TABLE), prof / "shared/steps.csv")
    beside = analysis(prof)
    assert beside.breakdown.equals(raw.breakdown)
    assert not beside.problems

    files[0].write_bytes(files[0].read_bytes()[:5000])
    result = analysis(prof)
    assert result.breakdown.groupby("Rank")["Basis"].first().tolist() == [
        "summary",
        "kernels",
        "kernels",
        "kernels",
    ]
    assert result.breakdown["Compute(Us)"].tolist() == raw.breakdown["Compute(Us)"].tolist()
    (problem,) = result.problems
    assert problem["rank"] == 0
    assert STEP_TABLE in problem["reason"]
    assert findings(result) == findings(raw) == [("slow_device", [2])]


def test_a_marked_job_with_one_ranks_kernel_table_blames_nobody(prof):
    files = simulate(Job(ranks=4, steps=5, work=100e6)).write(prof, fillers=100)
    starts = analysis(prof, ranks=1)._run.breakdown
    with closing(sqlite3.connect(files[1])) as database:
        text = "(SELECT value FROM STRING_IDS WHERE id = {})".format
        kernels = (
            f"SELECT {text('name')}, startNs, endNs FROM TASK JOIN COMPUTE_TASK_INFO USING (globalTaskId)"
        )
        rows = database.execute(
            f"{kernels} UNION ALL SELECT {text('opName')}, startNs, endNs FROM COMMUNICATION_OP"
        )
        lines = [
            f"{starts['step'][starts['start'] <= start].max()},2,{name},"
            f"{start // 1000}.{start % 1000:03}\t,{(end - start) / 1000}\n"
            for name, start, end in rows
        ]
    files[1].with_name(KERNELS).write_text(
        "Step Id,Stream ID,Name,Start Time(us),Duration(us)\n" + "".join(lines)
    )
    files[1].write_bytes(b"")
    result = analysis(prof)
    assert result.summary["ranks"] == [0, 1, 2, 3]
    assert findings(result) == []
    assert len(result.problems) == 1


def test_our_own_output_is_never_taken_for_a_summary(prof):
    simulate(Job(ranks=2, steps=2, work=100e6)).write(prof / "raw", fillers=50)
    support.mstxan("analyze", prof / "raw", "-o", prof / "ours/report", "--spans", "--timeline", "--jobs", 1)
    support.mstxan("mstx_sum", "-d", prof / "raw", "-o", prof / "ours")
    for marks in (prof / "ours").rglob("mark_stats.csv"):
        marks.unlink()
    (prof / "ours/report/timeline.json").unlink(missing_ok=True)
    with pytest.raises(mstxan.MstxanError, match="No captures"):
        analysis(prof / "ours")


@pytest.mark.parametrize(
    ("name", "contents", "said"),
    [
        ("run.nsys-rep", b"NVIDIA", "Nsight Systems"),
        ("run.sqlite", b"SQLite format 3\0 CREATE TABLE NVTX_EVENTS", "Nsight Systems"),
        ("kernel_details.xlsx", b"PK\3\4", "Excel workbook"),
        ("op_statistic.csv", b"OP Type,Count\n", "step_trace_time.csv"),
    ],
)
def test_a_refusal_names_a_known_kind_of_file(prof, tmp_path, name, contents, said):
    (prof / name).write_bytes(contents)
    for given in (prof, prof / name):
        refusal = support.mstxan("analyze", given, "-o", tmp_path / "out", status=2).stderr
        assert name in refusal
        assert said in refusal


def test_a_collectives_driver_is_neither_compute_nor_a_second_call(prof):
    rows = [
        ("aclnnMm_MatMulCommon_MatMulV2", "AI_CORE", 0, 100),
        ("allreduceAicpuKernel", "AI_CPU", 90, 500),
        ("allreduceAicpuKernel_360_1_1", "COMMUNICATION", 90, 510),
    ]
    lines = [f"{name},{core},{10**15 + start}.125\t,{duration}\n" for name, core, start, duration in rows]
    (prof / KERNELS).write_text("Name,Accelerator Core,Start Time(us),Duration(us)\n" + "".join(lines))
    result = analysis(prof)
    assert result.breakdown.loc[0, [*PARTS, "Overlapped(Us)"]].tolist() == [100, 500, 0, 10]
    assert result.operators["Operator"].tolist() == ["MatMulV2"]
    assert result.collectives["Calls"].tolist() == [1]


@pytest.mark.parametrize(("with_kernels", "is_rough"), [(2, True), (3, False)])
def test_ranks_with_only_the_step_table_decide_for_all_if_they_are_half(prof, with_kernels, is_rough):
    for rank in SLOW:
        rank.write(prof / f"rank_{rank.number}", KERNELS if rank.number < with_kernels else STEP_TABLE)
    summary = analysis(prof).summary
    assert summary["rough"] == is_rough
    assert any(text.startswith("Step tables do not say") for text in summary["unjudged"]) == is_rough
