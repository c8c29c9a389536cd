"""Links, Back, searching, sorting and the keyboard."""

import pytest

from tests.browser import plotted, settled, table_rows, visit
from tests.report.runs import made_run, report_of


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Rank 13, step 13 and host node13 all exist."""
    run = made_run(ranks=112, steps=[3, 12, 13], slow=[5])
    return report_of(run, tmp_path_factory.mktemp("navigation"))


def fragment(page):
    return page.url.partition("#")[2]


def test_tabs_are_grouped_by_question_and_released_links_still_open(open_page, report):
    page = open_page(report, "view=heat&marker=backward&layer=device&group=host&lang=en&theme=dark")
    assert page.get_by_role("group", name="Who is slow?").locator("[aria-current]").inner_text() == "Heat map"
    assert plotted(page)[0]["name"] == "backward · Device"
    for view in ("overview", "step", "marker", "balance", "tree", "configuration"):
        page.evaluate(f"location.hash = 'view={view}&role=&layer=cann&measure=wait&scope=within'")
        assert settled(page).get_attribute("[aria-current]", "id") == f"tab-{view}"
        assert page.locator(".unmet").count() == 0


def test_a_number_finds_a_rank_and_other_columns_are_found_by_name(open_page, report):
    page = open_page(report, "view=marker")
    search = page.locator("#table-rows").get_by_role("searchbox")

    def found(query):
        search.fill(query)
        return [(int(rank), int(step)) for rank, _, _, step, *_ in table_rows(page, "rows")]

    assert found("13") == found("Rank 13") == [(13, 3), (13, 12), (13, 13)]
    assert found("13 step:12") == found("step=12 rank：13") == [(13, 12)]
    assert found("host:node1 step 3") == [(rank, 3) for rank in range(8, 16)]
    assert found("node13 device:2") == [(106, 3), (106, 12), (106, 13)]


def test_a_link_holds_search_sort_and_page_and_the_last_page_keeps_the_focus(open_page, report):
    page = open_page(report, "view=marker")
    rows = page.locator("#table-rows")
    rows.get_by_role("searchbox").fill("node12")
    rows.get_by_role("button", name="Device", exact=True).click()
    rows.get_by_role("button", name="Next").focus()
    page.keyboard.press("Enter")
    assert rows.get_by_role("status").inner_text() == "16–24 of 24"
    assert page.evaluate("document.activeElement.textContent") == "Next"
    assert table_rows(open_page(report, fragment(page)), "rows") == table_rows(page, "rows")

    visit(visit(page, "configuration"), "marker")
    assert rows.get_by_role("status").inner_text() == "1–15 of 24"


def test_back_returns_to_the_place_and_keeps_the_language_and_theme(open_page, report):
    page = open_page(report, "view=step")
    link = page.locator("#table-device").get_by_role("link", name="backward")
    link.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    link.click()
    assert plotted(page)[0]["name"] == "backward · Device"
    assert page.evaluate("scrollY") == 0 < scrolled
    page.click("#switch-theme")
    page.go_back()
    assert settled(page).get_attribute("[aria-current]", "id") == "tab-step"
    assert page.evaluate("scrollY") == scrolled
    assert page.get_attribute("html", "data-theme") == "dark"
    assert "theme=dark" in fragment(page)

    page.locator(".modebar-btn").first.focus()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Tab")
    ring = page.evaluate(
        "[document.activeElement.className, getComputedStyle(document.activeElement).outlineColor]"
    )
    assert ring == ["modebar-btn", "rgb(98, 176, 234)"]


def test_what_a_link_asks_for_in_vain_is_named(open_page, report):
    page = open_page(report, "view=marker&marker=<b>gone")
    assert "“<b>gone”, which is not here. “forward” is shown" in page.inner_text(".unmet")
    for asked in ("view=step&step=99", "view=heat&group=stage", "view=balance&role=critic", "view=nonsense"):
        page.evaluate(f"location.hash = '{asked}'")
        assert f"“{asked.rpartition('=')[2]}”" in settled(page).inner_text(".unmet")
