"""packing.html in Chromium, with the network off."""

import pytest

from tests.browser import plotted, settled
from tests.packing.support import lengths_file, run_packing, saved


def test_the_charts_show_the_numbers_of_the_json(tmp_path, open_page):
    lengths = [1 + i * i % 700 for i in range(2000)]
    found = run_packing(lengths_file(tmp_path, lengths), "--ranks", 4)
    page = open_page(tmp_path / "out" / "packing.html")
    assert page.inner_text(".verdict h2") == found["recommendation"]["text"]
    assert page.locator("#table-strategies tbody tr").count() == 6

    histogram, curves, padded, packed = (chart["traces"] for chart in plotted(page))
    assert sum(histogram[0]["y"]) == 2000
    assert [line["x"][0] for line in histogram[1:]] == [found["lengths"][f"p{p}"] for p in (50, 90, 95, 99)]
    named = {trace["name"]: trace for trace in curves}
    assert named["Worst case"]["line"]["dash"] == "dash"
    assert set(named["Worst case"]["y"]) == {found["cost"]["worst"]}
    assert named["Chosen setting"]["y"] == [found["cost"]["padding"], found["cost"]["best_fit"]]
    real, padding = (trace["x"] for trace in padded)
    assert real in [lengths[start : start + 8] for start in range(0, 2000, 8)]
    assert {a + b for a, b in zip(real, padding, strict=True)} == {max(real)}
    assert sorted(packed[0]["x"]) == sorted(real)

    page.click("#switch-lang")
    assert "估计" in settled(page).inner_text(".verdict h2")


@pytest.mark.parametrize(("lengths", "size"), [([1], 8), ([5] * 9, 1), ([*range(1, 900), 10**6], 500)])
def test_extreme_data_still_draws(tmp_path, open_page, lengths, size):
    run_packing(lengths_file(tmp_path, lengths), "--batch-size", size)
    page = open_page(tmp_path / "out" / "packing.html", "lang=zh&theme=dark")
    assert sum(plotted(page)[0]["traces"][0]["y"]) == len(lengths)
    assert not any(word in page.inner_text("main") for word in ("NaN", "undefined", "null"))


def test_names_stay_text(tmp_path, open_page):
    name = "</script><img src=x onerror=alert(1)>{size}"
    run_packing(saved(tmp_path, "<b>.csv", f"id,{name}\n0,5\n1,x\n"), "--column", name)
    page = open_page(tmp_path / "out" / "packing.html")
    assert name in page.inner_text(".verdict")
    assert "line 3" in page.inner_text(".notice.warning")
    assert page.locator("main img, main b").count() == 0
