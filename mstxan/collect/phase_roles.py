"""Making a role of each phase of a serving engine, so that prefill and decode are never added up."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mstxan.collect.placed import Placed, grouped
from mstxan.collect.placement import Placement
from mstxan.model.phases import Phase
from mstxan.model.run import NO_STEP
from mstxan.model.table import MISSING, Ints
from mstxan.spans.totals import Columns
from mstxan.text import Message, names_text

PhaseByStep = dict[int, Phase]


def with_phases(placement: Placement) -> tuple[Placement, dict[str, str]]:
    """Also returns `Run.phases`. A role that has one phase keeps its name."""
    parts, phases = [], {}
    new_roles: dict[str, list[str]] = {}
    roles = grouped(placement.parts, lambda placed: placed.role)
    for role, captures in roles.items():
        by_capture = _phases_of(captures)
        counts = Counter(phase for by_step in by_capture.values() for phase in by_step.values())
        if len(counts) < 2:
            parts += captures
            if counts:
                phases[role] = min(counts).name.lower()
            continue
        commonest = max(sorted(counts), key=counts.__getitem__)
        for phase in sorted(counts):
            name = _role_name(role, phase, set(roles))
            new_roles.setdefault(role, []).append(name)
            phases[name] = phase.name.lower()
            shares = (_share(placed, by_capture[placed], phase, commonest) for placed in captures)
            parts += [replace(share, role=name) for share in shares if len(share.part.steps["step"])]
    for placed in parts:
        for column in ("phase", "label"):
            placed.part.steps.pop(column, None)
    if not new_roles:
        return placement, phases

    # A finding's cost is a share of its own phase's step.
    earlier_sets = placement.concurrent_roles or [list(roles)]
    sets = [[role for role in roles if role not in new_roles] for roles in earlier_sets]
    sets += [[name] for names in new_roles.values() for name in names]
    missing = {
        name: ranks for role, ranks in placement.missing_ranks.items() for name in new_roles.get(role, [role])
    }
    note = Message("serving.phases", roles=names_text(name for names in new_roles.values() for name in names))
    placement = replace(
        placement,
        parts=sorted(parts, key=lambda placed: placed.role),
        concurrent_roles=sorted(filter(None, sets)),
        missing_ranks=missing,
        notes=[*placement.notes, note],
    )
    return placement, phases


def _phases_of(captures: Sequence[Placed]) -> dict[Placed, PhaseByStep]:
    """Ranks that share collectives run an iteration together, even if each has a batch of its own."""
    own = {placed: _own_phases(placed.part.steps) for placed in captures}
    for engine in grouped(captures, lambda placed: placed.replica).values():
        linked = [placed for placed in engine if "calls" in placed.part.details]
        seen: dict[int, set[Phase]] = defaultdict(set)
        for placed in linked:
            for step, phase in own[placed].items():
                seen[step].add(phase)
        for placed in linked:
            own[placed] = {step: _together(seen[step]) for step in own[placed]}
    return own


def _own_phases(steps: Columns) -> PhaseByStep:
    if "phase" not in steps:
        return {}
    pairs = zip(steps["step"].tolist(), steps["phase"].tolist(), strict=True)
    return {step: Phase(phase) for step, phase in pairs if phase != MISSING}


def _together(phases: set[Phase]) -> Phase:
    working = phases - {Phase.IDLE, Phase.ITERATION}
    return Phase.MIXED if len(working) > 1 else min(working or phases)


def _role_name(role: str, phase: Phase, taken: set[str]) -> str:
    name = f"{role}/{phase.name.lower()}".lstrip("/")
    return f"./{name}" if name in taken else name


def _share(placed: Placed, by_step: PhaseByStep, phase: Phase, commonest: Phase) -> Placed:
    """The rows of one phase. Those in no step, or in a step without a phase, go with the commonest."""
    part = placed.part
    chosen: Ints = np.array([step for step, own in by_step.items() if own is phase], np.int64)
    if phase is commonest:
        unlabelled = np.setdiff1d(part.steps["step"], list(by_step))
        chosen = np.concatenate([chosen, unlabelled, [NO_STEP]])

    def rows_of(table: Columns) -> Columns:
        kept = np.isin(table["step"], chosen)
        return {name: column[kept] for name, column in table.items()}

    own = replace(
        part,
        totals=rows_of(part.totals),
        steps=rows_of(part.steps),
        spans=None if part.spans is None else rows_of(part.spans),
        details={name: rows_of(table) for name, table in part.details.items()},
    )
    return replace(placed, part=own)
