"""Databases written row by row, for cases whose every timestamp a test wants to choose."""

import json
import sqlite3

from tests.support import mstxan, read_csv, read_summary

EPOCH = 1_778_000_000_000_000_123
MAIN, QUEUE, OTHER = (4242 << 32 | tid for tid in (4242, 4300, 4301))
_TABLES = {
    "MSTX_EVENTS": "startNs, endNs, eventType, message, globalTid, domainId, connectionId",
    "TASK": "startNs, endNs, deviceId, connectionId",
    "PYTORCH_API": "startNs TEXT, endNs TEXT, globalTid, connectionId, name, type",
    "CONNECTION_IDS": "id, connectionId",
    "CANN_API": "startNs, endNs, type, globalTid, connectionId, name",
    "COMMUNICATION_OP": "opName, startNs, endNs, connectionId, groupName, count",
    "STEP_TIME": "id, startNs, endNs",
    "HOST_INFO": "hostUid, hostName",
    "RANK_DEVICE_MAP": "rankId, deviceId",
    "META_DATA": "name, value",
    "STRING_IDS": "id INTEGER PRIMARY KEY, value TEXT",
}
LAYER_COLUMNS = ["FrameworkDuration(Us)", "CannDuration(Us)", "DeviceDuration(Us)"]


class Capture:
    """Times are ns after `epoch`."""

    def __init__(self, rank=0, host="node0", device=0, epoch=EPOCH, queue=True, plain_enqueue=False):
        self.rank, self.epoch, self.queue, self.plain_enqueue = rank, epoch, queue, plain_enqueue
        self.device = device
        self.rows = {table: [] for table in _TABLES}
        self.rows["HOST_INFO"].append((host, host))
        self.rows["RANK_DEVICE_MAP"].append((-1 if rank is None else rank, device))
        self._next_id = 1

    def text(self, value):
        """A new id each time, as one text can have several."""
        self.rows["STRING_IDS"].append((len(self.rows["STRING_IDS"]), value))
        return len(self.rows["STRING_IDS"]) - 1

    def step(self, number, start, end):
        self.rows["STEP_TIME"].append((number, self.epoch + start, self.epoch + end))
        return self

    def meta(self, **values):
        self.rows["META_DATA"] += [(name, json.dumps(value)) for name, value in values.items()]
        return self

    def op(self, name, start, end, thread=MAIN, connection=None, kind=50001):
        key = None
        if connection is not None:
            key = len(self.rows["CONNECTION_IDS"])
            self.rows["CONNECTION_IDS"].append((key, connection))
        times = (str(self.epoch + start), str(self.epoch + end))
        self.rows["PYTORCH_API"].append((*times, thread, key, self.text(name), kind))
        return self

    def call(self, op, framework, cann, thread=MAIN, queue=QUEUE, length=4):
        self.op(op, framework, framework + length, thread)
        if self.queue:
            link = 5 * 2**28 + self._new_id()
            self.op(
                "Enqueue" if self.plain_enqueue else f"Enqueue@{op}",
                framework + 1,
                framework + 2,
                thread,
                link,
                50002,
            )
            self.op(f"Dequeue@{op}", cann - 1, cann + length - 3, queue, link, 50002)
        return self

    def event(
        self,
        message,
        start,
        end,
        kind=2,
        thread=MAIN,
        domain="default",
        device=(),
        connection=None,
        card=None,
    ):
        """A bare MSTX row: host-only, unless it has `device` intervals."""
        connection = connection or 4_000_000_001 + self._new_id()
        domain_id = domain if isinstance(domain, int) else self.text(domain)
        row = (self.epoch + start, None if end is None else self.epoch + end, kind, self.text(message))
        self.rows["MSTX_EVENTS"].append((*row, thread, domain_id, connection))
        card = self.device if card is None else card
        self.rows["TASK"] += [(self.epoch + a, self.epoch + b, card, connection) for a, b in device]
        return self

    def range(self, message, framework, cann, *device, thread=MAIN, end_queue=QUEUE, **event):
        self.call("mstx_range_start_op", framework[0], cann[0], thread)
        self.call("mstx_range_end_op", framework[1], cann[1], thread, end_queue)
        return self.event(message, *cann, thread=QUEUE if self.queue else thread, device=device, **event)

    def mark(self, message, framework, cann, *device, kind=0, thread=MAIN):
        self.call("mstx_mark_op", framework, cann, thread)
        return self.event(message, cann, cann, kind, QUEUE, device=[(at, at) for at in device])

    def launch(self, name, framework, cann, device, thread=MAIN):
        connection = self._new_id()
        self.op(name, *framework, thread, connection)
        launch = (self.epoch + cann[0], self.epoch + cann[1], 10000, QUEUE, connection, self.text("launch"))
        self.rows["CANN_API"].append(launch)
        self.rows["TASK"].append((self.epoch + device[0], self.epoch + device[1], self.device, connection))
        return self

    def collective(self, name, cann, device, group="group_name_1"):
        connection = self._new_id()
        self.rows["CANN_API"].append(
            (self.epoch + cann[0], self.epoch + cann[1], 10000, QUEUE, connection, 0)
        )
        times = (self.epoch + device[0], self.epoch + device[1])
        self.rows["COMMUNICATION_OP"].append((self.text(name), *times, connection, self.text(group), 64))
        return self

    def write(self, folder, name=None, without=()):
        """As a torch_npu capture under `folder`, or at `folder / name`. Empty tables are not created."""
        suffix = "" if self.rank is None else f"_{self.rank}"
        stem = f"r{self.rank}d{self.device}_{self.epoch}_ascend_pt"
        file = folder / (name or f"{stem}/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler{suffix}.db")
        file.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(file)
        database.execute("PRAGMA synchronous = OFF")
        with database:
            for table, rows in self.rows.items():
                if rows and table not in without:
                    database.execute(f"CREATE TABLE {table}({_TABLES[table]})")
                    marks = ",".join("?" * len(rows[0]))
                    database.executemany(f"INSERT INTO {table} VALUES ({marks})", reversed(rows))
        database.close()
        return file

    def _new_id(self):
        self._next_id += 1
        return self._next_id


def simple(rank=0, steps=(1, 2), **options):
    """Each step has a `forward` of 4000 + rank, 4500 and 7000 ns."""
    capture = Capture(rank, **options)
    for at, number in zip(range(0, 10**9, 10_000), steps, strict=False):
        capture.step(number, at, at + 10_000)
        capture.range(
            "forward", (at + 1000, at + 5000 + (rank or 0)), (at + 1250, at + 5750), (at + 2000, at + 9000)
        )
    return capture


class Output:
    def __init__(self, folder, result):
        self.folder, self.stdout, self.stderr = folder, result.stdout, result.stderr
        self.marks = read_csv(folder / "mark_stats.csv")
        self.steps = read_csv(folder / "steps.csv")
        self.summary = read_summary(folder)
        self.problems = self.summary["problems"]
        self.notes = " ".join(self.summary["notes"])

    def times(self, *keys):
        """Name, or the given columns -> the three durations in ns, None where blank."""
        table = self.marks.set_index(list(keys or ["Name"]))[LAYER_COLUMNS]
        assert table.index.is_unique
        return {key: tuple(None if v != v else round(v * 1000) for v in row) for key, row in table.iterrows()}


def analyzed(out, *args, status=0):
    return Output(out, mstxan("analyze", *args, "-o", out, "--jobs", 1, status=status))
