"""Long captures, made by repeating the steps of short real ones.

    python benchmarks/repeat_real.py KIND OUT [--repeats N] [--ranks N] [--samples DIR]

KIND is `db` (the step of samples/ddp-db), `text` (that of samples/ddp-text) or `kineto` (the three steps of
samples/kineto/nccl_parser_config). Each copy gets its own times, ids, step numbers and collective numbers, so
every total of the result is the sample's times the repeats. The samples hold one or two ranks, which the
others repeat.
"""

import argparse
import gzip
import json
import re
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
KINETO_SAMPLE = "kineto/nccl_parser_config/nccl_data.json.gz"
OUTPUT = "ASCEND_PROFILER_OUTPUT"
ASCEND_PERIOD_NS = 200_000_000
"""Longer than the step of either Ascend sample, and the same for all ranks, so that they stay in step."""
STEP_NAME = re.compile(r"(ProfilerStep#)(\d+)()")
COLLECTIVE_NAME = re.compile(r"(hcom_\w+_\d+_)(\d+)(_\d+)")

# The tables that the breakdown reads, and which of their columns move with each copy.
REPEATED_TABLES = {
    "TASK": {"startNs": "time", "endNs": "time", "connectionId": "id", "globalTaskId": "id"},
    "COMPUTE_TASK_INFO": {"globalTaskId": "id"},
    "COMMUNICATION_OP": {
        "startNs": "time",
        "endNs": "time",
        "connectionId": "id",
        "opId": "id",
        "opName": "name",
    },
    "COMMUNICATION_TASK_INFO": {"globalTaskId": "id", "opId": "id", "name": "name"},
    "CANN_API": {"startNs": "time", "endNs": "time", "connectionId": "id"},
    "PYTORCH_API": {"startNs": "time", "endNs": "time", "connectionId": "id", "name": "name"},
    "CONNECTION_IDS": {"id": "id", "connectionId": "id"},
    "STEP_TIME": {"id": "step", "startNs": "time", "endNs": "time"},
    "MEMORY_RECORD": {"timestamp": "time"},
}
SUMMARY_TABLES = ("StepTraceTime", "CommAnalyzerTime", "CommAnalyzerBandwidth", "CommAnalyzerMatrix")
DATABASE_ID_STRIDE = 20_000
"""More than the spread of any kind of id in the sample."""
FIRST_NEW_STRING = 1 << 32


def renumbered(name, copy, steps, collectives):
    """A step's or a collective's name in a later copy, given how many of each one copy has."""
    for pattern, stride in ((STEP_NAME, steps), (COLLECTIVE_NAME, collectives)):
        if match := pattern.fullmatch(name):
            return f"{match[1]}{int(match[2]) + copy * stride}{match[3]}"
    return name


def repeat_database(source, target, repeats, rank):
    shutil.copyfile(source, target)
    with closing(sqlite3.connect(target)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        database.execute("UPDATE RANK_DEVICE_MAP SET rankId = ?", [rank])
        (collectives,) = database.execute("SELECT count(*) FROM COMMUNICATION_OP").fetchone()
        strings = database.execute("SELECT id, value FROM STRING_IDS").fetchall()
        numbered = [(number, text) for number, text in strings if renumbered(text, 1, 1, 1) != text]
        new_name = " ".join(
            f"WHEN {number} THEN {FIRST_NEW_STRING + place} + :copy * {len(numbered)}"
            for place, (number, _) in enumerate(numbered)
        )
        moves = {
            "time": f"{{0}} + :copy * {ASCEND_PERIOD_NS}",
            "id": f"CASE WHEN {{0}} < 0 THEN {{0}} ELSE {{0}} + :copy * {DATABASE_ID_STRIDE} END",
            "step": "{0} + :copy",
            "name": f"CASE {{0}} {new_name} ELSE {{0}} END",
        }
        for table, moved in REPEATED_TABLES.items():
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = [
                moves[moved[column]].format(column) if column in moved else column for column in columns
            ]
            database.execute(f"CREATE TEMP TABLE original AS SELECT * FROM {table}")
            database.executemany(
                f"INSERT INTO {table} SELECT {', '.join(values)} FROM original",
                [{"copy": copy} for copy in range(1, repeats)],
            )
            database.execute("DROP TABLE original")
        database.executemany(
            "INSERT INTO STRING_IDS VALUES (?, ?)",
            [
                (FIRST_NEW_STRING + place + copy * len(numbered), renumbered(text, copy, 1, collectives))
                for copy in range(1, repeats)
                for place, (_, text) in enumerate(numbered)
            ],
        )
        database.commit()


def repeat_summaries(source, target, repeats):
    """torch_npu's own figures for each step and collective, which the vendor's tool reads."""
    shutil.copyfile(source, target)
    with closing(sqlite3.connect(target)) as database:
        (collectives,) = database.execute("SELECT count(*) FROM CommAnalyzerTime").fetchone()

        def moved(column, value, copy):
            if column == "step":
                return re.sub(r"\d+", lambda number: str(int(number[0]) + copy), value)
            if column == "start_timestamp":
                return value + copy * ASCEND_PERIOD_NS / 1000
            return renumbered(value, copy, 1, collectives) if column.endswith("op_name") else value

        for table in SUMMARY_TABLES:
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            rows = database.execute(f"SELECT * FROM {table}").fetchall()
            copies = (
                [moved(column, value, copy) for column, value in zip(columns, row, strict=True)]
                for copy in range(1, repeats)
                for row in rows
            )
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", copies)
        database.commit()


class Template:
    """A trace's events as text, cut at each value that changes from copy to copy."""

    ID_KEYS = ("id", "correlation", "correlation_id", "connection_id", "External id", "Ev Idx")
    ID_STRIDE = 1_000_000
    _HOLE = "\ue000"

    def __init__(self, events, period_ns, indent):
        self._period_ns = period_ns
        names = [event.get("name", "") for event in events if event["ph"] == "X"]
        self._steps = len(set(filter(STEP_NAME.fullmatch, names)))
        self._collectives = len(set(filter(COLLECTIVE_NAME.fullmatch, names)))
        self._fillers = []
        texts = [
            json.dumps(self._with_holes(event), indent=indent, ensure_ascii=False, default=float)
            for event in events
        ]
        if indent is not None:  # Kineto breaks its lines between fields, but never within a list.
            texts = [re.sub(r"(?<=[\[,])\n +(?! *\"[^\"]*\":)|\n +(?=\])", "", text) for text in texts]
        self._format = ",\n".join(texts).replace("%", "%%").replace(f'"{self._HOLE}"', "%s")

    def copy(self, number):
        return self._format % tuple(fill(number) for fill in self._fillers)

    def _with_holes(self, fields):
        result = {}
        for key, value in fields.items():
            if filler := self._filler(key, value):
                self._fillers.append(filler)
                result[key] = self._HOLE
            else:
                result[key] = self._with_holes(value) if key == "args" else value
        return result

    def _filler(self, key, value):
        quote = '"' if isinstance(value, str) else ""
        if key == "ts":
            start = round(Decimal(value) * 1000)
            return lambda copy: quote + microseconds(start + copy * self._period_ns) + quote
        if key in self.ID_KEYS and str(value).isdecimal():
            # Some flows have a time or a shifted connection id as their id.
            stride = self.ID_STRIDE if int(value) < self.ID_STRIDE else self._period_ns + 1
            return lambda copy: f"{quote}{int(value) + copy * stride}{quote}"
        if key == "name" and renumbered(value, 1, 1, 1) != value:
            return lambda copy: f'"{renumbered(value, copy, self._steps, self._collectives)}"'
        return None


def microseconds(nanoseconds):
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03d}"


def write_events(file, events, period_ns, repeats, indent=None):
    """Metadata once, and everything else in each copy."""
    once = [event for event in events if event["ph"] == "M" or event.get("cat") == "Trace"]
    repeated = [event for event in events if event["ph"] != "M" and event.get("cat") != "Trace"]
    template = Template(repeated, period_ns, indent)
    file.write("[" + ",".join(json.dumps(event, default=float) for event in once))
    for copy in range(repeats):
        file.write(",\n" + template.copy(copy))
    file.write("]")


def repeat_timeline(source, target, repeats):
    with target.open("w") as file:
        write_events(file, json.loads(source.read_text(), parse_float=Decimal), ASCEND_PERIOD_NS, repeats)
    # Op types are looked up by name, so one step's table serves every copy.
    shutil.copyfile(source.with_name("kernel_details.csv"), target.with_name("kernel_details.csv"))


def repeat_kineto(source, target, repeats, rank):
    trace = json.loads(gzip.decompress(source.read_bytes()), parse_float=Decimal)
    events = trace.pop("traceEvents")
    slices = [event for event in events if event["ph"] == "X" and event["cat"] != "Trace"]
    extent = max(event["ts"] + event["dur"] for event in slices) - min(event["ts"] for event in slices)
    trace["distributedInfo"]["rank"] = rank
    with target.open("w") as file:
        file.write(json.dumps(trace, default=float).removesuffix("}") + ', "traceEvents": ')
        write_events(file, events, (int(extent) + 1) * 1000, repeats, indent=1)
        file.write("}")


def generate(kind, folder, repeats, ranks=1, samples=SAMPLES):
    """Writes one capture per rank, and returns their exports."""
    exports = []
    for rank in range(ranks):
        if kind == "kineto":
            folder.mkdir(parents=True, exist_ok=True)
            exports.append(folder / f"rank{rank}.pt.trace.json")
            repeat_kineto(samples / KINETO_SAMPLE, exports[-1], repeats, rank)
            continue
        real = rank % 2
        source, capture = samples / f"ddp-{kind}" / f"rank{real}_ascend_pt", folder / f"rank{rank}_ascend_pt"
        (capture / OUTPUT).mkdir(parents=True, exist_ok=True)
        info = json.loads((source / f"profiler_info_{real}.json").read_text())
        (capture / f"profiler_info_{rank}.json").write_text(json.dumps(info | {"rank_id": rank}))
        if kind == "db":
            exports.append(capture / OUTPUT / f"ascend_pytorch_profiler_{rank}.db")
            repeat_database(
                source / OUTPUT / f"ascend_pytorch_profiler_{real}.db", exports[-1], repeats, rank
            )
            repeat_summaries(source / OUTPUT / "analysis.db", capture / OUTPUT / "analysis.db", repeats)
        else:
            exports.append(capture / OUTPUT / "trace_view.json")
            repeat_timeline(source / OUTPUT / "trace_view.json", exports[-1], repeats)
    return exports


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=["db", "text", "kineto"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--samples", type=Path, default=SAMPLES)
    options = parser.parse_args()
    for export in generate(options.kind, options.out, options.repeats, options.ranks, options.samples):
        print(f"{export}: {export.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
