"""The whole job's figures, from the logs that its ranks wrote."""

import json

import pytest

from mstxan.simulate import Job, simulate
from tests.browser import plotted
from tests.support import mstxan

# A row per step: each rank's seconds, real tokens and loss.
STEPS = {
    1: [(0.549, 300, 4.0), (0.25, 456, 2.0)],
    2: [(0.2, 100, 1.0), (0.5, 144, "nan")],
    3: [(0.251, 250, 1.0), (0.25, 250, 1.0)],
}


def test_rates_are_all_tokens_over_the_time_that_passed_and_a_nan_loss_is_a_gap(open_page, prof, tmp_path):
    simulate(Job(ranks=2, steps=2)).write(prof)
    for rank in (0, 1):
        records = [
            {"format": 1, "kind": "step", "rank": rank, "step": step, "padded_tokens": 500}
            | dict(zip(("seconds", "real_tokens", "loss"), ranks[rank], strict=True))
            for step, ranks in STEPS.items()
        ]
        (prof / f"monitor_log_rank{rank}.jsonl").write_text(
            "".join(json.dumps(row) + "\n" for row in records)
        )
    mstxan("analyze", prof, "-o", tmp_path / "out", "--jobs", 1)
    page = open_page(tmp_path / "out" / "report.html", "view=training")
    curves = {chart["name"]: chart["traces"][0]["y"] for chart in plotted(page)}
    assert curves["Tokens per second"] == pytest.approx([756 / 0.549, 244 / 0.5, 500 / 0.251])
    assert curves["Loss"] == [3, None, 1]
    figures = page.locator(".tiles dd:not(.hint)").all_text_contents()
    assert figures == ["3", "500.0 ms", "1,500", "1,500", "50.0%", "3.000 → 1.000"]
