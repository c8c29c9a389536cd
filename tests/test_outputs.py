"""The options of `analyze` and `check`, and the files that come out."""

import json
import os
import pty
import re
import shlex
import string
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mstxan as package
from mstxan.simulate import FORMATS, Job, simulate
from tests.captures import LAYER_COLUMNS, Capture, simple
from tests.support import ROOT, mstxan, read_csv

STATISTICS = ["all_fwk_stats", "all_cann_stats", "all_device_stats"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    simulate(Job(ranks=9, steps=3, ranks_per_host=4, microbatches=2)).write(folder)
    return folder


def test_headers_and_files(job, analyze):
    out = analyze(job).folder
    headers = {file.stem: file.read_bytes().split(b"\n")[0].decode() for file in out.glob("*.csv")}
    statistics = "\ufeffName,Count,Mean(Us),Std(Us),Min(Us),Q1(Us),Median(Us),Q3(Us),Max(Us),Sum(Us)"
    statistics += ",StepId,MinRank,MaxRank"
    assert headers == dict.fromkeys(STATISTICS, statistics) | {
        "mark_stats": f"\ufeffName,{','.join(LAYER_COLUMNS)},Rank,StepId,Calls,Parent,Domain,Role,Host",
        "collectives": "\ufeffRole,Group,Label,Ranks,Operation,Size(Bytes),Members,Captured,Calls,Bytes,"
        "Total(Us),Transfer(Us),Waiting(Us),Exposed(Us),ExposedWaiting(Us),BusBandwidth(GB/s),LastRank,"
        "LastShare(%)",
        "breakdown": "\ufeffRank,StepId,Role,Step(Us),Compute(Us),Communication(Us),Input(Us),Idle(Us),"
        "Other(Us),Overlapped(Us),Waiting(Us),Basis",
        "operators": "\ufeffOperator,Marker,Role,Calls,Total(Us),Mean(Us),Share(%),SlowestRank,"
        "SlowestMean(Us),FrameworkOperator,MeanCalls",
        "steps": "\ufeffRank,StepId,Duration(Us),Role,Stage,Host,DeviceId",
    }
    assert {file.name for file in out.iterdir() if file.suffix != ".csv"} == {
        "diagnosis.json",
        "report.html",
        "summary.json",
        "ticket.md",
    }


@pytest.mark.parametrize(("file", "column"), list(zip(STATISTICS, LAYER_COLUMNS, strict=True)))
@pytest.mark.usefixtures("without_report")
def test_statistics_agree_with_pandas(job, analyze, file, column):
    output = analyze(job)
    got = pd.read_csv(output.folder / f"{file}.csv", index_col="Name")
    for step, rows in got.groupby("StepId"):
        assert rows["Sum(Us)"].is_monotonic_decreasing
        values = (
            output.marks[output.marks["StepId"] == step]
            .dropna(subset=column)
            .set_index("Rank")
            .groupby("Name")[column]
        )
        expected = values.describe().assign(sum=values.sum(), low=values.idxmin(), high=values.idxmax())
        np.testing.assert_allclose(rows.drop(columns="StepId").sort_index(), expected, rtol=0, atol=0.00051)


@settings(max_examples=8)
@given(
    st.builds(
        Job,
        ranks=st.sampled_from([4, 8]),
        steps=st.integers(1, 3),
        tp=st.integers(1, 2),
        pp=st.integers(1, 2),
        microbatches=st.integers(1, 3),
        layers=st.integers(0, 3),
        host_only=st.booleans(),
        seed=st.integers(0, 999),
    )
)
def test_every_format_gives_the_models_own_numbers(tmp_path_factory, model):
    simulation = simulate(model)
    for name in FORMATS:
        simulation.write(folder := tmp_path_factory.mktemp(name), name, fillers=20)
        analysis, expected = package.analyze(folder, jobs=1), simulation.expected(name)
        keys = ["Name", "Rank", "StepId", "Calls"]
        assert analysis.mark_stats[keys].to_numpy().tolist() == expected[keys].to_numpy().tolist()
        np.testing.assert_array_equal(
            np.rint(analysis.mark_stats[LAYER_COLUMNS] * 1000), expected[["Framework", "Cann", "Device"]]
        )
        assert analysis.problems == []


def test_formats_may_differ_between_ranks(prof):
    simulation = simulate(Job(ranks=3, steps=2))
    for rank, name in enumerate(FORMATS):
        simulation.write(prof, name, ranks=[rank])
    np.testing.assert_array_equal(
        np.rint(package.analyze(prof).mark_stats[LAYER_COLUMNS[2]] * 1000), simulation.expected()["Device"]
    )


def test_the_api_and_any_number_of_workers_give_the_same_bytes(job, tmp_path):
    mstxan("analyze", job, "-o", tmp_path / "cli", "--jobs", 3)
    analysis = package.analyze(job, jobs=1)
    assert analysis.write(tmp_path / "api") == tmp_path / "api/report.html"
    for name in ["mark_stats", "steps", *STATISTICS]:
        assert (tmp_path / f"api/{name}.csv").read_bytes() == (tmp_path / f"cli/{name}.csv").read_bytes()
        numbers = getattr(analysis, name).select_dtypes("float")
        np.testing.assert_array_equal(numbers, read_csv(tmp_path / f"api/{name}.csv")[numbers.columns])


def test_long_blank_columns_come_back_from_a_worker_unchanged(prof, tmp_path):
    simulate(Job(ranks=2, tp=2, steps=3, microbatches=83, layers=0, experts=True)).write(prof)
    for jobs in (1, 2):
        package.analyze(prof, jobs=jobs).write(tmp_path / f"jobs-{jobs}")
    for file in (tmp_path / "jobs-1").iterdir():
        assert file.read_bytes() == (tmp_path / "jobs-2" / file.name).read_bytes()


@pytest.mark.parametrize(
    ("options", "column", "values"),
    [
        (["--ranks", "0-2,7"], "Rank", {0, 1, 2, 7}),
        (["--ranks", "３，8-99999999999"], "Rank", {3, 8}),
        (["--steps", "12"], "StepId", {12}),
        (["--include", "ward$", "--include", "^opt", "--exclude", "^back"], "Name", {"forward", "optimizer"}),
        (["--domain", "communication"], "Name", {"HcclAllreduce[dp]"}),
        (["--rename", r"^(for|back)ward$=\1", "--include", "^(for|back)"], "Name", {"for", "back"}),
    ],
)
def test_filters(job, analyze, options, column, values):
    assert set(analyze(job, *options).marks[column]) == values


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--ranks", "40"], "The ranks are: 0-8"),
        (["--steps", "1"], "The steps are: 11-13"),
        (["--include", "nothing"], "backward, dataloader, forward"),
        (["--exclude", "."], "leaves no marker"),
        (["--domain", "x"], "communication, default"),
        (["--ranks", "7-2"], "such as 0-7,12"),
        (["--include", "("], "not a valid regular expression"),
        (["--rename", "forward"], "REGEX=NAME"),
        (["--pp", "2"], "does not fit a job of 9 ranks"),
    ],
)
def test_wrong_usage_says_what_exists_and_writes_nothing(job, tmp_path, options, said):
    assert said in mstxan("analyze", job, "-o", tmp_path / "out", *options, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_parts_of_a_filter_that_match_nothing_get_a_note(job, analyze):
    notes = analyze(job, "--ranks", "1,50", "--exclude", "nope").notes
    assert all(f"{given} matches nothing" in notes for given in ("50", "nope"))


def test_the_api_takes_compiled_patterns(job):
    analysis = package.analyze(
        job, include=re.compile("WARD", re.IGNORECASE), wait=["(?i)BACK", "x"], ranks=range(2), jobs=1
    )
    assert (set(analysis.mark_stats["Name"]), analysis.summary["waiting"]) == (
        {"forward", "backward"},
        ["backward", "HcclAllreduce[dp]"],
    )


def test_given_sizes_set_the_stages_even_of_a_few_ranks(job, analyze):
    assert analyze(job, "--pp", 3, "--ranks", "2-3", "--steps", 11).steps["Stage"].tolist() == [0, 1]


def test_nothing_to_read(prof):
    assert "No captures were found" in mstxan("analyze", prof, status=2).stderr
    assert "不存在" in mstxan("analyze", prof / "absent", "--lang", "zh", status=2).stderr
    with pytest.raises(package.MstxanError, match="does not exist"):
        package.analyze(prof / "absent")


def test_output_stays_out_of_the_input(prof, analyze):
    root = simple().write(prof).parents[1]
    assert "would change the input" in mstxan("analyze", prof, "-o", root / "out", status=2).stderr
    out = analyze(prof).folder
    assert "would change the input" in mstxan("analyze", out, "-o", out, status=2).stderr


def test_a_rerun_replaces_only_its_own_files(job, analyze):
    out = analyze(job, "--spans").folder
    spans = pd.read_parquet(out / "spans.parquet")
    assert len(spans) == read_csv(out / "mark_stats.csv")["Calls"].sum()
    assert ((spans["DeviceEnd(Ns)"] - spans["DeviceStart(Ns)"]) / 1000).dropna().tolist() == spans[
        LAYER_COLUMNS[2]
    ].dropna().tolist()
    for name in ("notes.txt", "training.csv"):
        (out / name).write_text("mine")
    analyze(job)
    assert not (out / "spans.parquet").exists()
    assert (out / "notes.txt").read_text() == (out / "training.csv").read_text() == "mine"


def test_the_tickets_command_reproduces_the_results(job, analyze):
    first = analyze(job, "--ranks", "1-4", "--include", "'|ward", "--names", "path")
    command = next(
        line
        for line in (first.folder / "ticket.md").read_text().splitlines()
        if line.startswith("mstxan analyze")
    )
    assert analyze(*shlex.split(command)[2:]).marks.equals(first.marks)


def test_names_stay_text_in_spreadsheets_and_terminals(prof, analyze):
    capture = Capture()
    for at, name in enumerate(["=1+1", "@x", 'a,"b"\nc', "\x1b[2Jclear", "NA"]):
        capture.event(name, at * 10, at * 10 + 5)
    capture.write(prof)
    output = analyze(prof)
    assert set(output.marks["Name"]) == {"'=1+1", "'@x", 'a,"b"\nc', "\x1b[2Jclear", "NA"}
    assert "\\x1b[2Jclear" in output.stdout


def test_settings_show_differences_and_hide_secrets(prof, analyze):
    for rank in range(3):
        environment = {
            "HCCL_ALGO": "ring" if rank else "mesh",
            "HF_TOKEN": "leak1",
            "proxy": "http://me:leak2@gate",
        }
        extra = {
            "wandb": {"apiKey": "leak3"},
            "max_tokens": 512,
            "launch": "run.sh --hub_token leak4 X_PASSWORD=leak5",
        }
        simple(rank).meta(ENV_VARIABLES=environment, servers=[{"password": "leak6 leak7"}], **extra).write(
            prof
        )
    output = analyze(prof)
    values = {setting["key"]: setting["values"] for setting in output.summary["settings"]}
    assert (values["HCCL_ALGO"], values["max_tokens"]) == ({"ring": "1-2", "mesh": "0"}, {"512": "0-2"})
    assert not any(f"leak{n}" in file.read_text() for file in output.folder.iterdir() for n in range(1, 8))


def test_check_lists_what_each_capture_offers(prof):
    simple(0).write(prof)
    simple(2, host="node1").write(prof, without=["PYTORCH_API", "STEP_TIME"])
    simple(10).write(prof).write_bytes(b"")
    result = mstxan("check", prof)
    rows = [" ".join(line.split()[:-1]) for line in result.stdout.splitlines()[1:4]]
    assert rows == [
        "0 node0 torch_npu db 2 2 2 Framework, CANN, Device markers",
        "2 node1 torch_npu db 2 2 0 CANN, Device markers",
        "10 - torch_npu db - - - - -",
    ]
    assert "ProfilerActivity.CPU" in result.stdout
    assert "schedule" in result.stdout
    assert "ProfilerLevel.Level1" in result.stdout
    assert "empty" in result.stderr


def test_a_terminal_gets_a_progress_bar(job, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "mstxan", "analyze", job, "-o", tmp_path]
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"}
    )
    assert b"9/9" in os.read(ours, 10**5)


def test_help_and_completion_load_no_tables():
    code = (
        "import sys; from mstxan.cli import cli; cli(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "compare" in loaded
    assert not {"pandas", "numpy", "pyarrow", "plotly"} & set(loaded)
    completing = {
        "_MSTXAN_COMPLETE": "bash_complete",
        "COMP_WORDS": "mstxan analyze --spans-from a",
        "COMP_CWORD": "3",
    }
    offered = subprocess.run(
        [sys.executable, "-m", "mstxan"],
        env=os.environ | completing,
        capture_output=True,
        text=True,
        check=False,
    )
    assert offered.stdout.split() == ["plain,auto", "plain,annotations"]


@pytest.mark.parametrize("file", sorted((ROOT / "templates/text").glob("*.json")), ids=lambda file: file.stem)
def test_every_sentence_has_both_languages_with_the_same_values(file):
    for key, sentences in json.loads(file.read_text(encoding="utf-8")).items():
        english, chinese = (
            {field for _, field, _, _ in string.Formatter().parse(sentences[lang]) if field}
            for lang in ("en", "zh")
        )
        assert english == chinese, key
