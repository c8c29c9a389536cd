"""Every span, call and kernel of a run as one trace in Chrome's JSON format, which Perfetto opens."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mstxan.model.run import COMMUNICATION, LAYERS, Run, layer_name
from mstxan.model.table import Ints
from mstxan.text import Message
from mstxan.write.timeline_flows import flows
from mstxan.write.timeline_slices import KERNELS, timeline_slices
from mstxan.write.tracks import lanes

_ROWS_PER_CHUNK = 100_000
_TRACK_KEY = ["member", "layer", "thread", "collective"]

Fields = dict[str, pa.Array]
"""The values of some events, each under the JSON text that comes before it."""


def write_timeline(path: Path, run: Run) -> None:
    """A process per rank, and a track per layer and thread, or stream. `run.spans` must have been kept."""
    shifts = -run.members["clock_offset"].to_numpy(np.int64)
    slices, slice_of_call = timeline_slices(run)
    shift = shifts[slices["member"].to_numpy()]
    # Viewers read times as floats, which hold whole nanoseconds only near zero.
    origin = int((slices["start"] + shift).min()) if len(slices) else 0
    slices = slices.assign(start=slices["start"] + shift - origin, end=slices["end"] + shift - origin)
    slices = _on_tracks(slices, len(run.members))
    arrows = flows(run, slices, slice_of_call)
    slices = slices.take(np.lexsort((-slices["end"], slices["start"], slices["track"])))
    about = {
        "clocks": Message("matching.timeline_clocks").render(),
        "origin_ns": str(origin),
        "shift_ns": {str(member + 1): str(shift) for member, shift in enumerate(shifts.tolist()) if shift},
        "simulated": run.simulated,
    }
    labels = [*_process_labels(run, shifts), *_track_labels(run, slices)]
    with path.open("wb") as file:
        file.write(f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},"traceEvents":[\n'.encode())
        file.write(",\n".join(map(json.dumps, labels)).encode())
        file.writelines(_slice_events(slices))
        file.writelines(_flow_events(arrows))
        file.write(b"\n]}\n")


def _on_tracks(slices: pd.DataFrame, process_count: int) -> pd.DataFrame:
    track = np.asarray(slices.groupby(_TRACK_KEY).ngroup(), np.int64)
    slices = slices.assign(lane=lanes(track, slices["start"].to_numpy(), slices["end"].to_numpy()))
    # Thread ids follow the process ids, as a viewer takes equal ones for a main thread.
    return slices.assign(track=slices.groupby([*_TRACK_KEY, "lane"]).ngroup() + process_count + 1)


def _label(kind: str, member: int, track: int, **args: object) -> dict[str, object]:
    return {"ph": "M", "name": kind, "pid": member + 1, "tid": track, "args": args}


def _process_labels(run: Run, shifts: Ints) -> Iterator[dict[str, object]]:
    for member, (rank, role, host) in enumerate(run.members[["rank", "role", "host"]].to_numpy(object)):
        details = [role, host, "simulated" if run.simulated else ""]
        if shifts[member]:
            details.append(Message("timeline.shifted", shift=f"{shifts[member]:+,}").render())
        remark = ", ".join(filter(None, details))
        yield _label("process_name", member, 0, name=f"rank {rank} ({remark})" if remark else f"rank {rank}")
        yield _label("process_sort_index", member, 0, sort_index=member)


def _track_labels(run: Run, slices: pd.DataFrame) -> Iterator[dict[str, object]]:
    tracks = slices.drop_duplicates("track")[["track", *_TRACK_KEY, "lane"]]
    for track, member, layer, thread, collective, lane in tracks.astype(np.int64).to_numpy().tolist():
        is_kernels = layer == KERNELS
        parts = ["Kernels" if is_kernels else layer_name(LAYERS[layer], run.platform)]
        if thread >= 0:
            parts.append(f"{'stream' if is_kernels else 'thread'} {thread & 0xFFFFFFFF}")
        if collective:
            parts.append(COMMUNICATION)
        if lane:
            parts.append(f"overlap {lane}")
        yield _label("thread_name", member, track, name=" · ".join(parts))
        yield _label("thread_sort_index", member, track, sort_index=track)


def _slice_events(slices: pd.DataFrame) -> Iterator[pa.Buffer]:
    texts = {name: _quoted(slices[name].cat.categories) for name in ("name", "category", "message")}
    for chunk in _chunks(slices):
        quoted = {name: values.take(chunk[name].cat.codes.to_numpy()) for name, values in texts.items()}
        start = chunk["start"].to_numpy()
        fields = {
            ',\n{"ph":"X","name":': quoted["name"],
            ',"cat":': quoted["category"],
            **_place(chunk, start),
            ',"dur":': _microseconds(chunk["end"].to_numpy() - start),
            ',"args":{"step":': _digits(chunk["step"].to_numpy()),
            ',"message":': quoted["message"],
        }
        yield _joined(fields, closing="}}")


def _flow_events(ends: pd.DataFrame) -> Iterator[pa.Buffer]:
    # `bp` binds the arrow's head to the slice around it, rather than to the next one.
    phases = pa.array(['"s"', '"f","bp":"e"'])
    for chunk in _chunks(ends):
        fields = {
            ',\n{"name":"matched call","cat":"flow","ph":': phases.take(chunk["is_head"].to_numpy(np.int64)),
            ',"id":': _digits(chunk["flow"].to_numpy()),
            **_place(chunk, chunk["moment"].to_numpy()),
        }
        yield _joined(fields, closing="}")


def _chunks(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for first in range(0, len(table), _ROWS_PER_CHUNK):
        yield table.iloc[first : first + _ROWS_PER_CHUNK]


def _place(chunk: pd.DataFrame, moments: Ints) -> Fields:
    return {
        ',"pid":': _digits(chunk["member"].to_numpy() + 1),
        ',"tid":': _digits(chunk["track"].to_numpy()),
        ',"ts":': _microseconds(moments),
    }


def _joined(fields: Fields, closing: str) -> pa.Buffer:
    pieces = [piece for field in fields.items() for piece in field]
    events = pc.binary_join_element_wise(*pieces, closing, "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(events)], events), "")[0].as_buffer()


def _quoted(texts: Iterable[object]) -> pa.Array:
    return pa.array([json.dumps(str(text)) for text in texts], pa.string())


def _digits(numbers: Ints) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def _microseconds(nanoseconds: Ints) -> pa.Array:
    whole, part = np.divmod(nanoseconds, 1000)
    return pc.binary_join_element_wise(_digits(whole), pc.utf8_lpad(_digits(part), 3, "0"), ".")
