"""`analysis.db` and `cluster_analysis.db`, which hold the step table and the collectives' times."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import Group
from mstxan.model.table import MISSING, Floats, Ints, Strings, encodable
from mstxan.read.database.sqlite_file import Database, open_database
from mstxan.read.summaries.communication_json import (
    TOTALS,
    calls_by_rank,
    calls_of,
    groups_by_links,
    groups_used,
)
from mstxan.read.summaries.kinds import CLUSTER_TABLES, RANK_TABLES, SummaryKind
from mstxan.read.summaries.sources import LONGEST_NS, Ops, SummarySource, identifier
from mstxan.read.summaries.step_table import figure_sources, figures_of, ranks_in, stages_of
from mstxan.read.text_file import json_value
from mstxan.text import Message

_STEP_TABLES = ("StepTraceTime", "ClusterStepTraceTime")
_CALL_TABLES = ("CommAnalyzerTime", "ClusterCommunicationTime", "ClusterCommAnalyzerTime")
_GROUP_TABLES = ("CommunicationGroup", "CommunicationGroupMapping")
_FIGURES = ("computing", "communication_not_overlapped", "overlapped", "free")


def has_cluster_tables(file: Path) -> bool:
    try:
        with open_database(file) as database:
            return any(map(database.has, CLUSTER_TABLES))
    except MstxanError:
        # Reading it will say what is wrong.
        return True


def read_database(file: Path, kind: SummaryKind, strings: Strings) -> list[SummarySource]:
    with open_database(file) as database:
        if not any(map(database.has, (*RANK_TABLES, *CLUSTER_TABLES))):
            raise MstxanError(Message("summaries.no_tables", file=file.name))
        sources = _with_figures(database, file, kind)
        calls = _calls(database, file, strings)
        groups, places, metadata = _groups(database), _hosts_and_devices(database), _metadata(database)

    with_figures = {source.rank for source in sources}
    sources += [SummarySource(file, kind, rank) for rank in calls if rank not in with_figures]
    if kind is SummaryKind.ANALYSIS_DB and len(sources) > 1:
        # The process drove several devices, and its collectives do not say which they ran on.
        calls = {}
    completed = []
    for source in sources:
        own_calls = calls.pop(source.rank, Ops.of())
        host, device = places.get(source.rank, ("", source.device))
        source = replace(source, calls=own_calls, groups=groups_used(own_calls, groups, strings))
        completed.append(
            replace(source, host=host, device=device, metadata=metadata, problems=database.problems)
        )
    return completed


def _with_figures(database: Database, file: Path, kind: SummaryKind) -> list[SummarySource]:
    table = next(filter(database.has, _STEP_TABLES), None)
    if not table:
        return []
    steps, types, indices, devices, *sums = _columns(
        database, table, "step", "type", "index", "deviceId", *_FIGURES
    )
    times = [_numbers(column) * 1e3 for column in sums]
    in_ns = (
        np.where(np.abs(time) < LONGEST_NS, time, -LONGEST_NS).round().astype(np.int64) for time in times
    )
    figures = figures_of(_identifiers(steps), *in_ns)
    is_stage = np.array([text == "stage" for text in types], bool)
    usable = figures.is_possible() & ~is_stage
    if damaged := int((~usable & ~is_stage).sum()):
        database.problems.append(Message("summaries.bad_figures", file=file.name, count=damaged))

    stages = stages_of(index for index, of_stage in zip(indices, is_stage, strict=True) if of_stage)
    rank, device = _identifiers(indices)[usable], _identifiers(devices)[usable]
    sources = figure_sources(file, kind, figures.take(usable), rank, device)
    return [replace(source, stage=stages.get(source.rank)) for source in sources]


def _calls(database: Database, file: Path, strings: Strings) -> dict[int | None, Ops]:
    table = next(filter(database.has, _CALL_TABLES), None)
    if not table:
        return {}
    elapsed = "elapse_time" if database.has(table, "elapse_time") else "elapsed_time"
    wanted = ("rank_id", "step", "hccl_op_name", "group_name", "start_timestamp", elapsed, "transit_time")
    ranks, steps, names, groups, *times = _columns(database, table, *wanted)
    is_call = np.array([not name.startswith(TOTALS) for name in names], bool)
    codes = [strings.codes([encodable(text) for text in column]) for column in (names, groups)]
    calls = calls_of(_identifiers(steps), codes[0], codes[1], np.stack([_numbers(time) for time in times]))
    try:
        return calls_by_rank(file, calls.take(is_call), _identifiers(ranks)[is_call], database.problems)
    except MstxanError as error:
        database.problems.append(error.message)
        return {}


def _groups(database: Database) -> dict[str, Group]:
    """A rank's own file shows a group's least size by its links. The cluster's file lists the members."""
    groups = groups_by_links(
        zip(*_columns(database, "CommAnalyzerMatrix", "group_name", "dst_rank"), strict=True)
    )
    for table in _GROUP_TABLES:
        columns = _columns(database, table, "group_name", "rank_set", "pg_name")
        for name, rank_set, label in zip(*columns, strict=True):
            groups[name] = Group(encodable(label), ranks_in(rank_set))
    return groups


def _hosts_and_devices(database: Database) -> dict[int | None, tuple[str, int | None]]:
    hosts = dict(zip(*_columns(database, "HostInfo", "hostUid", "hostName"), strict=True))
    columns = _columns(database, "RankDeviceMap", "rankId", "deviceId", "hostUid")
    places: dict[int | None, tuple[str, int | None]] = {}
    for rank, device, host in zip(*columns, strict=True):
        number = identifier(device)
        places[identifier(rank)] = encodable(hosts.get(host, "")), None if number == MISSING else number
    return places


def _metadata(database: Database) -> dict[str, object]:
    stated = dict(zip(*_columns(database, "ClusterBaseInfo", "key", "value"), strict=True))
    return {key: json_value(stated[key]) for key in ("distributed_args",) if key in stated}


def _columns(database: Database, table: str, *names: str) -> list[list[str]]:
    """As text, and blank where the table lacks a column."""
    selected = [_as_text(name) if database.has(table, name) else "''" for name in names]
    rows = database.texts(table, selected)
    return [[row[place] for row in rows] for place in range(len(names))]


def _as_text(column: str) -> str:
    # SQLite's own conversion keeps 15 digits, and a timestamp has 16 before its point.
    return f"CASE typeof([{column}]) WHEN 'real' THEN printf('%!.20g', [{column}]) ELSE [{column}] END"


def _identifiers(texts: list[str]) -> Ints:
    known = {text: identifier(text) for text in set(texts)}
    return np.array([known[text] for text in texts], np.int64)


def _numbers(texts: list[str]) -> Floats:
    """NaN where a cell holds no number."""
    return np.array([_number(text) for text in texts], float)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
