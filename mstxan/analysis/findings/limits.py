"""What could not be judged, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mstxan.analysis.findings import hints
from mstxan.analysis.findings.basis import RoleSchedule
from mstxan.analysis.findings.cause import in_role, members_of, ranks_text, which_ranks
from mstxan.analysis.findings.outliers import steadily_slow
from mstxan.analysis.findings.thresholds import (
    FEWEST_PEERS_FOR_ONE_STEP,
    FEWEST_STEPS,
    HEALTHY_SPREAD,
    SIZEABLE_SHARE,
)
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.model.table import Mask
from mstxan.text import Message, duration_text, numbers_text


def has_peers(load: Workload) -> bool:
    return compared_steps(load) > 0


def compared_steps(load: Workload) -> int:
    """How many steps have two members to compare."""
    return int((load.present.sum(axis=0) > 1).sum())


def quick_members(load: Workload) -> Mask:
    """Those that work far less than their peers. If most ranks are slow, only these show it."""
    mirrored = replace(load.fit, level=-load.fit.level, residual=-load.fit.residual)
    return steadily_slow(mirrored, load.peers, least=2 * HEALTHY_SPREAD)


def has_work(load: Workload) -> bool:
    return bool(np.nanmean(load.work) >= SIZEABLE_SHARE * np.nan_to_num(load.judged.duration).mean())


def is_timed(load: Workload) -> bool:
    return not np.isnan(load.judged.duration).all()


def limits(basis: RoleSchedule) -> list[Message]:
    load = basis.load
    return [
        in_role(load, Message(f"findings.unjudged.{name}", **values))
        for name, values in (*_of_ranks(load), *(_of_evidence(basis) if has_peers(load) else ()))
    ]


def _of_ranks(load: Workload) -> Iterator[tuple[str, dict[str, object]]]:
    is_judged = members_of(load.present)
    if len(is_judged) == 1:
        yield "one_rank", {}
    elif not is_judged.all():
        yield "ranks", {"ranks": which_ranks(load, ~is_judged)}
    if load.judged.lacking:
        yield "lacks_steps", {"ranks": ranks_text(load.judged.lacking)}
    if load.judged.warm_up:
        yield "warm_up", {"steps": numbers_text(load.judged.warm_up)}
    if (load.judged.weights > 1).any():
        yield "sampled", _described_sample(load.judged)


def _described_sample(judged: JudgedSteps) -> dict[str, object]:
    durations = np.nan_to_num(judged.duration).max(axis=0)
    return {
        "steps": numbers_text(judged.labels.tolist()),
        "count": len(judged.weights),
        "total": int(judged.weights.sum()),
        "shortest": duration_text(durations.min()),
        "longest": duration_text(durations.max()),
    }


def _of_evidence(basis: RoleSchedule) -> Iterator[tuple[str, dict[str, object]]]:
    load, peers = basis.load, basis.load.peers
    if basis.why_rough:
        yield f"rough.{basis.why_rough}", {}
    if compared_steps(load) == 1:
        yield "one_step" if peers.sizes.max() >= FEWEST_PEERS_FOR_ONE_STEP else "one_step_few", {}
    elif compared_steps(load) < FEWEST_STEPS:
        yield "two_steps", {}
    if load.judged.by_order:
        yield "renumbered", {}
    if not has_work(load):
        yield "no_work", {}
    if (is_quick := quick_members(load)).any():
        percent = -100 * float(np.expm1(load.fit.level[is_quick].mean()))
        yield "quick", {"ranks": which_ranks(load, is_quick), "percent": percent}
    if not is_timed(load):
        yield "untimed", {}
    if (peers.sizes == 1).any():
        yield "no_peers", {"ranks": which_ranks(load, peers.sizes == 1)}
    if peers.inferred:
        yield "inferred", {"count": len(peers.groups)}
    elif (load.judged.members["stage"] < 0).all() and _sends_and_receives(load):
        yield "no_layout", {}


def _sends_and_receives(load: Workload) -> bool:
    return bool(load.markers.matching(hints.POINT_TO_POINT)[np.unique(load.schedule.segments.marker)].any())
