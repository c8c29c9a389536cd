"""What a notebook shows for an analysis and a comparison."""

import pytest

import mstxan
from mstxan.simulate import Job, Names, simulate

HOSTILE = "<img src=x onerror=alert(1)>$前向$"


@pytest.fixture(scope="module")
def analyses(tmp_path_factory):
    healthy = Job(ranks=8, steps=6, names=Names(forward=HOSTILE))
    folders = [tmp_path_factory.mktemp(name) for name in ("healthy", "slow")]
    for job, folder in zip((healthy, healthy.with_fault("slow_device", rank=5)), folders, strict=True):
        simulate(job).write(folder)
    return [mstxan.analyze(folder, jobs=1) for folder in folders]


def test_the_verdict_and_chart_need_no_script_and_names_stay_text(chromium, analyses):
    healthy, slow = analyses
    comparison = mstxan.compare(healthy, slow)
    page = chromium.new_page(offline=True, java_script_enabled=False)
    requests = []
    page.on("request", requests.append)
    page.set_content(slow._repr_html_() + comparison._repr_html_())
    of_analysis, of_comparison = page.locator(".mstxan").all()

    assert slow.summary["verdict"] in of_analysis.inner_text()
    assert "Simulated data" in of_analysis.inner_text()
    bar = of_analysis.get_by_role("img")
    waiting = bar.locator("[title^=Waiting]").bounding_box()["width"] / bar.bounding_box()["width"]
    assert waiting == pytest.approx(
        slow.breakdown["Waiting(Us)"].sum() / slow.breakdown["Step(Us)"].sum(), abs=0.002
    )

    assert comparison.headline in of_comparison.inner_text()
    assert HOSTILE in of_comparison.inner_text()
    assert page.locator("img, script").count() == 0
    assert requests == []
    page.close()


def test_it_follows_the_locale(analyses, monkeypatch):
    monkeypatch.setenv("LC_ALL", "zh_CN.UTF-8")
    assert "模拟数据" in analyses[0]._repr_html_()
