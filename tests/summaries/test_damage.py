"""Summary tables that went through a spreadsheet, were cut, or were damaged."""

import random
from contextlib import suppress

import pytest

from mstxan import MstxanError
from mstxan.collect.load import Source, load_run
from mstxan.collect.outcome import Request
from tests.summaries.tables import job, write_cluster
from tests.summaries.test_tables import CALLS, KERNELS, STEP_TABLE, analysis, sums, true_sums

(RANK,) = job(ranks=1)


def messages(result):
    return " ".join(problem["reason"] for problem in result.problems)


def test_a_table_as_a_european_excel_saves_it(prof):
    text = RANK.kernel_details().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    (prof / "表.csv").write_text(f"算子明细\r\n\r\n{text};;;\r\n", encoding="gbk", newline="")
    result = analysis(prof)
    assert sums(result) == true_sums([RANK])
    assert not result.problems


def test_durations_may_have_another_decimal_mark_than_the_starts_that_excel_kept_as_text(prof):
    rows = ["Add;1764246877073569.640\t;6,700;0", "Add;1764246877074569.640\t;2,700;993,300000"]
    (prof / KERNELS).write_text("\n".join(["Name;Start Time(us);Duration(us);Wait Time(us)", *rows, ""]))
    assert analysis(prof).breakdown.loc[0, ["Step(Us)", "Compute(Us)"]].tolist() == [1002.7, 9.4]


@pytest.mark.parametrize("label", ["合计", 75])
def test_a_row_of_totals_is_no_step(prof, label):
    totals = [sum(column) for column in zip(*RANK.figures().values(), strict=True)]
    (prof / STEP_TABLE).write_text(
        RANK.step_trace_time() + ",".join(map(str, [label, *totals])) + "\n", "utf-8"
    )
    result = analysis(prof)
    assert sums(result) == true_sums([RANK])
    assert "lines 8" in messages(result)


def test_starts_cut_to_15_digits_still_give_the_exact_compute(prof):
    (prof / KERNELS).write_text(RANK.kernel_details(start=lambda time: int(time) // 10 * 10))
    result = analysis(prof)
    assert "10.0 µs" in messages(result)
    assert result.breakdown["Compute(Us)"].tolist() == pytest.approx(
        [parts[0] for parts in RANK.sums.values()], abs=1
    )


def test_starts_in_scientific_notation_give_only_what_durations_tell(prof):
    (prof / KERNELS).write_text(RANK.kernel_details(start=lambda time: f"{float(time):.5E}"))
    result = analysis(prof)
    assert "lost digits" in messages(result)
    assert result.breakdown["Compute(Us)"].tolist() == [parts[0] for parts in RANK.sums.values()]
    assert result.breakdown[["Step(Us)", "Communication(Us)", "Idle(Us)"]].isna().all().all()
    assert result.operators["Calls"].sum() == 240
    assert not result.bottlenecks

    RANK.write(prof, STEP_TABLE)
    together = analysis(prof)
    assert sums(together) == true_sums([RANK])
    assert together.operators["Calls"].sum() == 240


def test_a_kernel_table_that_lacks_rows_gives_way_to_the_step_table(prof):
    RANK.write(prof, STEP_TABLE, CALLS)
    (prof / KERNELS).write_text("".join(RANK.kernel_details().splitlines(keepends=True)[:150]))
    result = analysis(prof)
    assert sums(result) == true_sums([RANK])
    assert "disagrees with the step table" in messages(result)


def test_a_cut_kernel_table_alone_does_not_pass_for_a_quick_step(prof):
    (prof / KERNELS).write_text("".join(RANK.kernel_details().splitlines(keepends=True)[:150]))
    assert "13, is cut short" in messages(analysis(prof))


def test_repeated_rows_and_slices_count_once(prof):
    header, *rows = RANK.op_summary().splitlines(keepends=True)
    for name, part in {"": rows, "_slice_0": rows[:100], "_slice_1": rows[100:]}.items():
        (prof / f"op_summary{name}_20260601142441.csv").write_text("".join([header, *part]))
    result = analysis(prof)
    assert result.breakdown["Compute(Us)"].tolist() == [sum(parts[0] for parts in RANK.sums.values())]
    assert result.operators["Calls"].sum() == 240


def test_one_unreadable_table_costs_only_itself(prof):
    for rank in job():
        rank.write(prof / f"rank_{rank.number}_ascend_pt/ASCEND_PROFILER_OUTPUT", STEP_TABLE, CALLS)
    next(prof.glob(f"rank_1*/*/{CALLS}")).write_text('{"step10": {')
    result = analysis(prof)
    assert sums(result) == true_sums(job())
    assert [(problem["rank"], CALLS in problem["reason"]) for problem in result.problems] == [(1, True)]


def damaged(data, noise):
    at = noise.randrange(len(data))
    if noise.random() < 0.3:
        return data[:at]
    data = bytearray(data)
    for _ in range(noise.choice([1, 3, 20])):
        data[noise.randrange(len(data))] = noise.choice(b'0199-.,"e\n\0\xff{')
    return bytes(data)


def test_cuts_and_mutations_never_crash(tmp_path):
    noise = random.Random(0)
    RANK.write(tmp_path / "whole", KERNELS, "op_summary.csv", STEP_TABLE, CALLS, "analysis.db")
    for as_database in (False, True):
        write_cluster(tmp_path / f"whole/{as_database}", job(ranks=2), [(0, 1)], as_database)
    for file in sorted((tmp_path / "whole").rglob("*.*")):
        for _ in range(12):
            copy = tmp_path / file.name
            copy.write_bytes(damaged(file.read_bytes(), noise))
            try:
                run = load_run(Source([copy], jobs=1), Request(), lambda done, total: None)
            except MstxanError as error:
                problems = error.problems
            else:
                problems = run.problems
                assert not (run.breakdown.select_dtypes("float") < 0).any().any()
            assert "read.unexpected" not in {problem.message.key for problem in problems}
        # Judging takes longer than reading, so only each table's last damage goes all the way.
        with suppress(MstxanError):
            assert analysis(copy).summary["basis"] == "summary"
