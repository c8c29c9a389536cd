"""Loads the real torch_npu in `$TORCH_NPU_FOLDER` on a machine with no NPU.

`_C.py` here takes the place of its C extension. Two `__init__.py` files are left out, this one and that of
`utils`, as they patch the one release of torch that the wheel was built for. All else is the wheel's own.
"""

import os
import sys
import time
from importlib import import_module
from types import ModuleType, SimpleNamespace

import torch

_wheel = os.environ["TORCH_NPU_FOLDER"]
__path__.append(_wheel)
import_module("torch_npu._C")


def _export_from_helpers(name):
    return getattr(import_module("torch_npu.utils.utils"), name)


utils = sys.modules["torch_npu.utils"] = ModuleType("torch_npu.utils")
utils.__path__ = [f"{_wheel}/utils"]
utils.__getattr__ = _export_from_helpers

npu = import_module("torch_npu.npu")
profiler = import_module("torch_npu.profiler")

__version__ = import_module("torch_npu.version").__version__

# torch_npu reaches some of its own functions through torch. Other libraries must still train on the CPU.
as_seen_by_torch = torch.npu = SimpleNamespace(**vars(npu) | {"is_available": lambda: False})
npu.utils._torch_get_device_index = lambda *args, **kwargs: 0

# Each parse would otherwise spend a second on its progress bar.
_scheduler = import_module("torch_npu.profiler.analysis.prof_common_func._task_manager")
_scheduler.time = SimpleNamespace(**vars(time) | {"sleep": lambda seconds: time.sleep(seconds / 20)})
