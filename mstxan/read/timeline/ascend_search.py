"""Where, in the raw bytes of an Ascend timeline, the few events that markers need may be."""

from __future__ import annotations

import numpy as np

from mstxan.model.table import Ints
from mstxan.read.timeline.json_search import Needle, locate, numbers_after

_ANY_TASK = Needle(b'Stream Id"', b"S")
_ORDINARY_TASK = Needle(b'"Task Type":', b"T")
_WANTED = (
    Needle(b'"event_type"', b"v"),
    Needle(b'"MsTx"', b"x"),
    Needle(b'"mstx_', b"x"),
    Needle(b"@mstx_", b"x"),
    Needle(b'"Hccl', b"H"),
    Needle(b"@Hccl", b"H"),
    Needle(b"Ascend Hardware", b"H"),
    Needle(b"ProfilerStep#", b"#"),
    Needle(b'"GC"', b"G"),
)
_SAME_EVENT_BYTES = 80
"""Two keys in `args` that are this near belong to one event: its other fields alone take more room."""
_SAMPLED_TASKS = 64
_CORRELATION = Needle(b'"correlation_id"', b"_")


def marker_events(data: bytearray, sample_tasks: bool) -> Ints:
    """With `sample_tasks`, also a few ordinary tasks, which show whether the capture has kernels."""
    tasks, ordinary, *hits = locate(data, (_ANY_TASK, _ORDINARY_TASK, *_WANTED))
    if sample_tasks:
        hits.append(ordinary[:_SAMPLED_TASKS])
    # A marker's device slice has no text of its own. It is a task whose `args` lack a task type.
    if len(tasks) and not (len(tasks) == len(ordinary) and (abs(tasks - ordinary) < _SAME_EVENT_BYTES).all()):
        braces = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("{"))
        is_ordinary = np.zeros(len(braces) + 1, bool)
        is_ordinary[np.searchsorted(braces, ordinary)] = True
        hits.append(tasks[~is_ordinary[np.searchsorted(braces, tasks)]])
    return np.concatenate(hits)


def queue_rows(data: bytearray, ids: Ints) -> Ints:
    """The enqueue and dequeue rows that have one of these ids, which are sorted."""
    (hits,) = locate(data, [_CORRELATION])
    numbers = numbers_after(data, hits + len(_CORRELATION.text))
    found: Ints = hits[ids.take(np.searchsorted(ids, numbers), mode="clip") == numbers]
    return found
