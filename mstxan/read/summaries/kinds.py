"""Telling which summary table a file holds, by its name or by its contents."""

from __future__ import annotations

import re
from enum import Enum
from pathlib import Path

from mstxan.read.formats import read_head
from mstxan.read.sheets.header import column_key, find_header
from mstxan.read.text_file import decode_head


class SummaryKind(Enum):
    """Richest first. The value is its usual file name."""

    KERNEL_DETAILS = "kernel_details.csv"
    OP_SUMMARY = "op_summary.csv"
    ANALYSIS_DB = "analysis.db"
    COMMUNICATION = "communication.json"
    STEP_TRACE = "step_trace_time.csv"
    CLUSTER_DB = "cluster_analysis.db"
    CLUSTER_COMMUNICATION = "cluster_communication.json"
    CLUSTER_STEP_TRACE = "cluster_step_trace_time.csv"

    @property
    def of_all_ranks(self) -> bool:
        return self.value.startswith("cluster_")


KERNEL_COLUMNS = {
    SummaryKind.KERNEL_DETAILS: ("Name", "Start Time(us)", "Duration(us)", "Type", "Accelerator Core"),
    SummaryKind.OP_SUMMARY: ("Op Name", "Task Start Time(us)", "Task Duration(us)", "OP Type", "Task Type"),
}
"""A kernel's name, start, duration, op type and core type. The last two may be absent."""
STEP_COLUMNS = ("Computing", "Communication(Not Overlapped)", "Free")
RANK_TABLES = ("StepTraceTime", "CommAnalyzerTime")
CLUSTER_TABLES = ("ClusterStepTraceTime", "ClusterCommunicationTime", "ClusterCommAnalyzerTime")

_ASCEND_COLUMNS = ("Accelerator Core", "Task Type", "Wait Time(us)", "Block Dim", "Block Num", "Stream ID")
"""Other tools' tables have a name, a start and a duration too."""
_SQLITE = b"SQLite format 3\0"
_CLUSTER_JSON = re.compile(r'\s*\{\s*"(\(|p2p)')
_OP_SUMMARY_NAME = re.compile(r"op_summary(_slice_\d+)?(_\d+)*\.csv")
_RANK_WORD = re.compile(r"(?<![a-z])rank[-_ ]?(?:id[-_ ]?)?(\d{1,9})(?!\d|-\d)", re.IGNORECASE)
_NUMBERED_COPY = re.compile(
    r"(?:kernel_details|step_trace_time|communication|analysis)[-_]?(\d{1,6})\.[a-z.]+"
)


def kind_by_name(name: str) -> SummaryKind | None:
    name = name.lower().removesuffix(".gz")
    if _OP_SUMMARY_NAME.fullmatch(name):
        return SummaryKind.OP_SUMMARY
    # Other analyses, `mstx_sum` among them, write a `cluster_analysis.db` with none of these tables.
    usual = (kind for kind in SummaryKind if kind is not SummaryKind.CLUSTER_DB)
    return next((kind for kind in usual if kind.value == name), None)


def kind_by_contents(file: Path) -> SummaryKind | None:
    head = read_head(file)
    if head.startswith(_SQLITE):
        return _database_kind(file, head)
    text = decode_head(head)
    if '"Communication Time Info"' in text:
        return SummaryKind.CLUSTER_COMMUNICATION if _CLUSTER_JSON.match(text) else SummaryKind.COMMUNICATION
    if text.lstrip().startswith(('{"', "[{", "{\n", "[\n")):
        return None
    return _table_kind(text.splitlines())


def rank_in_name(name: str) -> int | None:
    """The 3 of `rank_3`, `kernel_details_rank3.csv` or `kernel_details_3.csv`."""
    match = _RANK_WORD.search(name) or _NUMBERED_COPY.fullmatch(name.lower())
    return int(match[1]) if match else None


def _table_kind(lines: list[str]) -> SummaryKind | None:
    if header := find_header(lines, STEP_COLUMNS, least=len(STEP_COLUMNS)):
        return SummaryKind.CLUSTER_STEP_TRACE if "index" in header.keys else SummaryKind.STEP_TRACE
    for kind, columns in KERNEL_COLUMNS.items():
        needed = columns[:3]
        header = find_header(lines, needed, least=len(needed))
        if header and any(column_key(name) in header.keys for name in _ASCEND_COLUMNS):
            return kind
    return None


def _database_kind(file: Path, head: bytes) -> SummaryKind | None:
    if any(table.encode() in head for table in CLUSTER_TABLES):
        return SummaryKind.CLUSTER_DB
    if any(table.encode() in head for table in RANK_TABLES):
        return SummaryKind.ANALYSIS_DB
    if file.name.lower() != SummaryKind.CLUSTER_DB.value:
        return None
    # Tables that were added late are described far into the file.
    from mstxan.read.summaries.databases import has_cluster_tables

    return SummaryKind.CLUSTER_DB if has_cluster_tables(file) else None
