"""Files that people take for profiles, but that mstxan does not read. A refusal names them."""

from __future__ import annotations

import re
from pathlib import Path

from mstxan.read.formats import read_head
from mstxan.text import Message

_BY_NAME = (
    ("nsight", r".*\.(nsys-rep|qdrep|qdstrm|nvvp|nvprof)"),
    ("nsight_compute", r".*\.(ncu-rep|nsight-cuprof-report)"),
    ("tensorboard", r".*\.xplane\.pb|events\.out\.tfevents\..*"),
    ("perfetto", r".*\.(pftrace|perfetto-trace)"),
    ("rocprof", r".*\.rpd|.*_kernel_trace\.csv"),
    ("python", r".*\.(prof|pstats|speedscope\.json)"),
    ("workbook", r".*\.(xlsx|xlsm|xlsb|xls|ods|et)"),
    ("archive", r".*\.(7z|rar|zst)"),
    (
        "other_table",
        r"(op_statistic|api_statistic|operator_details|operator_memory|memory_record|npu_module_mem"
        r"|task_time|l2_cache|communication_statistic|step_trace)(_\d+)*\.csv"
        r"|(cluster_)?communication_(matrix|group)\.json",
    ),
)
_PATTERNS = [(kind, re.compile(rf"(?:{pattern})(?:\.gz)?", re.IGNORECASE)) for kind, pattern in _BY_NAME]
_DATABASES = (".sqlite", ".sqlite3", ".db")
_TABLES = {
    "nsight": (b"NVTX_EVENTS", b"CUPTI_ACTIVITY_KIND", b"StringIds", b"TARGET_INFO_"),
    "rocprof": (b"rocpd_",),
}


def unread_kind(file: Path) -> Message | None:
    """What the file is, with a remedy, if it is of a known kind."""
    kind = next((kind for kind, pattern in _PATTERNS if pattern.fullmatch(file.name)), None)
    if kind is None and file.name.lower().endswith(_DATABASES):
        try:
            head = read_head(file)
        except OSError:
            return None
        kind = next((kind for kind, tables in _TABLES.items() if any(name in head for name in tables)), None)
    return Message(f"unread.{kind}") if kind else None
