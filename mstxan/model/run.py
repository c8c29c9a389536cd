"""One job's merged tables: all that analysis and writing know. Durations are float64 ns, NaN if unmeasured.

A float64 holds any duration under 104 days exactly. Timestamps, which it would round, stay int64.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mstxan.errors import Problem
from mstxan.model.breakdown import empty_table
from mstxan.model.calls import StatedGroup
from mstxan.model.settings import Setting
from mstxan.text import Message

if TYPE_CHECKING:
    import pandas as pd

    from mstxan.model.saved_diagnosis import SavedDiagnosis
    from mstxan.model.training import Training

LAYERS = ("framework", "cann", "device")
NO_STEP = -1
COMMUNICATION = "communication"
"""The domain of collectives, whether they were markers or not."""


def layer_name(layer: str, platform: str) -> str:
    """As shown to people. Off Ascend the middle layer is the runtime's launch calls, not CANN."""
    if layer == "cann":
        return "CANN" if platform == "ascend" else "Runtime"
    return layer.title()


@dataclass(eq=False)
class Run:
    members: pd.DataFrame
    """A row per role and rank, in that order; the index 0.. is what other tables call `member`.

    rank; role, host ("" if none); device, stage (-1 if unknown); replica and own_rank, which tell apart
    jobs that ran side by side and each numbered their ranks from 0; clock_offset (ns to subtract from the
    member's moments, so that all hosts share one clock). Captures add peak_allocated and peak_reserved, the
    most device memory that torch's allocator held, in bytes.
    """
    markers: pd.DataFrame
    """The tree of markers, parents first; the index 0.. is what other tables call `marker`.

    name (as output, so with any `role/`), parent (a marker, or -1), domain, role. A name has a row for each
    chain of markers that encloses it. A marker that was filtered out keeps its row but has no totals.
    `listed` is false for what only the breakdown draws on, such as annotations beside the user's own markers.
    Those have no totals either, and are no one's Parent in a CSV. Without the column, all are listed.
    A name filter adds `shown`, which is false for the markers that it hides.
    """
    totals: pd.DataFrame
    """A row per member, step, marker and group, in no set order. A name nested in itself is counted once.

    member, step (NO_STEP outside all steps), marker, calls, framework, cann, device, and as evidence:
    lag (the sum over calls of Device start minus CANN start), group (a code for a collective's HCCL group id,
    the same on every member; -1 if none) and elements (moved by a collective). CSVs offer no evidence,
    but add parent_cell, as the tree cannot hold a row that has several parents.
    """
    steps: pd.DataFrame
    """A row per member and step: member, step, and duration, as the host timed it.

    `with_step_flags` sets cut (a last step cut short) and adds warm_up. As evidence, there are
    lead (from the step's start to its first span), uncovered (time in no span, on the host or the device)
    and gc (time in garbage collection; NaN if the capture recorded none).
    """
    groups: pd.DataFrame
    """Stated, or derived from sizes: member, label (`tp`, `dp`, …), peers (equal within a group)."""
    lone_marks: pd.DataFrame
    """Marks that were never paired: name, count, ranks (how many have it)."""
    breakdown: pd.DataFrame = field(default_factory=lambda: empty_table("breakdown"))
    """A row per member and step: when the step opens, how long it lasts until it closes, and its parts.

    `overlapped` is communication hidden under compute, and `waiting` the part of `communication` spent
    waiting for a peer. `launch_wait` is the median time from a kernel's launch to its start, and `launching`
    the least that the host needed for the step.
    `mean_mhz` and `lowest_mhz` are the AI Cores' clock while they worked, and `highest_mhz` its top.
    """
    self_times: pd.DataFrame = field(default_factory=lambda: empty_table("self_times"))
    """The same parts by marker. Each instant has one marker or NO_MARKER, so a step's rows add up to it."""
    segments: pd.DataFrame = field(default_factory=lambda: empty_table("segments"))
    """Each step from its opening to its close, without gaps or overlaps, by member and time.

    A new segment starts where the marker's call (`span`, a number within the member; -1 in no marker) or the
    state changes, and where a call becomes ready. `compute` is how much of it had a kernel running.
    The few microseconds between two markers count as the first one's.
    """
    calls: pd.DataFrame = field(default_factory=lambda: empty_table("calls"))
    """A row per collective, send or receive, by member and start. It runs from `start` to `end`.

    `ready` is when the rank's own work had issued it; it starts later if it queues behind another call.
    `exposed` is its share of its step's `communication`, and `blocked` the length of the BLOCKED stretch
    before its end (0 if the rank never stopped for it). `marker` is its own node; `step` issued it.
    `spans.calls.Calls` describes the other columns that the capture gives.

    Matching fills in `wait` and `transfer` (before and after the last arrival that it waits for; NaN if that
    cannot be told), `waiting` (its share of the breakdown's), `last_rank` (who came last, captured or not),
    `call_group` (a row of `call_groups`) and `peer_rank` (the other end of a message), each -1 if unknown.
    """
    matches: pd.DataFrame = field(default_factory=lambda: empty_table("matches"))
    """Which rows of `calls` are one call on several ranks. A batch of sends and receives is in several.

    In order of `match`. `waits` is false for a send, or a broadcast's root, that ends without the others;
    `complete`, if a member has no record.
    """
    sampled_steps: pd.DataFrame | None = None
    """Of a run too large to replay whole, the steps whose segments, calls and matches are kept.

    member, step, and weight: how many steps it stands for.
    """
    call_groups: pd.DataFrame = field(default_factory=lambda: empty_table("call_groups"))
    """The groups that calls run in: role, replica, name, label (`tp`, …; "" if unknown), size (0 if unknown),
    captured (how many of its members are), ranks (in its own order; empty if unknown) and absent (a tuple).
    """
    stated_groups: dict[tuple[str, int], list[StatedGroup]] = field(default_factory=dict)
    """By role and rank, the communication groups that its capture describes."""
    operators: pd.DataFrame = field(default_factory=lambda: empty_table("operators"))
    """Kernels' calls and summed durations, by the marker and the framework operator that launched them.

    Its names, like those of `idle_calls`, are categories.
    """
    kernels: pd.DataFrame = field(default_factory=lambda: empty_table("kernels"))
    """Every single kernel and copy, kept only for timeline.json."""
    idle_calls: pd.DataFrame = field(default_factory=lambda: empty_table("idle_calls"))
    """The breakdown's idle time, by what the host was in: a HostActivity, and the call's name.

    `host_time` is all that the host spent in a call into CANN or the runtime, idle or not; NaN for others.
    """
    saved: dict[str, pd.DataFrame] = field(default_factory=dict)
    """From an earlier output folder, sums whose rows are gone: `operators`, `collectives`, `idle`, `devices`.

    Each is as the analysis that made it returns it. A sampled run has `collectives` and `call_times` here.
    """
    saved_diagnosis: SavedDiagnosis | None = None
    """The verdict of an earlier output folder whose CSVs are unchanged."""
    size_is_assumed: bool = False
    """Nothing states how many ranks the job has, so its calls were matched as if all were captured."""
    missing_ranks: dict[str, list[int]] = field(default_factory=dict)
    """By role, the job's ranks that gave no data, absent or unreadable, unless --ranks left them out."""
    concurrent_roles: list[list[str]] = field(default_factory=list)
    """Sets of roles that take turns, where the sets ran at the same time or are separate runs.

    Empty if all roles take turns.
    """
    phases: dict[str, str] = field(default_factory=dict)
    """For each role whose steps are a serving engine's iterations, their Phase's name.

    Such steps vary with their batches, so none is a warm-up, is cut short, or shows a change in the job.
    """
    settings: list[Setting] = field(default_factory=list)
    layout: dict[str, int] = field(default_factory=dict)
    """Whichever of `tp`, `pp`, `dp`, `cp`, `ep` and `world` are known."""
    highest_rank: int = 0
    """Among all captures found, even those that were not read."""
    inputs: list[Path] = field(default_factory=list)
    """Capture folders, or the CSV that was read: places that output must stay out of."""
    platform: str = "ascend"
    simulated: bool = False
    captures_as_steps: bool = False
    """No capture had steps, so each one stands for a step."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)
    """Choices made for the user, such as numbering ranks, which cost no data."""
    training: Training | None = None
    spans: pd.DataFrame | None = None
    """Every single call, kept only on request.

    member, step, marker, thread, message (the raw text), repeat (nested in its own name), paired (two marks,
    with `X` as the message), start and end (its place on the caller's thread); for each layer its duration,
    and `<layer>_start` and `<layer>_end` as int64 with -1 for unmeasured.
    """
