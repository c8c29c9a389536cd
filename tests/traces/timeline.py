"""Small hand-built timelines, and a recording as plain values that can be compared."""

import json
from unittest import mock

from mstxan.model.events import Kind
from mstxan.read import text_file
from mstxan.read.timeline import ascend_trace, json_stream

EPOCH = 1_760_000_000_000_000_123
MAIN, QUEUE = 4242, 4300
HOST, DEVICE, HCCL = (MAIN << 10) | 31, (MAIN << 10) | (10 << 5) | 3, (MAIN << 10) | (12 << 5) | 3


def at(pid, tid, start):
    whole, fraction = divmod(EPOCH + start, 1000)
    return {"pid": pid, "tid": tid, "ts": f"{whole}.{fraction:03d}"}


def piece(name, pid, tid, start, end, cat=None, **args):
    event = {"ph": "X", "name": name, **at(pid, tid, start), "dur": (end - start) / 1000, "args": args}
    return event | ({"cat": cat} if cat else {})


def flow(phase, number, pid, tid, start, cat="MsTx"):
    return {"name": f"{cat}_{number}", "ph": phase, "cat": cat, "id": str(number), **at(pid, tid, start)}


def marker(name, number, start, end, *replays, stream=2, event_type="start/end"):
    """A host slice and a device slice for each replay, with their flows."""
    events = [
        piece(name, HOST, QUEUE, start, end, event_type=event_type, domain="default"),
        flow("s", number, HOST, QUEUE, start),
    ]
    for first, last in replays:
        events.append(piece(name, DEVICE, stream, first, last, **{"Physic Stream Id": stream, "Task Id": 1}))
        events.append(flow("f", number, DEVICE, stream, first))
    return events


def queued(name, number, start, plain=False):
    return [
        piece(name, MAIN, MAIN, start, start + 40, "cpu_op"),
        piece(
            "Enqueue" if plain else f"Enqueue@{name}",
            MAIN,
            MAIN,
            start + 10,
            start + 30,
            "enqueue",
            correlation_id=number,
        ),
        piece(f"Dequeue@{name}", MAIN, QUEUE, start + 200, start + 300, "dequeue", correlation_id=number),
    ]


def operator(number, start, plain=False):
    """An ordinary operator, from the framework to its kernel."""
    task = {"Task Type": "AI_CORE", "Physic Stream Id": 2, "connection_id": number}
    return [
        *queued("aclnnMm", number, start, plain),
        piece("Node@launch", HOST, QUEUE, start + 220, start + 280, level="node", connection_id=number),
        piece("MatMul", DEVICE, 2, start + 500, start + 900, **task),
        flow("s", number, MAIN, MAIN, start, "async_npu"),
        flow("f", number, DEVICE, 2, start + 500, "async_npu"),
    ]


def job(names=("forward", "loss"), plain=False):
    events = [piece("ProfilerStep#3", MAIN, MAIN, 0, 900_000, "cpu_op")]
    for index, name in enumerate(names):
        start = 10_000 * (index + 1)
        events += queued("mstx_range_start_op", 3 * index, start, plain)
        events += operator(3 * index + 1, start + 1000, plain)
        events += queued("mstx_range_end_op", 3 * index + 2, start + 4000, plain)
        events += marker(name, 4_000_000_002 + index, start + 250, start + 4251, (start + 1000, start + 8007))
    return [*events, piece("GC", HOST, MAIN, 5, 900, "GC")]


def save(folder, content, name="trace_view.json"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, bytes | str) else json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(folder, content, operators=False, block=1 << 20, skim=False, reader=ascend_trace):
    """`skim` treats the file as large ones are treated, by decoding only what the search finds."""
    with (
        mock.patch.object(text_file, "_BLOCK", block),
        mock.patch.object(json_stream, "FULLY_CHECKED_BYTES", 0 if skim else 1 << 30),
        mock.patch.object(json_stream, "_NEAR_BYTES", 1),
    ):
        return reader.read([save(folder, content)], operators)


def rows(recording, *kinds):
    """(kind, name, thread, start, end, value, device intervals) for each event, in time order."""
    events, tasks = recording.events, recording.tasks
    found = []
    for row, kind in enumerate(map(Kind, events.kind)):
        own = tasks.take(tasks.event == row)
        intervals = sorted(zip((own.start - EPOCH).tolist(), (own.end - EPOCH).tolist(), strict=True))
        name = recording.strings.texts[events.name[row]]
        times = (int(events.start[row]) - EPOCH, int(events.end[row]) - EPOCH)
        if kind in kinds or not kinds:
            found.append((kind, name, int(events.thread[row]), *times, int(events.value[row]), intervals))
    return sorted(found, key=lambda row: (row[3], row))


def device_times(recording):
    return [(row[1], row[-1]) for row in rows(recording, Kind.RANGE, Kind.MARK)]


def problems(recording):
    """Also checks that each problem can be told, with its remedy, in every language."""
    for message in recording.problems:
        assert all(message.translations().values())
        assert all(message.remedy.translations().values())
    return [message.key.split(".")[1] for message in recording.problems]
