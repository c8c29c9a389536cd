import json
import sys

import pytest

from mstxan.record import ascend, marker
from tests.record import stand_in
from tests.support import require_module


@pytest.fixture(autouse=True)
def _as_a_new_process(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    monkeypatch.setattr(marker._guard, "failed", False)
    yield
    ascend.torch_npu.cache_clear()
    ascend._fitted.cache_clear()


@pytest.fixture
def torch():
    require_module("torch")
    import torch

    torch.set_num_threads(1)
    return torch


def _install(release, monkeypatch):
    module = stand_in.torch_npu(release)
    monkeypatch.setitem(sys.modules, "torch_npu", module)
    ascend.torch_npu.cache_clear()
    return module.notes


@pytest.fixture
def npu(monkeypatch):
    return _install(stand_in.RELEASES[-1], monkeypatch)


@pytest.fixture(params=stand_in.RELEASES)
def any_npu(request, monkeypatch):
    return _install(request.param, monkeypatch)


def read_trace(folder):
    """The folder's one PyTorch trace, and its annotations in order."""
    (path,) = folder.glob("*.pt.trace.json")
    trace = json.loads(path.read_bytes())
    events = [event for event in trace["traceEvents"] if event.get("cat") == "user_annotation"]
    return trace, [event["name"] for event in sorted(events, key=lambda event: event["ts"])]
