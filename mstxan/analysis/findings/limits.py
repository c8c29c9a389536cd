"""What could not be judged, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mstxan.analysis.findings import hints
from mstxan.analysis.findings.cause import members_of
from mstxan.analysis.findings.outliers import steadily_slow
from mstxan.analysis.findings.thresholds import (
    FEWEST_PEERS_FOR_ONE_STEP,
    FEWEST_STEPS,
    SIZEABLE_SHARE,
    WIDE_SPREAD,
)
from mstxan.analysis.findings.wording import in_role, ranks_text, which_ranks
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.model.table import Mask
from mstxan.text import Message, duration_text, numbers_text


def has_peers(workload: Workload) -> bool:
    return compared_steps(workload) > 0


def compared_steps(workload: Workload) -> int:
    """How many steps have two members to compare."""
    return int((workload.present.sum(axis=0) > 1).sum())


def quick_members(workload: Workload) -> Mask:
    """Those that work far less than their peers. If most ranks are slow, only these show it."""
    mirrored = replace(workload.fit, level=-workload.fit.level, residual=-workload.fit.residual)
    return steadily_slow(mirrored, workload.peers, least=WIDE_SPREAD)


def has_work(workload: Workload) -> bool:
    return bool(np.nanmean(workload.work) >= SIZEABLE_SHARE * np.nan_to_num(workload.judged.duration).mean())


def is_timed(workload: Workload) -> bool:
    return not np.isnan(workload.judged.duration).all()


def limits(workload: Workload) -> list[Message]:
    return [
        in_role(workload, Message(f"findings.unjudged.{name}", **values))
        for name, values in (*_of_ranks(workload), *(_of_evidence(workload) if has_peers(workload) else ()))
    ]


def may_wait_for_absent(workload: Workload, markers: Mask) -> bool:
    """Whether some of these markers' calls lack a member, and may wait for it for an unknown time."""
    return bool((markers[workload.calls.marker] & np.isnan(workload.measured_transfer)).any())


def _of_ranks(workload: Workload) -> Iterator[tuple[str, dict[str, object]]]:
    is_judged = members_of(workload.present)
    if len(is_judged) == 1:
        yield "one_rank", {}
    elif not is_judged.all():
        yield "ranks", {"ranks": which_ranks(workload, ~is_judged)}
    if workload.judged.lacking:
        yield "lacks_steps", {"ranks": ranks_text(workload.judged.lacking)}
    if workload.judged.warm_up:
        yield "warm_up", {"steps": numbers_text(workload.judged.warm_up)}
    if (workload.judged.weights > 1).any():
        yield "sampled", _described_sample(workload.judged)


def _described_sample(judged: JudgedSteps) -> dict[str, object]:
    durations = np.nan_to_num(judged.duration).max(axis=0)
    return {
        "steps": numbers_text(judged.labels.tolist()),
        "count": len(judged.weights),
        "total": int(judged.weights.sum()),
        "shortest": duration_text(durations.min()),
        "longest": duration_text(durations.max()),
    }


def _of_evidence(workload: Workload) -> Iterator[tuple[str, dict[str, object]]]:
    peers = workload.peers
    if workload.why_rough:
        yield f"rough.{workload.why_rough}", {}
    if compared_steps(workload) == 1:
        yield "one_step" if peers.sizes.max() >= FEWEST_PEERS_FOR_ONE_STEP else "one_step_few", {}
    elif compared_steps(workload) < FEWEST_STEPS:
        yield "two_steps", {}
    if workload.judged.by_order:
        yield "renumbered", {}
    if not has_work(workload):
        yield "no_work", {}
    if (is_quick := quick_members(workload)).any():
        percent = -100 * float(np.expm1(workload.fit.level[is_quick].mean()))
        yield "quick", {"ranks": which_ranks(workload, is_quick), "percent": percent}
    if not is_timed(workload):
        yield "untimed", {}
    if (peers.sizes == 1).any():
        yield "no_peers", {"ranks": which_ranks(workload, peers.sizes == 1)}
    has_messages = workload.markers.matching(hints.POINT_TO_POINT)[workload.segments.marker].any()
    if peers.inferred:
        yield "inferred", {"count": len(peers.groups)}
    elif (workload.judged.members["stage"] < 0).all() and has_messages:
        yield "no_layout", {}
