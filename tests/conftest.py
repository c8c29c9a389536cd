import gc
import math
import os
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from mstxan.collect import machine
from tests.captures import analyzed
from tests.support import SHARED, require

pytest_plugins = ["tests.browser"]

settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
os.environ["LC_ALL"] = "C.UTF-8"
# The tests run side by side, so a library's own threads would only contend with them.
os.environ["OMP_NUM_THREADS"] = "1"
# A test process holds torch and pandas: millions of objects, which each full collection would visit.
gc.set_threshold(100_000)
# That size would also pass for a large run's, whose heap is trimmed after every stage.
machine._LARGE_PROCESS_BYTES = math.inf


@pytest.fixture(scope="session")
def shared():
    require(SHARED.is_dir(), "the sample captures in ../shared are absent")
    return SHARED


@pytest.fixture
def prof(tmp_path):
    """A folder for captures."""
    (tmp_path / "prof").mkdir()
    return tmp_path / "prof"


@pytest.fixture
def analyze(tmp_path):
    """Run `mstxan analyze` into a scratch folder, and read what it wrote."""
    return partial(analyzed, tmp_path / "out")


@pytest.fixture
def without_report(monkeypatch):
    """Spares half of a small analysis. For runs of an ordinary shape: odd ones must reach the report."""
    monkeypatch.setattr("mstxan.write.analysis_folder.write_report", lambda *_: None)
