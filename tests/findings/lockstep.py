"""Small data-parallel jobs written as PyTorch profiler traces, with every duration chosen by the test.

A step is a list of phases. Times are in ms, as a number or an array by rank and step.
"""

import json
from dataclasses import dataclass

import numpy as np

import mstxan

RANKS, STEPS = 6, 10


@dataclass
class Work:
    name: str
    """Empty for work that leaves no record."""
    time: object
    inside: str = ""
    """A marker around it."""


@dataclass
class Meet:
    """All ranks wait for the last, and then for the transfer."""

    operation: str = "all_reduce"
    """Empty for a barrier that leaves no record."""
    transfer: object = 2
    inside: str = ""
    """A marker around it."""
    floats: int = 0
    """The size of its tensor, if that is recorded."""


@dataclass
class Since:
    """A marker from the step's opening to here."""

    name: str


def cells(base, value=None, ranks=slice(None), steps=slice(None), shape=(RANKS, STEPS)):
    """`base` everywhere, and `value` on those ranks in those steps."""
    times = np.full(shape, float(base))
    if value is not None:
        times[np.ix_(np.arange(shape[0])[ranks], np.arange(shape[1])[steps])] = value
    return times


def training(fetch=3, forward=100, backward=200, optimizer=20, meet=None):
    phases = [Work("dataloader", fetch), Work("forward", forward), Work("backward", backward)]
    return [*phases, meet or Meet(), Work("optimizer", optimizer)]


def write_job(folder, phases, shape=(RANKS, STEPS), noise=0.005, absent=(), seed=0, per_host=None):
    """Returns the mean step time."""
    random = np.random.default_rng(seed)
    now = np.full(shape[0], 1000.0)
    events = [[] for _ in now]

    def record(name, start, end, category="user_annotation", thread=0, **more):
        for rank, own in enumerate(events if name else ()):
            if end[rank] > start[rank]:
                times = {"ts": round(1000 * start[rank], 3), "dur": round(1000 * (end - start)[rank], 3)}
                own.append(
                    {"ph": "X", "cat": category, "name": name, "pid": rank, "tid": thread, **times, **more}
                )

    for step in range(shape[1]):
        opened = now
        for phase in phases:
            start = now + 0.01
            if isinstance(phase, Since):
                record(phase.name, opened + 0.002, now + 0.005)
                continue
            if isinstance(phase, Work):
                now = start + np.broadcast_to(phase.time, shape)[:, step] * random.lognormal(
                    0, noise, len(now)
                )
                record(phase.inside, start - 0.005, now + 0.004)
                record(phase.name, start, now)
                continue
            now = np.full_like(now, start.max() + 0.05 + np.broadcast_to(phase.transfer, shape)[0, step])
            record(phase.inside, start - 0.005, now + 0.004)
            if phase.operation:
                record(f"c10d::{phase.operation.replace('_', '')}_", start, start + 0.02, "cpu_op")
                shapes = {"Input Dims": [[phase.floats]], "Input type": ["float"]} if phase.floats else {}
                record(f"gloo:{phase.operation}", start + 0.03, now, thread=1, args=shapes)
        now = now + 0.01
        record(f"ProfilerStep#{step}", opened, now)

    folder.mkdir(parents=True, exist_ok=True)
    for rank in set(range(shape[0])) - set(absent):
        about = {"backend": "gloo", "rank": rank, "world_size": shape[0]}
        trace = {"schemaVersion": 1, "baseTimeNanoseconds": 10**18, "distributedInfo": about}
        trace |= {"host_name": f"node{rank // per_host}"} if per_host else {}
        (folder / f"rank{rank}.pt.trace.json").write_text(json.dumps(trace | {"traceEvents": events[rank]}))
    return (now.mean() - 1000) / shape[1]


def analyzed(folder, **options):
    """The summary. Every sentence must render in both languages on the way."""
    analysis = mstxan.analyze(folder, jobs=1, **options)
    diagnosis = analysis._diagnosis
    for message in (diagnosis.verdict, *diagnosis.unjudged, *(each.text for each in diagnosis.findings)):
        for text in message.translations().values():
            assert " nan" not in text
    return analysis.summary


def found(summary):
    return [(finding["kind"], finding["ranks"]) for finding in summary["findings"]]


def kinds(summary):
    return [finding["kind"] for finding in summary["findings"]]
