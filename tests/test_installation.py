"""An installation whose pyarrow does not load."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT, start_mstxan

REFUSAL = "pyarrow requires NumPy 2.0 or newer, found 1.26.4"
SUITABLE = "pyarrow>=15,<26" if np.__version__.startswith("1.") else "pyarrow>=16"


@pytest.fixture
def broken(tmp_path):
    """Options for a process in which pyarrow refuses to load."""
    (tmp_path / "pyarrow.py").write_text(f"raise ImportError({REFUSAL!r})")
    (tmp_path / "lengths.txt").write_text("1\n2\n")
    search_path = os.pathsep.join([str(tmp_path), str(ROOT)])
    return {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": search_path}}


@pytest.mark.parametrize(
    "command",
    ["analyze .", "check .", "compare . .", "demo", "packing lengths.txt --pack-length 8", "mstx_sum -d ."],
)
def test_commands_give_the_cause_and_the_remedy(broken, command):
    process = start_mstxan(*command.split(), **broken)
    _, errors = process.communicate()
    assert process.returncode == 2, errors
    assert REFUSAL in errors
    assert f"pip install --force-reinstall --no-deps '{SUITABLE}'" in errors
    assert "Traceback" not in errors


def test_help_needs_no_pyarrow(broken):
    process = start_mstxan("--help", **broken)
    assert "analyze" in process.communicate()[0]


def test_a_job_can_still_mark_spans_and_the_api_explains(broken):
    code = """
import mstxan
with mstxan.span("forward"):
    pass
try:
    mstxan.analyze(".")
except mstxan.MstxanError as error:
    print(error)
"""
    job = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **broken)
    assert SUITABLE in job.stdout
