"""What most tests need: running the command line, and reading what it wrote."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from mstxan.cli import cli

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def require(present, reason):
    """Skip for want of something, except in CI, where that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_module(name):
    require(importlib.util.find_spec(name), f"{name} is not installed")


def mstxan(*args, status=0):
    """Run a command in this process and check its exit status."""
    result = CliRunner().invoke(cli, [str(arg) for arg in args], catch_exceptions=False)
    assert result.exit_code == status, result.stdout + result.stderr
    return result


def start_mstxan(*args, **popen):
    """Start a command as a process of its own."""
    command = [sys.executable, "-m", "mstxan", *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen)


def read_csv(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def read_summary(out):
    return json.loads((out / "summary.json").read_text(encoding="utf-8"))
