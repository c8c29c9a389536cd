"""A capture's summary tables as an outcome for each rank that they describe."""

from __future__ import annotations

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from mstxan.breakdown.from_figures import with_figures
from mstxan.collect.configuration import capture_entries
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.parallel import json_object, parallel_layout
from mstxan.collect.parts import add_parts
from mstxan.collect.superseded import fell_back
from mstxan.model.run import NO_STEP
from mstxan.model.table import Strings
from mstxan.read.captures import Capture
from mstxan.read.side_files import SideFiles, read_side_files
from mstxan.read.summaries.by_rank import Bundle, read_bundles
from mstxan.read.summaries.combining import Combined, combine
from mstxan.read.summaries.kinds import rank_in_name
from mstxan.spans.assemble import assemble
from mstxan.spans.communication_calls import describe_groups
from mstxan.spans.span_table import SpanOptions
from mstxan.spans.steps import Numbering
from mstxan.text import Message


def summarise_tables(failed: Outcome, side: SideFiles, request: Request) -> list[Outcome]:
    """`failed` has the problems of the capture's raw exports, and gets its tables' if none can be read."""
    capture, strings = failed.capture, Strings()
    shown = {place.path: place.shown for place, _ in capture.summaries}
    bundles, failures = read_bundles(capture.summaries, capture.owns_root, strings)
    if not bundles:
        for path, failure in failures.items():
            failed.report(failure, shown[path])
        if not failed.problems:
            failed.report(Message("sheet.no_rows", file=capture.summaries[0][0].path.name))
        return []

    outcomes = []
    for bundle in bundles:
        own_side = side if len(bundles) == 1 else _side_of_one(capture, side, bundle)
        outcome = _outcome_of(bundle, capture, own_side, shown)
        _add_tables(outcome, bundle, combine(bundle, strings), own_side, request)
        outcomes.append(outcome)

    first = outcomes[0]
    first.problems += [fell_back(problem, first) for problem in failed.problems]
    for path, failure in failures.items():
        if len(outcomes) == 1:
            first.report(failure, shown[path])
        else:
            # Nothing says which of the other files' ranks it belongs to, if any.
            outcomes.append(Outcome(replace(capture, alone=False), rank_in_name(path.name)))
            outcomes[-1].report(failure, shown[path])
    return outcomes


def _side_of_one(capture: Capture, side: SideFiles, bundle: Bundle) -> SideFiles:
    """The side files of a folder that holds several ranks' tables are not every rank's."""
    rank = bundle.rank
    if rank is None and bundle.device is not None:
        rank = side.device_ranks.get(bundle.device)
    if side.info or side.rank is not None:
        side = read_side_files(replace(capture, rank=rank, alone=False))
    job_wide = {key: value for key, value in side.metadata.items() if key != "parallel_group_info"}
    return replace(side, rank=rank, metadata=job_wide, shared=True)


def _outcome_of(bundle: Bundle, capture: Capture, side: SideFiles, shown: dict[Path, str]) -> Outcome:
    """Who it is, and what was damaged."""
    sources = bundle.sources
    in_folder_name = None if side.shared else rank_in_name(side.root.name)
    rank = next((rank for rank in (bundle.rank, side.rank, in_folder_name) if rank is not None), None)
    outcome = Outcome(
        replace(capture, rank=rank, alone=not side.shared),
        rank,
        path=shown[sources[0].path],
        format=", ".join(dict.fromkeys(source.kind.value for source in sources)),
        host_id=side.host_id,
        process=side.process,
        started=side.stamp,
        from_summaries=True,
        from_cluster=sources[0].kind.of_all_ranks,
    )
    for source in sources:
        # The ranks of one file share its list, so its problems are told once.
        while source.problems:
            outcome.report(source.problems.pop(0), shown[source.path])
    return outcome


def _add_tables(
    outcome: Outcome, bundle: Bundle, combined: Combined, side: SideFiles, request: Request
) -> None:
    recording = combined.recording
    metadata = side.merged(recording.metadata)
    group_info = json_object(metadata.get("parallel_group_info"))
    recording = replace(recording, metadata=metadata)
    outcome.host = recording.host or side.host or side.worker
    outcome.simulated = metadata.get("simulated") is True
    outcome.parallel = parallel_layout(metadata)
    if outcome.parallel.stage is None and "pp" not in outcome.parallel.sizes:
        outcome.parallel.stage = bundle.stage
    outcome.settings = tuple(capture_entries(side.info, metadata, {}, outcome.parallel))
    outcome.stated_groups = describe_groups(recording, {k: json_object(v) for k, v in group_info.items()})
    for problem in recording.problems:
        outcome.report(problem)

    # These tables name no markers, so nothing is listed.
    assembly = assemble(recording, outcome.parallel.labels, SpanOptions(spans_from="markers"))
    has_steps = bool((assembly.steps.number != NO_STEP).any())
    outcome.numbering = Numbering.RECORDED if has_steps else Numbering.NONE
    add_parts(outcome, side, recording, assembly, replace(request, kernels=True))
    (part,) = outcome.parts
    part.details = with_figures(part.details, combined)
    rows = part.details["breakdown"]
    unmeasured = {name: np.full(len(rows["step"]), np.nan) for name in ("lead", "uncovered", "gc")}
    part.steps = {"step": rows["step"].copy(), "duration": rows["duration"].copy(), **unmeasured}

    if not combined.has_clock:
        outcome.extent = (0, 0)
    checksum = zlib.crc32(repr([source.busy_times for source in bundle.sources]).encode())
    outcome.fingerprint = (len(rows["step"]), checksum, outcome.extent[0], int(rows["step"].sum()))
    outcome.advice = [_what_is_lacking(combined)]
    knows_groups = "world" in outcome.parallel.sizes or any(group.size for group in outcome.stated_groups)
    if "calls" in part.details and not knows_groups and not outcome.from_cluster:
        outcome.advice.append(Message("summaries.no_groups"))


def _what_is_lacking(combined: Combined) -> Message:
    if len(combined.recording.kernels):
        return Message("summaries.no_markers")
    if not len(combined.figures):
        return Message("summaries.no_step_table")
    return Message("summaries.no_kernels" if combined.has_clock else "summaries.only_sums")
