import os
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from tests.captures import analyzed
from tests.support import SHARED, require

pytest_plugins = ["tests.browser"]

settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
os.environ["LC_ALL"] = "C.UTF-8"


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
