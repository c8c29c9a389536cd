import gzip
import json
import math

import pandas as pd
import pytest

from mstxan.read.training.logs import is_log, read_training
from mstxan.write.training_csv import write_training_csv


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def monitor_log(folder, rank, *runs, name="log"):
    """Spelt out here, since logs of format 1 must open in every release."""
    records = [{"format": 1, "rank": rank} | record for run in runs for record in run]
    return write_lines(folder / f"monitor_{name}_rank{rank}.jsonl", records)


def run(first, last, loss, *, time=0, world_size=1):
    start = {
        "kind": "start",
        "step": first - 1,
        "time": time,
        "world_size": world_size,
        "arguments": {"seed": time},
    }
    figures = {"seconds": 0.5, "loss": loss, "learning_rate": 2e-5, "real_tokens": 30, "padded_tokens": 40}
    return [
        start,
        *({"kind": "step", "step": s, "profiled": s == 2} | figures for s in range(first, last + 1)),
    ]


def evaluation(step, matched, valid, **more):
    figures = {"loss": 1.5, "matched_tokens": matched, "valid_tokens": valid, "off_by_one": False}
    return [{"kind": "evaluation", "step": step, "dataset": "eval"} | figures | more]


def state(folder, last, loss=1.0):
    history = [{"step": step, "loss": loss, "learning_rate": 1e-4} for step in range(1, last + 1)]
    return write_lines(folder / "trainer_state.json", [{"global_step": last, "log_history": history}])


def keys(problems):
    assert all(problem.as_dict("zh")["remedy"] for problem in problems)
    return [problem.message.key for problem in problems]


def test_ranks_are_merged_and_matches_weighted_by_tokens(tmp_path):
    monitor_log(tmp_path / "node0", 0, run(1, 2, 3.0, world_size=2), evaluation(2, 10, 10))
    monitor_log(tmp_path / "node1", 1, run(1, 2, "nan", world_size=2), evaluation(2, 0, 30, off_by_one=True))
    training, problems = read_training([tmp_path])
    assert training.steps.iloc[1].tolist() == [0, 2, 5e8, 3.0, 2e-5, 30, 40]
    assert training.steps["rank"].tolist() == [0, 0, 1, 1]
    assert training.evaluations.iloc[0].tolist() == [2, 1.5, 0.25, True, "eval"]
    assert (training.profiled_steps, training.diverged_steps, problems) == ([2], [1, 2], [])


def test_a_restart_replaces_what_followed_its_checkpoint_on_every_rank(tmp_path):
    monitor_log(tmp_path, 0, run(1, 6, 3.0, world_size=2), evaluation(6, 1, 2), run(3, 4, 2.0, time=9))
    monitor_log(tmp_path, 1, run(1, 6, 3.0, world_size=2))
    training, _ = read_training([tmp_path])
    assert training.steps.groupby("rank")["loss"].agg(list).tolist() == [[3, 3, 2, 2], [3, 3]]
    assert (training.evaluations.empty, training.arguments) == (True, {"seed": 9})


@pytest.mark.parametrize(
    ("first", "losses", "expected"), [(3, [3, 3, 2], []), (1, [2] * 3, ["training.run_replaced"])]
)
def test_a_second_folder_continues_a_run_or_replaces_it(tmp_path, first, losses, expected):
    monitor_log(tmp_path / "b", 0, run(1, 5, 3.0, time=1))
    monitor_log(tmp_path / "a", 0, run(first, 3, 2.0, time=2))
    training, problems = read_training([tmp_path])
    assert (training.steps["loss"].tolist(), keys(problems)) == (losses, expected)


def test_prediction_text_is_read_only_on_request(tmp_path):
    log = monitor_log(tmp_path, 0, run(1, 2, 3.0), evaluation(2, 1, 2))
    sample = {
        "kind": "predictions",
        "step": 2,
        "dataset": "eval",
        "samples": [{"predicted": "甲", "expected": "乙"}],
    }
    monitor_log(tmp_path, 0, [sample], name="predictions")
    assert read_training([tmp_path])[0].predictions == []
    (found,) = read_training([log], predictions=True)[0].predictions
    assert (found.step, found.predicted, found.expected) == (2, "甲", "乙")


def test_the_trainers_state_only_adds_steps_from_before_the_monitor(tmp_path):
    state(tmp_path / "checkpoint-4", 4)
    monitor_log(tmp_path, 0, run(3, 4, 2.0))
    steps = read_training([tmp_path])[0].steps
    assert steps[["rank", "step"]].to_numpy().tolist() == [[-1, 1], [-1, 2], [0, 3], [0, 4]]


def test_the_latest_readable_checkpoint_is_used(tmp_path):
    for last in (9, 10, 11):
        path = state(tmp_path / f"checkpoint-{last}", last)
    path.write_text(path.read_text()[:90])
    state(tmp_path, 5)
    training, problems = read_training([tmp_path])
    assert (len(training.steps), keys(problems)) == (10, ["training.bad_state"])
    assert training.steps["duration"].isna().all()


def test_several_runs_are_not_mixed(tmp_path):
    state(tmp_path / "short" / "checkpoint-2", 2, loss=9.0)
    state(tmp_path / "long", 3)
    training, problems = read_training([tmp_path])
    assert (training.steps["loss"].tolist(), keys(problems)) == ([1.0] * 3, ["training.several_runs"])


def test_a_real_llama_factory_log(shared):
    training, problems = read_training([shared / "samples" / "trainer"])
    steps = training.steps.set_index("step")
    assert (len(steps), len(training.evaluations), problems) == (675, 13, [])
    assert steps.loc[20, ["duration", "loss"]].tolist() == [3.1e9, 2.1827]
    assert steps.loc[510, "duration"] < 1.2 * steps["duration"].median()  # Just after an evaluation.


def test_llama_factory_times_across_days_and_a_restart(tmp_path):
    entries = [(10, "23:59:50", 3), (20, "1 day, 0:00:10", math.nan), (30, "1 day, 0:00:30", 9)]
    entries += [(30, "0:00:40", 2), (40, "0:01:10", 1)]
    lines = [{"current_steps": step, "elapsed_time": clock, "loss": loss} for step, clock, loss in entries]
    training, _ = read_training([write_lines(tmp_path / "renamed.txt", lines)])
    assert (training.steps["duration"] / 1e9).tolist() == pytest.approx([8639, 2, math.nan, 3], nan_ok=True)
    assert (training.steps["loss"].dropna().tolist(), training.diverged_steps) == ([3, 2, 1], [20])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_saved_on_windows_read_the_same(tmp_path, encoding, pack):
    for path in (state(tmp_path, 3), monitor_log(tmp_path, 0, run(1, 3, 2.0))):
        expected = read_training([path])[0].steps
        path.write_bytes(pack(path.read_text().replace("\n", "\r\n").encode(encoding)))
        pd.testing.assert_frame_equal(read_training([path])[0].steps, expected)


def test_bad_files_and_lines_cost_only_themselves(tmp_path):
    odd = [
        {"kind": "step", "step": "x"},
        {"kind": "step", "step": 9, "format": 2},
        {"kind": "new", "step": 1},
    ]
    monitor_log(tmp_path, 0, run(1, 2, 3.0), odd)
    (tmp_path / "monitor_log_rank1.jsonl").touch()
    (tmp_path / "notes.json").write_text("[1]")
    (tmp_path / "nothing").mkdir()
    training, problems = read_training(
        [tmp_path, *(tmp_path / name for name in ("notes.json", "nothing", "gone"))]
    )
    assert len(training.steps) == 2
    names = {key.split(".")[1] for key in keys(problems)}
    assert names == {"empty", "unknown", "none_in_folder", "unreadable", "no_step", "newer_format"}
    assert read_training([]) == (None, [])


def test_the_csv_reads_back_but_is_not_taken_for_a_log(tmp_path):
    state(tmp_path / "in", 1)
    monitor_log(tmp_path / "in", 0, run(2, 3, -0.25))
    training, _ = read_training([tmp_path / "in"])
    write_training_csv(tmp_path / "training.csv", training)
    back, problems = read_training([tmp_path / "training.csv"])
    pd.testing.assert_frame_equal(back.steps, training.steps)
    assert (back.profiled_steps, problems, is_log("training.csv")) == ([2], [], False)
