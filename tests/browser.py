"""Fixtures that open a page in Chromium with the network off."""

import shutil

import pytest

from tests.support import require, require_module

LAPTOP = {"width": 1366, "height": 768}


def chromium_path():
    # The headless shell opens a page in half the time, as it has no window to draw.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "chrome")
    return next(filter(None, map(shutil.which, names)), None)


@pytest.fixture(scope="module")
def chromium():
    require_module("playwright")
    require(chromium_path(), "Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path())
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """open_page(path, fragment) gives a drawn page. Any request or script error then fails the test."""
    contexts, faults = [], []

    def open_page(path, fragment="", **options):
        contexts.append(chromium.new_context(**{"offline": True, "viewport": LAPTOP, **options}))
        page = contexts[-1].new_page()
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(path.as_uri() + (f"#{fragment}" if fragment else ""))
        assert not faults
        return settled(page)

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def settled(page):
    """Wait until the view that the address names is drawn."""
    page.wait_for_function("""() => {
        const main = document.querySelector("main");
        return main.dataset.fragment === location.hash && main.getAttribute("aria-busy") === "false";
    }""")
    return page


def visit(page, view):
    page.click(f"#tab-{view}")
    return settled(page)


def table_rows(page, name):
    """The text of each cell that the table shows."""
    return settled(page).eval_on_selector_all(
        f"#table-{name} tbody tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def plotted(page, selector=".chart"):
    """For each chart: its name, its traces, and the layout that it was given."""
    return settled(page).eval_on_selector_all(
        selector,
        """nodes => nodes.map(node => JSON.parse(JSON.stringify(
            {name: node.getAttribute("aria-label"), traces: node.data, layout: node.layout})))""",
    )
