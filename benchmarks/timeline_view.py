"""How quickly Chromium opens and zooms the timeline of 64 ranks with 2,000 spans each in a step.

    python benchmarks/timeline_view.py [--keep DIR]

It is held against the same ranks with 20 spans each. Both jobs are simulated. Exits with 1 if the view takes
over 5 times as long to open, or a zoom over 3 times as long to draw.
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
TARGETS = {"open": 5, "zoom, median": 3}
JOBS = {
    "20 spans": Job(ranks=64, steps=3, microbatches=4, layers=2),
    "2,000 spans": Job(ranks=64, steps=3, microbatches=20, layers=98, work=3e9),
}
# The frame after the one in which something is drawn is the first that can have painted it.
PAINTED = "await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));"
OPEN = f"""async () => {{
    const main = document.querySelector("main");
    location.hash = "view=timeline";
    while (main.dataset.fragment !== location.hash) await new Promise((resolve) => setTimeout(resolve));
    {PAINTED}
}}"""
ZOOM = f"""async (deltaY) => {{
    const plot = document.getElementById("timeline-plot");
    const {{ left, width }} = plot.getBoundingClientRect();
    plot.dispatchEvent(new WheelEvent("wheel", {{ deltaY, clientX: left + width / 2 }}));
    {PAINTED}
}}"""
WHEEL_TURNS = [-120] * 20 + [120] * 20


def make_report(name, folder):
    out = folder / name
    if not (out / "report.html").exists():
        simulate(JOBS[name].with_fault("slow_device", rank=13)).write(folder / "captures")
        mstxan.analyze(folder / "captures").write(out)
        shutil.rmtree(folder / "captures")
    return out / "report.html"


def visit(browser, report):
    """Milliseconds of the page's own CPU time, which other load on the machine changes little."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    cpu = page_cpu_clock(page)

    def timed(script, argument=None):
        before = cpu()
        page.evaluate(script, argument)
        return cpu() - before

    page.goto(f"{report.resolve().as_uri()}#view=configuration")
    page.wait_for_selector("main[aria-busy=false]")
    opening = timed(OPEN)
    if page.locator(".timeline-work").count() != 64 or "merged" in page.inner_text("main"):
        sys.exit("The timeline does not show every span of all 64 ranks.")
    whole = page.get_attribute(".timeline", "data-window")
    zooms = [timed(ZOOM, turn) for turn in WHEEL_TURNS[:-1]]
    if page.get_attribute(".timeline", "data-window") == whole:
        sys.exit("The wheel did not zoom.")
    page.close()
    return {"open": opening, "zoom, median": statistics.median(zooms), "zoom, slowest": max(zooms)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the reports here, and reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        reports = [make_report(name, options.keep or Path(scratch)) for name in JOBS]
        chromium = shutil.which("chromium") or shutil.which("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=chromium)
        print(f"Chromium {browser.version}, median of {REPEATS} visits, in ms of CPU time")
        visits = [[visit(browser, report) for report in reports] for _ in range(REPEATS)]

    print(f"{'':16}" + "".join(f"{name:>14}" for name in JOBS) + f"{'ratio':>8}{'target':>8}")
    missed = False
    for measure in visits[0][0]:
        few, many = (statistics.median(pair[which][measure] for pair in visits) for which in (0, 1))
        print(f"{measure:16}{few:14.1f}{many:14.1f}{many / few:8.1f}{TARGETS.get(measure, ''):>8}")
        missed |= many / few > TARGETS.get(measure, float("inf"))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
