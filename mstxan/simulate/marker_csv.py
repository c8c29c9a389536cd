"""A simulated capture as msprof's `msprof_tx` table, which carries its steps as `step N` ranges."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from pathlib import Path

from mstxan.model.table import MISSING
from mstxan.simulate.capture import EVENT_TYPES, RANGE, Markers, SimulatedCapture, microseconds
from mstxan.simulate.capture_folder import STARTED, write_msprof_folder

_HEADER = (
    "Device_id,pid,tid,category,event_type,payload_type,payload_value,Start_time(us),End_time(us),"
    "message_type,message,domain,Device Start_time(us),Device End_time(us)"
)
_ABSENT = "N/A"


def write_marker_csv(capture: SimulatedCapture, parent: Path) -> Path:
    path = write_msprof_folder(capture, parent) / f"msprof_tx_{STARTED[:14]}.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(_HEADER.split(","))
        table.writerows(_lines(capture, Markers.concat([_step_ranges(capture), capture.markers])))
    return path


def _step_ranges(capture: SimulatedCapture) -> Markers:
    numbers, starts, ends = zip(*capture.steps, strict=True)
    return Markers.of(
        event_type=RANGE,
        message=capture.strings.codes([f"step {number}" for number in numbers]),
        domain=capture.strings.code("default"),
        thread=capture.pid,
        start=starts,
        end=ends,
    )


def _lines(capture: SimulatedCapture, markers: Markers) -> Iterator[tuple[object, ...]]:
    texts = capture.strings.texts
    for event_type, message, domain, thread, start, end, device_start, device_end, _ in markers.rows():
        device = "host" if device_start == MISSING else capture.device
        source = (device, capture.pid, thread)
        kind = (_ABSENT, EVENT_TYPES[event_type], _ABSENT, _ABSENT)
        text = (_ABSENT, texts[message], texts[domain])
        yield (*source, *kind, _time(start), _time(end), *text, _time(device_start), _time(device_end))


def _time(nanoseconds: int) -> str:
    """The exporter ends each time with a tab, so that Excel takes it for text."""
    return _ABSENT if nanoseconds == MISSING else microseconds(nanoseconds) + "\t"
