"""The report's timeline, in Chromium."""

import re
from dataclasses import replace

import pytest

import mstxan
from mstxan.simulate import Job, Names, simulate
from mstxan.write.report.timeline import section
from tests.browser import settled

SCREEN = {"width": 1280, "height": 800}
HOSTILE = "<img src=x onerror=alert(1)> 层"
PIPELINE = Job(ranks=8, pp=4, ranks_per_host=2, steps=5, microbatches=4, names=Names(optimizer=HOSTILE))
WAITING, TRANSFER = 6, 7
BARS = """([step, fixed]) => {
    const { sheetOf, timelineIndex } = modules["report/timeline_data.js"];
    return Object.fromEntries(sheetOf(timelineIndex().roles[0], step).rows.map((row) => {
        const { start, end, kind, peer } = row.bars(fixed).own;
        const bars = [...start.keys()].map((bar) => [start[bar], end[bar], kind[bar], peer[bar]]);
        const isInStep = ([from, to]) => fixed || ((from + to) / 2 > row.start && (from + to) / 2 < row.end);
        return [row.rank, bars.filter(isInStep)];
    }));
}"""
# The share of a row that is blue, as the forward and the backward pass are.
BLUE = """(y) => {
    const canvas = document.querySelector(".timeline-stage canvas");
    const line = y - canvas.getBoundingClientRect().top;
    const { data } = canvas.getContext("2d").getImageData(0, line, canvas.width, 1);
    let blue = 0;
    for (let at = 0; at < data.length; at += 4) blue += data[at + 2] > data[at] + 80;
    return blue / canvas.width;
}"""


def report_of(folder, *captures, **options):
    analysis = mstxan.analyze(*captures, jobs=1, **options)
    return analysis, analysis.write(folder / "out")


def simulated(folder, job):
    simulate(job).write(folder / "job")
    return report_of(folder, folder / "job")


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return simulated(
        tmp_path_factory.mktemp("pipeline"), PIPELINE.with_fault("stage_imbalance", rank=4, size=0.8)
    )


@pytest.fixture
def open_timeline(open_page):
    return lambda report, fragment="": open_page(report, f"view=timeline&{fragment}", viewport=SCREEN)


def suspects(page):
    """Their labels, each of which is in the first screen."""
    labels = page.locator(".timeline-rank.suspect").all()
    for box in (label.bounding_box() for label in labels):
        assert 0 <= box["y"] < box["y"] + box["height"] <= SCREEN["height"]
    return [label.inner_text() for label in labels]


def row_top(page, rank):
    return page.locator(".timeline-rank", has_text=re.compile(f"^{rank}$")).bounding_box()["y"]


def window(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return tuple(map(float, page.get_attribute(".timeline", "data-window").split()))


def bars_of(page, fixed=False):
    return {
        int(rank): bars
        for rank, bars in page.evaluate(BARS, [int(page.input_value("#pick-step")), fixed]).items()
    }


def hover(page, rank, moment):
    box, (start, end) = page.locator("#timeline-plot").bounding_box(), window(page)
    page.mouse.move(box["x"] + box["width"] * (moment - start) / (end - start), row_top(page, rank) + 5)
    return page.inner_text(".timeline-tip")


def longest_wait(bars):
    return max((bar for bar in bars if bar[2] == WAITING), key=lambda bar: bar[1] - bar[0])


def test_a_real_pipeline_shows_its_slow_stage_without_any_text(shared, tmp_path, open_timeline):
    _, report = report_of(tmp_path, shared / "cases/slow-stage-messages")
    for theme in ("light", "dark"):
        page = open_timeline(report, f"theme={theme}")
        assert page.locator(".timeline-group").all_inner_texts() == [f"Stage {stage}" for stage in range(4)]
        assert suspects(page) == ["6", "7"]
        blue = [page.evaluate(BLUE, row_top(page, rank) + 6) for rank in range(8)]
        assert min(blue[6:]) > 1.4 * max(blue[:6]) > 0


def test_bars_agree_with_the_breakdown_on_aligned_clocks(pipeline, open_timeline):
    analysis, report = pipeline
    page = open_timeline(report, "step=13")
    parts = analysis.breakdown.set_index(["StepId", "Rank"]).loc[13]
    rows = bars_of(page)
    for rank, bars in rows.items():
        assert [bar[0] for bar in bars[1:]] == [bar[1] for bar in bars[:-1]]
        assert (bars[-1][1] - bars[0][0]) / 1000 == pytest.approx(parts.loc[rank, "Step(Us)"], abs=1)
        waiting = sum(end - start for start, end, kind, _ in bars if kind == WAITING)
        assert waiting / 1000 == pytest.approx(parts.loc[rank, "Waiting(Us)"], rel=0.01, abs=20)
    # The hosts' clocks are seconds apart. A wait ends when the rank that it is for sends.
    _, end, _, peer = longest_wait(rows[0])
    assert min(abs(start - end) for start, _, kind, _ in rows[peer] if kind == TRANSFER) < 1e6


def test_a_finding_leads_to_its_worst_step_where_a_wait_names_its_rank(pipeline, open_page):
    page = open_page(pipeline[1], viewport=SCREEN)
    page.locator(".finding").get_by_role("link", name="Timeline").first.click()
    assert "worst" in settled(page).locator("#pick-step option:checked").inner_text()
    assert suspects(page) == ["4", "5"]
    legend = page.locator(".timeline-legend > span").all_inner_texts()
    assert {"forward", "backward", HOSTILE, "Waiting", "Transfer", "Critical path"} <= set(legend)

    rows = bars_of(page)
    start, end, _, _ = longest_wait(rows[3])
    assert re.match(r"Waited [\d.]+ ms for rank 5\n", hover(page, 3, (start + end) / 2))
    on_path = [rank for rank in range(8) if "On the critical path" in hover(page, rank, window(page)[1] / 2)]
    assert on_path in ([4], [5])
    page.click("#switch-lang")
    assert hover(page, 3, (start + end) / 2).startswith("等待 rank 5")


def test_mouse_and_keys_zoom_and_pan_and_the_address_keeps_it(pipeline, open_timeline):
    page = open_timeline(pipeline[1])
    _, extent = window(page)
    hover(page, 2, extent / 4)
    page.mouse.wheel(0, -250)
    page.wait_for_function("location.hash.includes('zoom=')")
    assert window(page) == pytest.approx((extent / 8, 5 * extent / 8), rel=0.02)

    box = page.locator("#timeline-plot").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"], box["y"] + 50)
    page.mouse.up()
    assert window(page) == pytest.approx((extent / 4, 3 * extent / 4), rel=0.02)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("w")
    start, end = window(page)
    assert start > 0.3 * extent
    assert end - start < 0.4 * extent

    page.wait_for_function("(start) => location.hash.includes(`zoom=${Math.floor(start)}-`)", arg=start)
    page.reload()
    assert window(settled(page)) == pytest.approx((start, end))
    page.focus("#timeline-plot")
    page.keyboard.press("0")
    assert window(page) == (0, extent)
    page.keyboard.press("ArrowDown")
    first = page.inner_text(".timeline-tip")
    page.keyboard.press(".")
    assert "Rank 4" in first != page.inner_text(".timeline-tip")


def test_the_replay_is_on_the_same_scale_and_saves_what_the_finding_costs(pipeline, open_timeline):
    analysis, report = pipeline
    page = open_timeline(report)
    before, measured = window(page), page.evaluate(BLUE, row_top(page, 4) + 6)
    page.get_by_role("switch").click()
    assert window(settled(page)) == before
    assert page.evaluate(BLUE, row_top(page, 4) + 6) < 0.8 * measured
    assert "not a measurement" in page.inner_text("#timeline-replay")
    rows = bars_of(page, fixed=True)
    assert min(bars[0][0] for bars in rows.values()) == 0
    saved = 1 - max(bars[-1][1] for bars in rows.values()) / before[1]
    assert 100 * saved == pytest.approx(analysis.summary["findings"][0]["cost_percent"], abs=3)


def test_a_large_run_keeps_the_suspect_among_its_groups_and_says_what_it_left(
    tmp_path, open_timeline, monkeypatch
):
    monkeypatch.setattr(section, "_ROOM_FOR_BARS", 1000)
    monkeypatch.setattr(section, "MOST_BYTES", 60_000)
    job = Job(ranks=96, tp=2, pp=2, steps=6, microbatches=4, layers=4).with_fault("slow_device", rank=91)
    _, report = simulated(tmp_path, job)
    page = open_timeline(report, "finding=1")
    assert suspects(page) == ["91"]
    omitted = page.inner_text(".omitted")
    assert re.search(r"keeps [123] of 6 steps.*64 of 96 ranks.*are merged", omitted)
    blocks = page.eval_on_selector_all(
        "[id^='block-timeline']", "all => all.map(one => one.textContent.length)"
    )
    assert sum(blocks) <= 60_000

    page.select_option("#pick-rows_shown", "key")
    assert {"43", "90", "89"} <= set(settled(page).locator(".timeline-rank").all_inner_texts())
    kept = {int(option.get_attribute("value")) for option in page.locator("#pick-step option").all()}
    left_out = min(set(range(11, 17)) - kept)
    page.evaluate(f"location.hash = 'view=timeline&step={left_out}'")
    assert f"--steps {left_out}" in settled(page).inner_text(".unmet")
    page.evaluate("location.hash = 'view=timeline&step=99'")
    assert "left out" not in settled(page).inner_text(".unmet")


def test_a_suspect_that_was_not_captured_has_a_row(shared, tmp_path, open_timeline):
    page = open_timeline(report_of(tmp_path, shared / "samples/ddp-db")[1])
    assert suspects(page) == ["6"]
    assert "for rank 6" in hover(page, 0, 100e6)
    assert re.search(r"forward.*\n+Kernels ran for 12%", hover(page, 1, 30e6))


def test_each_role_has_its_own_steps_even_with_one_rank_and_no_calls(tmp_path, open_timeline):
    actor = Job(ranks=2, steps=2, collectives="named", host_only=True)
    simulate(actor).write(tmp_path / "job/actor")
    simulate(replace(actor, ranks=1, first_step=30, seed=1, start=10**11)).write(tmp_path / "job/critic")
    page = open_timeline(report_of(tmp_path, tmp_path / "job", grouping="roles")[1], "role=actor&step=12")
    assert page.locator(".timeline-rank").all_inner_texts() == ["0", "1"]
    assert "any waiting is inside the markers" in page.inner_text(".timeline-card")
    page.select_option("#pick-role", "critic")
    assert settled(page).locator(".timeline-rank").all_inner_texts() == ["0"]
    assert page.input_value("#pick-step") in ("30", "31")
    assert page.locator(".unmet").count() == 0
    assert page.evaluate(BLUE, row_top(page, 0) + 6) > 0.5


def test_a_capture_without_steps_is_one_step(shared, tmp_path, open_timeline):
    page = open_timeline(report_of(tmp_path, shared / "samples/gpu/sglang-decode")[1])
    assert window(page)[1] == pytest.approx(474e6, rel=0.02)
    assert "Idle" in page.inner_text(".timeline-legend")


def test_ranks_with_only_totals_are_named(shared, tmp_path, open_timeline):
    page = open_timeline(report_of(tmp_path, shared / "samples/qwen-summaries")[1])
    assert page.locator(".timeline-rank").all_inner_texts() == ["0", "2"]
    assert "no rows for rank 1,3" in page.inner_text(".timeline-card")


def test_saved_totals_say_why_they_have_no_timeline(pipeline, tmp_path, open_timeline):
    page = open_timeline(report_of(tmp_path, pipeline[1].parent)[1])
    assert "only totals" in page.inner_text("main")
    assert page.locator("canvas").count() == 0
