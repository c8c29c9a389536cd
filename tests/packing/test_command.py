"""What `mstxan packing` prints and writes."""

import pytest

from tests.packing.support import lengths_file, refusal, run_packing
from tests.support import mstxan, read_csv


def test_costs_worked_out_by_hand(tmp_path):
    found = run_packing(lengths_file(tmp_path, [6, 5, 4, 2, 3]), "--batch-size", 2, "--pack-length", 10)
    assert found["format"] == 1
    assert found["cost"] == {"worst": 1.5, "padding": 1.15, "sorted": 1.1, "next_fit": 1.5, "best_fit": 1.0}
    assert found["mean_sample_cost"]["padding"] == pytest.approx((1 + 6 / 5 + 1 + 2 + 1) / 5)
    assert found["slowdown"] is None
    assert sorted(pack["indices"] for pack in found["plan"]) == [[0, 2], [1, 4, 3]]
    curves = read_csv(tmp_path / "out" / "packing.csv")
    assert curves[curves["Chosen"] == 1].set_index("Strategy")["Cost"].to_dict() == found["cost"]


@pytest.mark.parametrize(
    ("action", "lost", "pieces"),
    [
        ("truncate", 15, [(0, 0, 4), (1, 0, 10)]),
        ("drop", 25, [(0, 0, 4)]),
        ("split", 0, [(0, 0, 4), (1, 0, 10), (1, 10, 10), (1, 20, 5)]),
    ],
)
def test_overlong_samples_are_reported(tmp_path, action, lost, pieces):
    found = run_packing(lengths_file(tmp_path, [4, 25]), "--pack-length", 10, "--overlong", action)
    assert found["overlong"] == {"samples": 1, "action": action, "tokens_lost": lost}
    assert "longer than 10 tokens: 1" in found["stdout"]
    assert found["lengths"]["max"] == 25
    planned = [
        piece
        for pack in found["plan"]
        for piece in zip(pack["indices"], pack.get("offsets", [0, 0]), pack["lengths"], strict=False)
    ]
    assert sorted(planned) == pieces


def test_full_packs_can_still_be_unequal_work(tmp_path):
    lengths = ([8192] + [512] * 16) * 8
    found = run_packing(lengths_file(tmp_path, lengths), "--ranks", 2)
    heavy, light = 1 + 8192 / 24576, 1 + 512 / 24576
    assert found["cost"]["next_fit"] == 1
    assert found["slowdown"]["next_fit"] == pytest.approx(2 * heavy / (heavy + light))
    assert found["slowdown"]["balanced"] == pytest.approx(1)
    assert found["recommendation"]["strategy"] == "balanced"
    assert [(pack["step"], pack["rank"]) for pack in found["plan"]] == [divmod(i, 2) for i in range(16)]
    assert all(a["lengths"] == b["lengths"] for a, b in zip(*[iter(found["plan"])] * 2, strict=True))


@pytest.mark.parametrize(
    ("lengths", "strategy"),
    [([64] * 256, "padding"), ([10, 500] * 200, "best_fit"), ([10, 100] * 8, "sorted")],
)
def test_the_recommendation_follows_the_data(tmp_path, lengths, strategy):
    found = run_packing(lengths_file(tmp_path, lengths), "--pack-length", 4096)
    assert found["recommendation"]["strategy"] == strategy
    assert "estimate" in found["recommendation"]["text"]
    assert found["recommendation"]["text"] in found["stdout"]


def test_a_rerun_gives_the_same_bytes_and_removes_a_stale_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, out = lengths_file(tmp_path, range(1, 300)), tmp_path / "mstxan-packing"
    mstxan("packing", file, "--write-plan")
    first = {file.name: file.read_bytes() for file in out.iterdir()}
    assert first.pop("packing_plan.jsonl")
    mstxan("packing", file)
    assert {file.name: file.read_bytes() for file in out.iterdir()} == first
    assert set(first) == {"packing.json", "packing.csv", "packing.html"}


def test_chinese(tmp_path):
    found = run_packing(lengths_file(tmp_path, [10, "x", 9000, 7]), "--lang", "zh", "--ranks", 8)
    assert "已截断" in found["stdout"]
    assert "少于 rank 数" in found["stdout"]
    assert "第 2 行" in found["stderr"]


def test_settings_that_leave_nothing_to_work_on(tmp_path):
    file = lengths_file(tmp_path, [2_000_000_000, 50])
    assert "at least 50" in refusal(file, "--pack-length", 10, "--overlong", "drop")
    assert "too many" in refusal(file, "--pack-length", 10, "--overlong", "split")
    assert "--batch-size" in refusal(file, "--batch-size", 0)


def test_the_speed_up_is_that_of_the_plans_own_steps(tmp_path):
    # 21 packs on 16 ranks take two steps, as 32 packs would.
    lengths = [100, 300] * 420
    found = run_packing(lengths_file(tmp_path, lengths), "--ranks", 16, "--pack-length", 8000)
    steps = {}
    for pack in found["plan"]:
        work = 8000 + sum(length**2 for length in pack["lengths"]) / 24576
        steps[pack["step"]] = max(steps.get(pack["step"], 0), work)
    padded_time = 7 * 8 * (300 + 300**2 / 24576)
    assert len(steps) == 2
    assert found["estimated_speedup"]["balanced"] == pytest.approx(padded_time / sum(steps.values()))
    assert found["recommendation"]["strategy"] == "sorted"
    assert "of 16 ranks idle" in found["stdout"]
