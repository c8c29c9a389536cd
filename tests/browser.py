"""Fixtures that open a page in Chromium with the network off."""

import shutil

import pytest

from tests.support import require, require_module

LAPTOP = {"width": 1366, "height": 768}
# Chromium caches a compiled script under the page's whole address. The page's own script follows plotly.js,
# and finds the fragment back in place.
HIDE_FRAGMENT_FROM_PLOTLY = """if (location.hash) {
    const address = location.href;
    history.replaceState(history.state, "", location.pathname);
    Object.defineProperty(window, "Plotly", {
        configurable: true,
        set(value) {
            Object.defineProperty(window, "Plotly", { value, writable: true });
            history.replaceState(history.state, "", address);
        },
    });
}"""


def chromium_path():
    # The headless shell opens a page in half the time, as it has no window to draw.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "chrome")
    return next(filter(None, map(shutil.which, names)), None)


@pytest.fixture(scope="session")
def chromium():
    require_module("playwright")
    require(chromium_path(), "Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path())
        yield browser
        browser.close()


class Tab:
    """Shows page after page at one address, as Chromium then compiles plotly.js once and not for each."""

    def __init__(self, chromium, folder):
        self._file = folder / "page.html"
        self._page = chromium.new_page(offline=True)
        self._page.add_init_script(HIDE_FRAGMENT_FROM_PLOTLY)
        self.faults = []
        self._page.on("request", self._note_request)
        self._page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        self._page.on("pageerror", lambda error: self.faults.append(error.stack))

    def open(self, path, fragment, viewport, color_scheme):
        shutil.copyfile(path, self._file)
        self._page.set_viewport_size(viewport)
        self._page.emulate_media(color_scheme=color_scheme)
        self._page.goto(self._file.as_uri() + (f"#{fragment}" if fragment else ""))
        assert not self.faults
        return settled(self._page)

    def clear(self):
        """Leave nothing for the next test, and give the faults of this one."""
        self._page.goto("about:blank")
        self._page.mouse.move(0, 0)
        faults, self.faults = self.faults, []
        return faults

    def _note_request(self, request):
        if not request.url.startswith((self._file.as_uri(), "data:", "blob:")):
            self.faults.append(request.url)


@pytest.fixture(scope="session")
def idle_tabs(chromium):
    return []


@pytest.fixture
def open_page(chromium, idle_tabs, tmp_path_factory):
    """open_page(path, fragment) gives a drawn page. Any request or script error then fails the test."""
    tabs = []

    def open_page(path, fragment="", viewport=LAPTOP, color_scheme="light"):
        tab = idle_tabs.pop() if idle_tabs else Tab(chromium, tmp_path_factory.mktemp("tab"))
        tabs.append(tab)
        return tab.open(path, fragment, viewport, color_scheme)

    yield open_page
    faults = [fault for tab in tabs for fault in tab.clear()]
    idle_tabs += tabs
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
