"""A fake of torch_npu's C extension, which follows its `csrc/profiler` and takes notes for the tests."""

import enum
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from types import ModuleType, SimpleNamespace

from torch.autograd.profiler import record_function

RAW_STREAM = 0x7F00
_enter_record_function = record_function.__enter__


class Notes:
    def __init__(self):
        self.recording = False
        """Whether ranges are kept. A test may set it, as a tool outside the process would."""
        self.step = None
        self.open = {}
        self.ranges = []
        """Closed ranges, as (step, message, is on a stream)."""
        self.annotations = []
        self.stream_uses = 0
        self.config = None
        self.fails_in = None
        self.folder = None
        self.times = {}

    def names(self, step=None):
        return [message for at, message, _ in self.ranges if step in (None, at)]

    def call(self, name):
        if name == self.fails_in:
            raise RuntimeError(f"{name} is broken")


notes = Notes()


def __getattr__(name):
    """The parts that recording never uses only have to exist."""
    if name.startswith("__"):
        raise AttributeError(name)
    return type(name, (), {"__init__": lambda *args, **kwargs: None})


def _npu_getDeviceCount():
    return 1


def _npu_getDevice():
    return 0


def _npu_getCurrentStream(device):
    notes.stream_uses += 1
    return 1, 0, 20


class _NPUStreamBase:
    def __new__(cls, **fields):
        stream = super().__new__(cls)
        vars(stream).update(fields)
        return stream

    @property
    def npu_stream(self):
        """In the real one, this waits until the task queue is empty."""
        notes.stream_uses += 1
        return RAW_STREAM


def _range_start(message, is_on_stream):
    notes.call("range_start")
    if not notes.recording:
        return 0
    range_id = len(notes.times) + 1
    notes.times[range_id] = [message, time.time_ns(), None]
    notes.open[range_id] = (notes.step, message, is_on_stream)
    return range_id


def _range_end(range_id, domain="default"):
    notes.times[range_id][2] = time.time_ns()
    step, message, is_on_stream = notes.open.pop(range_id)
    dropped_by_cann = len(message.encode()) > 127 or message[0] in "=+-@"
    is_profilers_own = message.startswith("ProfilerStep#")
    if not dropped_by_cann and not is_profilers_own:
        notes.ranges.append((step, message, is_on_stream))


_mstx = SimpleNamespace(
    _range_start=lambda message, *stream_and_domain: _range_start(message, True),
    _range_start_on_host=lambda message, domain="default": _range_start(message, False),
    _range_end=_range_end,
)


class ProfilerActivity(enum.Enum):
    CPU = 0
    NPU = 1


def _init_profiler(path, activities):
    notes.call("init")
    notes.folder = Path(path)


def _start_profiler(config, activities):
    notes.call("start")
    notes.config = config | {"activities": {activity.name for activity in activities}}
    notes.recording = config["msprof_tx"]
    record_function.__enter__ = _note_annotation


def _note_annotation(annotation):
    """The real one hears of annotations through a callback in torch."""
    if annotation.name.startswith("ProfilerStep#"):
        notes.step = int(annotation.name.removeprefix("ProfilerStep#"))
    else:
        notes.annotations.append(annotation.name)
    return _enter_record_function(annotation)


def _stop_profiler():
    record_function.__enter__ = _enter_record_function
    notes.recording = False
    notes.call("stop")


def _finalize_profiler():
    """Write CANN's raw data. Here that is already a database, which the fake `msprof` only copies."""
    raw = notes.folder / "PROF_000001_20260101000000000_FAKE"
    for part in ("host", "device_0"):
        (raw / part / "data").mkdir(parents=True)
    closed = [(range_id, *times) for range_id, times in notes.times.items() if times[2]]
    with closing(sqlite3.connect(raw / "host/data/ranges")) as database, database:
        database.execute("CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT)")
        database.execute(
            "CREATE TABLE MSTX_EVENTS (startNs, endNs, eventType, rangeId, category, message,"
            " globalTid, endGlobalTid, domainId, connectionId)"
        )
        for range_id, message, start, end in closed:
            database.execute("INSERT INTO STRING_IDS VALUES (?, ?)", (range_id, message))
            event = (start, end, range_id, range_id, 4_000_000_000 + range_id)
            database.execute("INSERT INTO MSTX_EVENTS VALUES (?, ?, 2, ?, 0, ?, 1, 1, NULL, ?)", event)


_profiler = sys.modules["torch_npu._C._profiler"] = ModuleType("torch_npu._C._profiler")
vars(_profiler).update(
    __getattr__=__getattr__,
    ProfilerActivity=ProfilerActivity,
    NpuProfilerConfig=lambda *settings: settings[-1],
    _ExperimentalConfig=dict,
    _supported_npu_activities=lambda: set(ProfilerActivity),
    _init_profiler=_init_profiler,
    _start_profiler=_start_profiler,
    _stop_profiler=_stop_profiler,
    _finalize_profiler=_finalize_profiler,
    _get_syscnt_enable=lambda: False,
    _get_monotonic=time.monotonic_ns,
    _get_host_uid=lambda: 1,
)
