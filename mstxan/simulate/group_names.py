"""How a simulated capture names its communication groups and their operations."""

from __future__ import annotations

from dataclasses import dataclass

from mstxan.simulate.job import Job
from mstxan.simulate.stage import ALL_REDUCE, ALL_TO_ALL, BATCH, RECEIVE, SEND

_FIRST_HCCL_STREAM = 32
_ELEMENTS = {"dp": 268_435_456, "tp": 16_777_216, "pp": 4_194_304, "ep": 8_388_608}
LABELS = tuple(_ELEMENTS)


@dataclass(frozen=True)
class Spelling:
    framework: str
    exported: str


SPELLINGS = {
    ALL_REDUCE: Spelling("c10d::allreduce_", "hcom_allReduce_"),
    ALL_TO_ALL: Spelling("c10d::alltoall_base_", "hcom_alltoall_"),
    SEND: Spelling("c10d::send", "hcom_send_"),
    RECEIVE: Spelling("c10d::recv_", "hcom_receive_"),
    BATCH: Spelling("npu::batch_isend_irecv", "hcom_batchSendRecv_"),
}


def group_name(job: Job, label: str, rank: int) -> str:
    first_member = job.group(label, rank)[0]
    return f"group_name_{len(LABELS) * first_member + LABELS.index(label)}"


def hccl_stream(label: str) -> int:
    return _FIRST_HCCL_STREAM + LABELS.index(label)


def element_count(job: Job, operation: str, label: str) -> int:
    if (operation, label) == (ALL_REDUCE, "pp"):
        return 1  # The gradient norm.
    parts = max(job.buckets, 1) if label == "dp" else 1
    return _ELEMENTS[label] // parts


def exported_name(op_type: str, group: str, sequence: int) -> str:
    """As `hcom_allReduce__612_4_1`, whose first number is the end of msprof's hash of the group's name."""
    high = low = 0
    for byte in group.encode():
        high = (high * 29 + byte) % 2**32
        low = (low * 131 + byte) % 2**32
    return f"{op_type}_{(high << 32 | low) % 1000:03}_{sequence}_1"
