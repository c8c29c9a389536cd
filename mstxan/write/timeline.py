"""Every span of a run as one trace in Chrome's JSON format, which Perfetto opens."""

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
from mstxan.write.tracks import lanes

_ROWS_PER_CHUNK = 100_000


def write_timeline(path: Path, run: Run) -> None:
    """A process per rank, and a track per layer and thread. `run.spans` must have been kept."""
    if run.spans is None:
        raise ValueError("a timeline needs Run.spans")
    shifts = -run.members["clock_offset"].to_numpy(np.int64)
    slices = _slices(run, run.spans, shifts)
    # Viewers read times as floats, which hold whole nanoseconds only near zero.
    origin = int(slices["start"].min()) if len(slices) else 0
    keys = ["member", "layer", "thread", "collective"]
    track = np.asarray(slices.groupby(keys).ngroup(), np.int64)
    slices["lane"] = lanes(track, slices["start"].to_numpy(), slices["end"].to_numpy())
    # Thread ids follow the process ids, as a viewer takes equal ones for a main thread.
    slices["track"] = slices.groupby([*keys, "lane"]).ngroup() + len(run.members) + 1
    slices = slices.take(np.lexsort((-slices["end"], slices["start"], slices["track"])))
    about = {
        "clocks": Message("matching.timeline_clocks").render(),
        "origin_ns": str(origin),
        "shift_ns": {str(member + 1): str(shift) for member, shift in enumerate(shifts.tolist()) if shift},
        "simulated": run.simulated,
    }
    with path.open("wb") as file:
        file.write(f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},"traceEvents":[\n'.encode())
        file.write(",\n".join(map(json.dumps, _labels(run, slices, shifts))).encode())
        file.writelines(_events(run, run.spans, slices, origin))
        file.write(b"\n]}\n")


def _slices(run: Run, spans: pd.DataFrame, shifts: Ints) -> pd.DataFrame:
    """A row per span and measured layer."""
    member = spans["member"].to_numpy(np.int64)
    collective = (run.markers["domain"] == COMMUNICATION).to_numpy(bool)[spans["marker"].to_numpy(np.int64)]
    tables = []
    for number, layer in enumerate(LAYERS):
        start, end = (spans[f"{layer}_{side}"].to_numpy(np.int64) for side in ("start", "end"))
        table = {
            "span": np.arange(len(spans)),
            "member": member,
            "layer": number,
            "thread": spans["thread"].to_numpy(),
        }
        # Collectives run on a stream of their own.
        table |= {
            "collective": collective & (layer == "device"),
            "start": start + shifts[member],
            "end": end + shifts[member],
        }
        tables.append(pd.DataFrame(table)[(start >= 0) & (end >= start)])
    return pd.concat(tables, ignore_index=True)


def _labels(run: Run, slices: pd.DataFrame, shifts: Ints) -> Iterator[dict[str, object]]:
    def label(kind: str, member: int, track: int, **args: object) -> dict[str, object]:
        return {"ph": "M", "name": kind, "pid": member + 1, "tid": track, "args": args}

    for member, (rank, role, host) in enumerate(run.members[["rank", "role", "host"]].to_numpy(object)):
        shifted = Message("findings.timeline.shifted", shift=f"{shifts[member]:+,}").render()
        details = [
            text for text in (role, host, "simulated" * run.simulated, shifted * bool(shifts[member])) if text
        ]
        name = f"rank {rank} ({', '.join(details)})" if details else f"rank {rank}"
        yield label("process_name", member, 0, name=name)
        yield label("process_sort_index", member, 0, sort_index=member)
    layers = [layer_name(layer, run.platform) for layer in LAYERS]
    tracks = slices.drop_duplicates("track")[["track", "member", "layer", "thread", "collective", "lane"]]
    for track, member, layer, thread, collective, lane in tracks.astype(np.int64).to_numpy().tolist():
        parts = [layers[layer], f"thread {thread & 0xFFFFFFFF}" * (thread >= 0), COMMUNICATION * collective]
        name = " · ".join(filter(None, [*parts, f"overlap {lane}" * (lane > 0)]))
        yield label("thread_name", member, track, name=name)
        yield label("thread_sort_index", member, track, sort_index=track)


def _events(run: Run, spans: pd.DataFrame, slices: pd.DataFrame, origin: int) -> Iterator[pa.Buffer]:
    names, domains = _quoted(run.markers["name"]), _quoted(run.markers["domain"])
    message, texts = pd.factorize(spans["message"])
    messages = _quoted([*texts, ""])
    marker, step = spans["marker"].to_numpy(np.int64), spans["step"].to_numpy(np.int64)
    for first in range(0, len(slices), _ROWS_PER_CHUNK):
        chunk = slices.iloc[first : first + _ROWS_PER_CHUNK]
        rows, start = chunk["span"].to_numpy(), chunk["start"].to_numpy()
        fields = {
            ',\n{"ph":"X","name":': names.take(marker[rows]),
            ',"cat":': domains.take(marker[rows]),
            ',"pid":': _digits(chunk["member"].to_numpy() + 1),
            ',"tid":': _digits(chunk["track"].to_numpy()),
            ',"ts":': _microseconds(start - origin),
            ',"dur":': _microseconds(chunk["end"].to_numpy() - start),
            ',"args":{"step":': _digits(step[rows]),
            ',"message":': messages.take(message[rows] % len(messages)),
        }
        events = pc.binary_join_element_wise(*(part for field in fields.items() for part in field), "}}", "")
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(events)], events), "")[0].as_buffer()


def _quoted(texts: Iterable[object]) -> pa.Array:
    return pa.array([json.dumps(str(text)) for text in texts], pa.string())


def _digits(numbers: Ints) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def _microseconds(nanoseconds: Ints) -> pa.Array:
    whole, part = np.divmod(nanoseconds, 1000)
    return pc.binary_join_element_wise(_digits(whole), pc.utf8_lpad(_digits(part), 3, "0"), ".")
