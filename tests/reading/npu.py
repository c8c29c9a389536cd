"""One hand-built NPU capture, which can be written as a database or as a timeline."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

from tests.traces.timeline import DEVICE, EPOCH, HCCL, HOST, MAIN, QUEUE, piece

NONE = 4_294_967_295
LINKS = {"ON_CHIP": 0, "HCCS": 1, "ROCE": 3, "INVALID_TYPE": 65_535}
DATA_TYPES = {"FP32": 4, "BFP16": 11, "INVALID_TYPE": 65_534}


class Npu:
    """Times are ns after EPOCH."""

    def __init__(self):
        self.rows = defaultdict(list)
        self.events = [piece("ProfilerStep#1", MAIN, MAIN, 0, 10**6, "cpu_op")]
        self._texts = {}
        self._ids = 0
        self._op_types = {}
        self._row("STEP_TIME", (0, 10**6), id=1)

    def op(self, name, start, end, sequence=-1, connection=None, category="cpu_op"):
        thread = QUEUE if category == "dequeue" else MAIN
        key = None if connection is None else self._new_id()
        if key:
            self.rows["CONNECTION_IDS"].append({"id": key, "connectionId": connection})
        fields = {"name": self._text(name), "connectionId": key, "sequenceNumber": sequence, "type": 50_001}
        self._row("PYTORCH_API", (start, end), globalTid=thread, **fields)
        args = {"Sequence number": sequence, "correlation_id": connection}
        self.events.append(piece(name, MAIN, thread, start, end, category, **args))
        return self

    def call(self, name, start, end, thread=QUEUE):
        """Returns its connection id."""
        connection = self._new_id()
        level, number, prefix = ("node", 10_000, "Node") if name == "launch" else ("acl", 20_000, "AscendCL")
        fields = {"name": self._text(name), "type": number, "connectionId": connection}
        self._row("CANN_API", (start, end), globalTid=thread, **fields)
        self.events.append(
            piece(f"{prefix}@{name}", HOST, thread, start, end, level=level, connection_id=connection)
        )
        return connection

    def launch(self, at, op="aclnnMm"):
        """An operator's way through the task queue, with none of the exporter's links."""
        queue_id = 10**9 + self._new_id()
        self.op(op, at, at + 10)
        self.op(f"Enqueue@{op}", at + 1, at + 2, connection=queue_id, category="enqueue")
        self.op(f"Dequeue@{op}", at + 20, at + 40, connection=queue_id, category="dequeue")
        return self.call("launch", at + 25, at + 30)

    def task(
        self, kind, start, end, connection=-1, stream=2, model=NONE, task=None, name=None, in_trace=True
    ):
        task = task or self._new_id()
        fields = {"connectionId": connection, "globalTaskId": task, "streamId": stream, "modelId": model}
        self._row("TASK", (start, end), deviceId=3, taskType=self._text(kind), **fields)
        args = {"Task Type": kind, "Physic Stream Id": stream, "Model Id": model, "Task Id": task}
        if in_trace:
            self.events.append(
                piece(name or kind, DEVICE, stream, start, end, connection_id=connection, **args)
            )
        return task

    def kernel(self, name, start, end, connection, op_type="N/A", **task):
        task = self.task("AI_CORE", start, end, connection, name=name, **task)
        info = {"globalTaskId": task, "name": self._text(name), "opType": self._text(op_type)}
        if info not in self.rows["COMPUTE_TASK_INFO"]:
            self.rows["COMPUTE_TASK_INFO"].append(info)
        self._op_types[name] = op_type
        return self

    def collective(self, name, start, end, connection, planes=(), data_type="FP32", model=NONE):
        """Each plane is a list of (type, start, end, peer), with its link and size unless it only signals."""
        op = self._new_id()
        fields = {"opName": self._text(name), "groupName": self._text("tp_0"), "connectionId": connection}
        self._row(
            "COMMUNICATION_OP", (start, end), opId=op, count=10, dataType=DATA_TYPES[data_type], **fields
        )
        self.task("AI_CORE", start, end, connection, stream=4, model=model, in_trace=False)
        args = {"count": 10, "data_type": data_type, "alg_type": "MESH", "model id": model}
        self.events.append(piece(name, HCCL, 0, start, end, connection_id=connection, **args))
        for plane, pieces in enumerate(planes):
            for kind, first, last, peer, *rest in pieces:
                link, size = rest or ("INVALID_TYPE", 0)
                task = self.task("SDMA", first, last, connection, stream=4)
                fields = {"globalTaskId": task, "opId": op, "taskType": self._text(kind), "planeId": plane}
                self.rows["COMMUNICATION_TASK_INFO"].append(
                    fields | {"srcRank": 0, "dstRank": peer, "size": size, "linkType": LINKS[link]}
                )
                args = {"src rank": 0, "dst rank": peer, "size(Byte)": size, "link type": link}
                self.events.append(piece(kind, HCCL, 1 + plane, first, last, **args))
        return self

    def write(self, folder, form, cpu=True):
        return self._database(folder, cpu) if form == "db" else self._timeline(folder, cpu)

    def _database(self, folder, cpu):
        path = folder / "ascend_pytorch_profiler_0.db"
        strings = [{"id": number, "value": text} for text, number in self._texts.items()]
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            for table, rows in (self.rows | {"STRING_IDS": strings}).items():
                if cpu or table not in ("PYTORCH_API", "CONNECTION_IDS", "STEP_TIME"):
                    database.execute(f"CREATE TABLE {table}({','.join(rows[0])})")
                    places = ",".join(f":{column}" for column in rows[0])
                    database.executemany(f"INSERT INTO {table} VALUES ({places})", reversed(rows))
        return path

    def _timeline(self, folder, cpu):
        track = {"ph": "M", "name": "thread_name", "pid": HCCL, "tid": 0}
        events = [event for event in self.events if cpu or event["pid"] != MAIN]
        path = folder / "trace_view.json"
        path.write_text(json.dumps([track | {"args": {"name": "Group tp_0 Communication"}}, *events]))
        lines = ["Name,Type", *map(",".join, self._op_types.items())]
        (folder / "kernel_details.csv").write_text("\n".join(lines) + "\n")
        return path

    def _row(self, table, interval, **fields):
        self.rows[table].append({"startNs": EPOCH + interval[0], "endNs": EPOCH + interval[1], **fields})

    def _text(self, text):
        return self._texts.setdefault(text, len(self._texts))

    def _new_id(self):
        self._ids += 1
        return self._ids
