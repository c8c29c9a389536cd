"""Run the READMEs' quick start in a fresh clone, then the demo from a wheel and from a git URL.

Each is judged by the rows that it writes.
"""

import csv
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def shell(script, folder):
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def quick_start(readme):
    return re.search(r"```sh\n(.*?)```", (ROOT / readme).read_text(encoding="utf-8"), re.DOTALL)[1]


def check_rows(out):
    summary = json.loads((out / "summary.json").read_text(encoding="utf-8"))
    with (out / "mark_stats.csv").open(encoding="utf-8-sig") as file:
        forward = [row for row in csv.DictReader(file) if row["Name"] == "forward"]
    assert len(forward) == len(summary["ranks"]) * len(summary["steps"]) > 1, out
    assert all(
        float(row[f"{layer}Duration(Us)"]) > 0 for row in forward for layer in ("Framework", "Cann", "Device")
    )
    assert [finding["kind"] for finding in summary["findings"]] == ["slow_device"], summary["findings"]
    assert "Plotly" in (out / "report.html").read_text(encoding="utf-8")
    print(f"{out.name}: {len(forward)} forward rows, and the slow card was found")


def main(scratch):
    clone, elsewhere = scratch / "clone", scratch / "elsewhere"
    elsewhere.mkdir()
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    commands = [re.sub(r" *#.*", "", quick_start(name)) for name in ("README.md", "README.zh-CN.md")]
    assert commands[0] == commands[1], "the two quick starts differ"
    shell(commands[0], clone)
    check_rows(clone / "mstxan-demo")
    check_rows(clone / "mstxan-report")

    pip, mstxan = f"{clone}/.venv/bin/pip --quiet --disable-pip-version-check", clone / ".venv/bin/mstxan"
    shell(f"{pip} wheel --no-deps {clone}", elsewhere)
    for source in ("mstxan", "templates", "build"):
        shutil.rmtree(clone / source)
    for name, package in (("from-wheel", "mstxan-*.whl"), ("from-git", f"git+file://{ROOT}")):
        shell(f"{pip} install --no-deps --force-reinstall {package}", elsewhere)
        shell(f"{mstxan} demo --ranks 8 -o {name}", elsewhere)
        check_rows(elsewhere / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
