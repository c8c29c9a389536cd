"""Reducing a capture that has been read to the tables of its ranks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mstxan.breakdown.evidence import Evidence
from mstxan.breakdown.kernel_rows import kernel_rows
from mstxan.breakdown.sums import break_down
from mstxan.collect.outcome import Outcome, Part, Request
from mstxan.model.events import Kernels, Kind, Recording
from mstxan.model.intervals import distinct_values, lookup, pick
from mstxan.model.table import MISSING, Ints, renumbered
from mstxan.read.side_files import SideFiles
from mstxan.spans.assemble import Assembly
from mstxan.spans.communication_calls import find_calls
from mstxan.spans.everything import everything
from mstxan.spans.iterations import Batches, Iterations
from mstxan.spans.span_table import Origin, Spans
from mstxan.spans.steps import CONTEXT_STEP, Numbering, Steps, outside_context
from mstxan.spans.totals import Columns, single_calls, span_totals, step_totals


def add_parts(
    outcome: Outcome, side: SideFiles, recording: Recording, assembly: Assembly, request: Request
) -> None:
    """Fill in the outcome's parts, and what their codes stand for."""
    listed = assembly.spans
    outcome.extent = _extent(recording, listed)
    outcome.fingerprint = _fingerprint(listed, assembly.steps)
    if not request.kernels:
        recording = replace(recording, kernels=Kernels.of())
    calls = find_calls(recording, assembly.queue)
    whole = everything(recording, assembly, calls, by_path=request.options.names == "path")
    marker, repeat = whole.tree.node[: len(listed)], whole.tree.repeat[: len(listed)]
    outcome.nodes = whole.tree.nodes

    step = assembly.steps.numbers_at(listed.placed)
    steps = assembly.steps
    if assembly.numbering is Numbering.NONE:
        steps = Steps.of(number=[MISSING], start=[outcome.extent[0]], end=[outcome.extent[1]])
    has_group = listed.group != MISSING
    group = np.full(len(listed), MISSING)
    groups, group[has_group] = renumbered(listed.group[has_group])
    outcome.groups = [recording.strings.texts[code] for code in groups]
    if request.keep_spans:
        outcome.messages = recording.strings.texts
    collections = recording.events.take(recording.events.kind == Kind.GC)

    # Parents come first in the tree, so this order puts the inner of two equal spans last.
    order = np.argsort(whole.tree.node, kind="stable")
    evidence = Evidence(
        recording=recording,
        threads=assembly.threads,
        steps=steps,
        step_ranges=assembly.step_ranges,
        spans=whole.spans.take(order),
        marker=whole.tree.node[order],
        kernels=recording.kernels,
        calls=calls,
        call_span=np.argsort(order)[whole.call_span],
    )

    peak_memory = (recording.peak_allocated, recording.peak_reserved)

    def part(rank: int | None, device: int | None, rows: Ints, evidence: Evidence) -> Part:
        counted = rows[~repeat[rows] & (step[rows] != CONTEXT_STEP)]
        spans = listed.take(rows)
        details = break_down(evidence)
        is_chosen = rank is None or not request.ranks or rank in request.ranks
        if request.keep_kernels and is_chosen and len(evidence.kernels):
            # A capture without steps learns its number only beside the others.
            is_numbered = assembly.numbering is not Numbering.NONE
            details["kernels"] = kernel_rows(evidence, request.steps if is_numbered else None)
        return Part(
            rank=rank,
            device=device,
            markers=int((listed.origin[counted] != Origin.STAND_IN).sum()),
            totals=span_totals(listed.take(counted), step[counted], marker[counted], group[counted]),
            steps=_with_batches(step_totals(steps, spans, collections), assembly.iterations),
            spans=single_calls(spans, step[rows], marker[rows], repeat[rows]) if request.keep_spans else None,
            peak_memory=peak_memory if evidence.device is None else (None, None),
            details=details,
        )

    devices = _working_devices(listed, recording.kernels)
    own_ranks = {side.device_ranks.get(device) for device in devices} - {None}
    if len(devices) > 1 and (outcome.rank is None or len(own_ranks) > 1):
        span_device = _span_devices(listed, devices[0])
        for device in devices:
            rows = np.flatnonzero(span_device == device)
            on_device = _on_device(evidence, device, is_first=device == devices[0])
            outcome.parts.append(part(side.device_ranks.get(device), device, rows, on_device))
    else:
        candidates = (*devices[:1], recording.device, *side.device_ranks)
        only = next((device for device in candidates if device is not None), None)
        outcome.parts.append(part(outcome.rank, only, np.arange(len(listed)), evidence))


def _with_batches(steps: Columns, iterations: Iterations | None) -> Columns:
    """With each step's phase and label, which `collect.phases` takes out again."""
    batches = iterations.batches if iterations else Batches.of()
    # Both are shifted because the one step of a capture without steps is MISSING, which matches nothing.
    row = lookup(batches.step + 1, steps["step"] + 1)
    return steps | {"phase": pick(batches.phase, row), "label": pick(batches.label, row)}


def _extent(recording: Recording, spans: Spans) -> tuple[int, int]:
    """From the first span or device work to the last; (0, 0) if there is none.

    As in the vendor's step table, a copy before the first kernel does not begin it.
    """
    kernels = recording.kernels
    tables = (kernels.take(kernels.is_copy != 1), recording.transfers)
    starts = np.concatenate([spans.start, *(table.start for table in tables)])
    ends = np.concatenate([spans.end, spans.device_end, kernels.end, recording.transfers.end])
    return (int(starts[starts >= 0].min()), int(ends.max())) if len(starts) else (0, 0)


def _fingerprint(spans: Spans, steps: Steps) -> tuple[int, ...]:
    spans, steps = outside_context(spans, steps), steps.take(steps.number != CONTEXT_STEP)
    moments = np.where(spans.cann_start >= 0, spans.cann_start, spans.start)
    first = int(moments.min()) if len(spans) else MISSING
    return len(spans), first, int(moments.sum()), int(steps.number.sum())


def _working_devices(spans: Spans, kernels: Kernels) -> list[int]:
    devices = np.concatenate([spans.device, kernels.device[kernels.is_copy != 1]])
    return distinct_values(devices[devices >= 0])


def _span_devices(spans: Spans, first_device: int) -> Ints:
    """Each span's device. One that has none goes with its thread's, or else with the first."""
    known = spans.device >= 0
    of_thread = pick(spans.device[known], lookup(spans.thread[known], spans.thread))
    return np.where(known, spans.device, np.where(of_thread >= 0, of_thread, first_device))


def _on_device(evidence: Evidence, device: int, is_first: bool) -> Evidence:
    calls = evidence.calls
    own_calls = (calls.device == device) | ((calls.device < 0) & is_first)
    return replace(
        evidence,
        device=device,
        kernels=evidence.kernels.take(evidence.kernels.device == device),
        calls=calls.take(own_calls),
        call_span=evidence.call_span[own_calls],
    )
