import importlib
import json
import os
import sys
from pathlib import Path

import pytest

from mstxan.record import ascend, marker
from tests.record import wheels
from tests.support import ROOT, require_module

NO_NPU = Path(__file__).with_name("no_npu")
_modules_by_release = {}


@pytest.fixture(autouse=True)
def _as_a_new_process(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    monkeypatch.setattr(marker._guard, "failed", False)
    ascend.ranges.cache_clear()
    yield
    ascend.ranges.cache_clear()
    ascend._name_for_cann.cache_clear()


@pytest.fixture
def torch():
    require_module("torch")
    import torch

    torch.set_num_threads(1)
    return torch


def _prepare_environment(release, monkeypatch):
    """From here on, a new process finds torch_npu and msprof."""
    monkeypatch.setenv("TORCH_NPU_FOLDER", str(wheels.package_folder(release)))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(NO_NPU), str(ROOT)]))
    monkeypatch.setenv("PATH", str(NO_NPU / "tools/bin"), prepend=os.pathsep)


def _take_out_torch_npu():
    names = [name for name in sys.modules if name.partition(".")[0] == "torch_npu"]
    return {name: sys.modules.pop(name) for name in names}


def _with_torch_npu(release, torch, monkeypatch):
    """Put one release into this process for one test, and give the fake C extension's notes."""
    _prepare_environment(release, monkeypatch)
    sys.modules.update(_modules_by_release.get(release, {}))
    with monkeypatch.context() as while_importing:
        while_importing.syspath_prepend(NO_NPU)
        torch_npu = importlib.import_module("torch_npu")
    torch.npu = torch_npu.as_seen_by_torch
    torch_npu.npu.init()
    torch_npu._C.notes = torch_npu._C.Notes()
    yield torch_npu._C.notes
    del torch.npu
    _modules_by_release[release] = _take_out_torch_npu()


@pytest.fixture
def npu(torch, monkeypatch):
    yield from _with_torch_npu(wheels.NEWEST, torch, monkeypatch)


@pytest.fixture(params=[wheels.OLDEST, wheels.NEWEST])
def any_npu(request, torch, monkeypatch):
    yield from _with_torch_npu(request.param, torch, monkeypatch)


def exports(folder):
    return sorted(folder.glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler*.db"))


def read_trace(folder):
    """The folder's one PyTorch trace, and its annotations in order."""
    (path,) = folder.glob("*.pt.trace.json")
    trace = json.loads(path.read_bytes())
    events = [event for event in trace["traceEvents"] if event.get("cat") == "user_annotation"]
    return trace, [event["name"] for event in sorted(events, key=lambda event: event["ts"])]
