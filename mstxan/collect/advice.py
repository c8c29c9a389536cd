"""Why a capture offers less than it could, and what to change."""

from __future__ import annotations

import json
import shlex

import numpy as np

from mstxan.model.events import Kind, Recording
from mstxan.model.run import COMMUNICATION
from mstxan.model.torch_npu_paths import torch_npu_accepts
from mstxan.read.captures import Capture
from mstxan.read.side_files import SideFiles
from mstxan.spans.assemble import Assembly
from mstxan.spans.span_table import Origin
from mstxan.spans.steps import Numbering
from mstxan.text import Message, names_text


def markers_are_off(side: SideFiles) -> bool:
    switches = [side.setting("experimental_config", key) for key in ("_mstx", "_msprof_tx")]
    level = side.setting("experimental_config", "_profiler_level")
    return False in switches and not any(switches) and level != "Level_none"


def records_kernels(side: SideFiles) -> bool:
    """Whether the profiler's settings are known, and say so."""
    level = side.setting("experimental_config", "_profiler_level")
    return isinstance(level, str) and level != "Level_none"


def why_no_markers(side: SideFiles) -> Message:
    activities = side.setting("common_config", "activities")
    if isinstance(activities, list) and activities and not any("NPU" in str(entry) for entry in activities):
        return Message("advice.no_npu_activity")
    if markers_are_off(side):
        return Message("advice.markers_off")
    filtered = domain_filter(side)
    if filtered and filtered.values == {"setting": "mstx_domain_exclude", "domains": COMMUNICATION}:
        return Message("advice.no_markers_or_collectives", remedy=Message("advice.no_markers").remedy)
    return filtered or Message("advice.no_markers")


def domain_filter(side: SideFiles) -> Message | None:
    for setting in ("mstx_domain_include", "mstx_domain_exclude"):
        domains = side.setting("experimental_config", f"_{setting}")
        if isinstance(domains, list) and domains:
            return Message("advice.domain_filter", setting=setting, domains=names_text(map(str, domains)))
    return None


def why_no_export(capture: Capture, side: SideFiles) -> Message:
    root = side.root
    # A path in our temporary folder would be gone by the time the user ran the command.
    where = capture.root.shown if capture.root.archived else str(root)
    quoted = json.dumps(where, ensure_ascii=False)
    if root.name.endswith("_ascend_ms") and any(root.glob("PROF_*")):
        command = _python(f"from mindspore.profiler.profiler import analyse; analyse({quoted})")
    elif (root / "FRAMEWORK").is_dir() or any(root.glob("PROF_*")):
        # Up to 7.0.0 `analyse` has no `export_type`. Without it, the capture's own setting holds.
        command = _python(f"from torch_npu.profiler.profiler import analyse; analyse({quoted})")
        if not capture.root.archived and not torch_npu_accepts(root):
            return Message("advice.unparsed_in_refused_path", command=command)
    elif (root / "host").is_dir() or any(root.glob("device_*")):
        command = f"msprof --export=on --type=db --output={shlex.quote(where)}"
    else:
        return Message("advice.no_export")
    return Message("advice.unparsed", command=command)


def _python(code: str) -> str:
    return f"python -c {shlex.quote(code)}"


def what_is_lacking(
    side: SideFiles, recording: Recording, assembly: Assembly, has_kernels: bool
) -> list[Message]:
    lacking = _for_markers(side, assembly) if recording.platform == "ascend" else []
    cpu_is_off = _cpu_is_off(side, recording)
    how = Message("advice.turn_cpu_on.ascend" if recording.platform == "ascend" else "advice.turn_cpu_on")
    if assembly.numbering is Numbering.NONE and cpu_is_off:
        lacking.append(Message("advice.no_cpu_no_steps", how=how))
    elif assembly.numbering is Numbering.NONE:
        lacking.append(Message("advice.no_steps"))
    elif has_kernels and cpu_is_off:
        lacking.append(Message("advice.no_cpu", how=how))
    return lacking + _for_the_next_basis(side, recording.platform, has_kernels)


def _for_markers(side: SideFiles, assembly: Assembly) -> list[Message]:
    lacking = []
    spans = assembly.spans
    streamed = spans.origin == Origin.STREAMED
    if not assembly.has_own_markers:
        lacking.append(Message("advice.only_lone_marks") if assembly.lone_marks else why_no_markers(side))
    elif filtered := domain_filter(side):
        lacking.append(filtered)
    if streamed.any() and (spans.framework_start[streamed] < 0).all() and assembly.has_own_markers:
        lacking.append(Message("advice.no_framework"))
    if (spans.origin == Origin.HOST_ONLY).all():
        lacking.append(Message("advice.host_only"))
    return lacking


def _for_the_next_basis(side: SideFiles, platform: str, has_kernels: bool) -> list[Message]:
    if platform == "cpu":
        return []
    if not has_kernels:
        return [Message(f"advice.no_kernels.{platform}")]
    if side.setting("experimental_config", "_profiler_level") == "Level0":
        return [Message("advice.level0")]
    return []


def _cpu_is_off(side: SideFiles, recording: Recording) -> bool:
    activities = side.setting("common_config", "activities")
    if isinstance(activities, list) and activities:
        return not any("CPU" in str(activity) for activity in activities)
    is_from_framework = np.isin(recording.events.kind, (Kind.OPERATOR, Kind.ANNOTATION))
    return len(recording.kernels) > 0 and not is_from_framework.any()
