"""A simulated capture as msprof's `msprof_tx` table, which carries its steps as `step N` ranges."""

from __future__ import annotations

import csv
from pathlib import Path

from mstxan.model.table import MISSING
from mstxan.simulate.capture import EVENT_TYPES, RANGE, Capture, microseconds, rows_of
from mstxan.simulate.side_files import STARTED, write_msprof_folder

_HEADER = (
    "Device_id,pid,tid,category,event_type,payload_type,payload_value,Start_time(us),End_time(us),"
    "message_type,message,domain,Device Start_time(us),Device End_time(us)"
)
_ABSENT = "N/A"


def write_marker_csv(capture: Capture, parent: Path) -> Path:
    path = write_msprof_folder(capture, parent) / f"msprof_tx_{STARTED[:14]}.csv"
    texts, code = capture.strings.texts, capture.strings.code
    steps = [
        (RANGE, code(f"step {number}"), code("default"), capture.pid, start, end, MISSING, MISSING, MISSING)
        for number, start, end in capture.steps
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(_HEADER.split(","))
        for row in (*steps, *rows_of(*vars(capture.markers).values())):
            event_type, message, domain, thread, start, end, device_start, device_end, _ = row
            source = ("host" if device_start == MISSING else capture.device, capture.pid, thread)
            kind = (_ABSENT, EVENT_TYPES[event_type], _ABSENT, _ABSENT)
            text = (_ABSENT, texts[message], texts[domain])
            table.writerow(
                (*source, *kind, _time(start), _time(end), *text, _time(device_start), _time(device_end))
            )
    return path


def _time(nanoseconds: int) -> str:
    return _ABSENT if nanoseconds == MISSING else microseconds(nanoseconds) + "\t"
