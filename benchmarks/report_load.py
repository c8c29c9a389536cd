"""How soon Chromium draws a large run's report, against an 8-rank one, and how fast its views switch.

    python benchmarks/report_load.py [--ranks 10000] [--keep DIR]

Both jobs are simulated: 10 steps of 7 spans, with one slow card. Exits with 1 if the large report is over
20 MB or its first chart takes more than twice as long.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measure import page_cpu_clock
from playwright.sync_api import sync_playwright

import mstxan
from mstxan.simulate import Job, simulate

REPEATS = 5
VIEWS = (
    "timeline",
    "tree",
    "communication",
    "step",
    "balance",
    "heat",
    "marker",
    "configuration",
    "overview",
)
# The frame after the one in which a condition holds is the first that can have painted it.
PAINTED = """(condition) => new Promise((resolve) => {
    const look = () => requestAnimationFrame(condition() ? () => resolve(performance.now()) : look);
    look();
})"""
FIRST_CHART = f"window.firstChart = ({PAINTED})(() => document.querySelector('.chart .main-svg'))"
SWITCH = f"""async (view) => {{
    const main = document.querySelector("main");
    const painted = {PAINTED};
    const start = performance.now();
    document.getElementById("tab-" + view).click();
    const first = await painted(() => main.dataset.fragment === location.hash);
    await painted(() => main.getAttribute("aria-busy") === "false");
    return first - start;
}}"""


def make_report(ranks, folder):
    out = folder / f"report-{ranks}"
    if not (out / "report.html").exists():
        job = Job(ranks=ranks, steps=10, group_info=False).with_fault("slow_device", rank=ranks // 2)
        captures = folder / f"captures-{ranks}"
        simulate(job).write(captures)
        mstxan.analyze(captures).write(out)
        shutil.rmtree(captures)
    return out / "report.html"


def visit(browser, report):
    """Milliseconds in a fresh tab: until each view is shown, and of the page's CPU time for all of it."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    cpu = page_cpu_clock(page)

    page.add_init_script(FIRST_CHART)
    page.goto(report.resolve().as_uri())
    times = {"first chart": page.evaluate("window.firstChart")}
    page.wait_for_selector("main[aria-busy=false]")
    times["whole file: CPU"] = cpu()
    for view in VIEWS:
        before = cpu()
        times[f"{view}: shown"] = page.evaluate(SWITCH, view)
        times[f"{view}: CPU"] = cpu() - before
    page.close()
    return times


def compare(small, large):
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=chromium)
        print(f"Chromium {browser.version}, median of {REPEATS} visits, in ms")
        visits = [[visit(browser, report) for report in (small, large)] for _ in range(REPEATS)]
    medians = {
        name: [statistics.median(pair[which][name] for pair in visits) for which in (0, 1)]
        for name in visits[0][0]
    }
    print(f"{'':28}{'small':>8}{'large':>8}")
    for name, (few, many) in medians.items():
        print(f"{name:28}{few:8.0f}{many:8.0f}")
    sizes = [report.stat().st_size / 1e6 for report in (small, large)]
    print(f"{'size in MB':28}{sizes[0]:8.1f}{sizes[1]:8.1f}")
    ratio = medians["first chart"][1] / medians["first chart"][0]
    print(f"The first chart takes {ratio:.2f} times as long; the target is 2.")
    return ratio <= 2 and sizes[1] <= 20


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ranks", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the reports here, and reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (make_report(ranks, options.keep or Path(scratch)) for ranks in (8, options.ranks))
        return 0 if compare(small, large) else 1


if __name__ == "__main__":
    sys.exit(main())
