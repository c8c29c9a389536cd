"""A simulated capture's folder and the small files beside its data."""

from __future__ import annotations

import json
from pathlib import Path

from mstxan.simulate.capture import SimulatedCapture
from mstxan.simulate.group_names import LABELS, group_name

STARTED = "20260505165320000"


def metadata(capture: SimulatedCapture) -> dict[str, object]:
    job, rank = capture.job, capture.rank
    entries: dict[str, object] = {
        "simulated": True,
        "ENV_VARIABLES": {"ASCEND_LAUNCH_BLOCKING": "", "HCCL_ALGO": "", "TASK_QUEUE_ENABLE": "1"},
    }
    if job.distributed_args:
        entries["distributed_args"] = {
            "tensor_model_parallel_size": job.tp,
            "pipeline_model_parallel_size": job.pp,
            "data_parallel_size": job.dp,
            "rank": rank,
            "world_size": job.ranks,
        }
    if job.group_info:
        groups = {label: job.group(label, rank) for label in LABELS if label != "ep" or job.experts}
        entries["parallel_group_info"] = {
            group_name(job, label, rank): {
                "group_name": label,
                "group_rank": ranks.index(rank),
                "global_ranks": list(ranks),
            }
            for label, ranks in groups.items()
            if len(ranks) > 1
        }
    return entries


def write_torch_folder(capture: SimulatedCapture, parent: Path, export_type: str) -> Path:
    """Write the side files of a torch_npu capture, and return the folder for its data."""
    job = capture.job
    folder = parent / f"{capture.host}_{capture.pid}_{STARTED}_ascend_pt"
    schedule = {"wait": 0, "active": job.steps, "warmup": 0, "repeat": 1, "skip_first": job.first_step}
    has_operators = bool((capture.queued.kernel > 0).any())
    info = {
        "config": {
            "common_config": {
                "activities": ["ProfilerActivity.CPU", "ProfilerActivity.NPU"],
                "schedule": schedule,
            },
            "experimental_config": {
                "_profiler_level": "Level1" if has_operators else "Level_none",
                "_mstx": True,
                "_export_type": [export_type],
            },
        },
        "torch_npu_version": "simulated",
        "cann_version": "simulated",
        "rank_id": capture.rank,
    }
    output = folder / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True, exist_ok=True)
    _write_json(folder / f"profiler_info_{capture.rank}.json", info)
    _write_json(folder / "profiler_metadata.json", metadata(capture))
    return output


def write_msprof_folder(capture: SimulatedCapture, parent: Path) -> Path:
    """The same for a bare msprof capture, with the metadata file that labels it and names its groups."""
    folder = parent / f"PROF_{capture.rank:06d}_{STARTED}_SIMULATED"
    output = folder / "mindstudio_profiler_output"
    output.mkdir(parents=True, exist_ok=True)
    (folder / "host").mkdir(exist_ok=True)
    info = {"rank_id": capture.rank, "hostUid": capture.host_uid, "hostname": capture.host}
    _write_json(folder / "host" / "info.json", info | {"pid": str(capture.pid), "pid_name": "python"})
    _write_json(folder / "profiler_metadata.json", metadata(capture))
    return output


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value), encoding="utf-8")
