"""A small data-parallel job, written as each of the profiler's summary tables. Times are in microseconds."""

import json
import random
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal

EPOCH = Decimal("1764246877073569.640")
GROUP = "3985310405473756128"
STEPS = range(10, 16)
TRANSFER = 3_000
STEP_HEADER = "Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble"
_KERNEL_HEADER = (
    "Device_id,Task ID,Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Block Dim"
)
_OP_HEADER = (
    "Device_id,Task ID,Stream ID,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),Block Dim"
)
_STEP_COLUMNS = "computing, communication_not_overlapped, overlapped, communication, free, stage, bubble"


@dataclass
class Rank:
    number: int
    rows: list
    """Step, name, op type, start and duration."""
    sums: dict
    """By step: compute, communication and idle time."""

    @property
    def calls(self):
        return [row for row in self.rows if row[1].startswith("hcom_")]

    def kernel_details(self, start=lambda time: f"{time}\t", device=True):
        lines = [f"{row[0]},{line}" for row, line in zip(self.rows, self._lines(start, device), strict=True)]
        return "\n".join([f"Step Id,{_KERNEL_HEADER}", *lines, ""])

    def op_summary(self):
        return "\n".join([_OP_HEADER, *self._lines(lambda time: f"{time}\t", True), ""])

    def figures(self):
        return {
            step: (compute, talk, 0, talk, idle, compute + talk + idle, 0)
            for step, (compute, talk, idle) in self.sums.items()
        }

    def step_trace_time(self):
        lines = [",".join(map(str, (step, *figures))) for step, figures in self.figures().items()]
        return "\n".join([f"Step,{STEP_HEADER}", *lines, ""])

    def communication(self):
        steps = {
            f"step{step}": {"p2p": {}, "collective": {"Total Op Info": _info(0, 1)}} for step in self.sums
        }
        for step, name, _, start, duration in self.calls:
            steps[f"step{step}"]["collective"][f"{name}@{GROUP}"] = _info(start, duration)
        return json.dumps(steps)

    def call_rows(self):
        return [
            (f"step{s}", name, GROUP, float(EPOCH + at), took / 1000) for s, name, _, at, took in self.calls
        ]

    def write(self, folder, *names):
        """The tables with these usual names. A pair gives one another name."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            usual, given = name if isinstance(name, tuple) else (name, name)
            if usual == "analysis.db":
                steps = [(str(step), *figures) for step, figures in self.figures().items()]
                calls = "step, hccl_op_name, group_name, start_timestamp, elapse_time"
                tables = {
                    f"StepTraceTime(step, {_STEP_COLUMNS})": steps,
                    f"CommAnalyzerTime({calls})": self.call_rows(),
                }
                _database(folder / given, tables)
            else:
                (folder / given).write_text(getattr(self, usual.partition(".")[0])())
        return folder

    def _lines(self, start, device):
        for task, (_, name, op_type, at, duration) in enumerate(self.rows):
            place, core = (
                ("N/A,N/A", "COMMUNICATION") if name.startswith("hcom_") else (f"{task},2", "AI_CORE")
            )
            card = self.number if device else ""
            yield f"{card},{place},{name},{op_type},{core},{start(EPOCH + at)},{duration},1"


def job(ranks=4, slow=None, seed=0):
    """Each step is 40 kernels and an all-reduce. The kernels of rank `slow` take 40% longer."""
    noise = random.Random(seed)
    made, opens = [Rank(number, [], {}) for number in range(ranks)], 0
    for count, step in enumerate(STEPS):
        arrivals = []
        for rank in made:
            now = opens
            for index in range(40):
                op_type, duration = ("MatMulV3", 900) if index % 2 else ("Add", 4)
                duration = round(duration * (1.4 if rank.number == slow else 1) * noise.uniform(0.99, 1.01))
                rank.rows.append((step, f"aclnnOp_Op_{op_type}", op_type, now, duration))
                now += duration + 1
            arrivals.append(now)
        end = max(arrivals) + TRANSFER
        gap = 0 if step == STEPS[-1] else 500
        for rank, arrival in zip(made, arrivals, strict=True):
            rank.rows.append(
                (step, f"hcom_allReduce__128_{count}_1", "hcom_allReduce_", arrival, end - arrival)
            )
            rank.sums[step] = (arrival - opens - 40, end - arrival, 40 + gap)
        opens = end + gap
    return made


def write_cluster(folder, ranks, stages, as_database):
    """What msprof-analyze leaves in `cluster_analysis_output`."""
    folder = folder / "cluster_analysis_output"
    folder.mkdir(parents=True)
    everyone = str(tuple(rank.number for rank in ranks))
    steps = [(step, "rank", rank.number, *row) for rank in ranks for step, row in rank.figures().items()]
    steps += [(step, "stage", str(stage), *[10**6] * 7) for step in STEPS for stage in stages]
    if as_database:
        calls = "rank_id, step, hccl_op_name, group_name, start_timestamp, elapsed_time"
        tables = {
            f'ClusterStepTraceTime(step, type, "index", {_STEP_COLUMNS})': steps,
            f"ClusterCommunicationTime({calls})": [
                (rank.number, *row) for rank in ranks for row in rank.call_rows()
            ],
            "CommunicationGroupMapping(type, rank_set, group_name, pg_name)": [
                ("collective", everyone, GROUP, "dp")
            ],
            "HostInfo(hostUid, hostName)": [("77", "node7")],
            "RankDeviceMap(rankId, deviceId, hostUid)": [(rank.number, rank.number, "77") for rank in ranks],
        }
        _database(folder / "cluster_analysis.db", tables)
        return folder
    lines = [",".join(f'"{cell}"' for cell in row) for row in steps]
    (folder / "cluster_step_trace_time.csv").write_text(
        "\n".join([f"Step,Type,Index,{STEP_HEADER}", *lines, ""])
    )
    by_step = {f"step{step}": {} for step in STEPS}
    for rank in ranks:
        for step, name, _, start, duration in rank.calls:
            by_step[f"step{step}"].setdefault(f"{name}@{GROUP}", {})[rank.number] = _info(start, duration)
    (folder / "cluster_communication.json").write_text(json.dumps({everyone: by_step}))
    return folder


def _info(start, duration):
    times = {
        "Start Timestamp(us)": float(EPOCH + start),
        "Elapse Time(ms)": duration / 1000,
        "Transit Time(ms)": 0,
    }
    return {"Communication Time Info": times, "Communication Bandwidth Info": {}}


def _database(path, tables):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA synchronous = OFF")
        for definition, rows in tables.items():
            database.execute(f"CREATE TABLE {definition}")
            places = ", ".join("?" * len(rows[0]))
            database.executemany(f"INSERT INTO {definition.partition('(')[0]} VALUES ({places})", rows)
        database.commit()
