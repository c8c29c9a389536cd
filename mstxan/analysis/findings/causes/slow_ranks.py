"""slow_device, slow_host and slow_rank: the same ranks work longer than their peers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.bottleneck import locate
from mstxan.analysis.findings.outliers import fit_peers, slow_cells
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.model.table import Floats, Mask
from mstxan.text import Message, duration_text

_LEAST_SHARE = 0.01
"""Of step time, for the excess of a slow rank."""
_LEAST_FOR_STARVED = 0.04
"""The excess on the device that counts when the host is known to be slow."""
_LEAST_IN_ONE_MARKER = 0.12
_LEAST_OF_ALL_WORK = 0.03


def slow_ranks(load: Workload) -> Iterator[Suspicion]:
    fit = load.fit()
    hit, rise = slow_cells(fit, load.peers, load.hosts)
    excess = np.where(hit, load.compute * -np.expm1(-rise), 0)
    held = _held_by_host(load) & ~hit.any(1, keepdims=True)
    excess = np.where(held, load.compute * -np.expm1(-fit.level[:, None]), excess)
    excess = excess + _slow_in_one_marker(load, robust.in_any_step(hit | held))
    hit = excess > 0
    hit &= excess.sum(1, keepdims=True) > _LEAST_SHARE * load.step_time * hit.sum(1, keepdims=True)
    chores_hit, chores_excess = _slow_chores(load, robust.in_any_step(hit))
    host = device = np.zeros(len(hit), bool)
    if hit.any():
        host, device = locate(load, hit)
        hit &= (host | ~held.any(1))[:, None]
    for kind, members in (("slow_device", device), ("slow_host", host), ("slow_rank", ~host & ~device)):
        cells = hit & members[:, None]
        own = np.where(cells, excess, 0)
        if kind == "slow_host" and (cells | chores_hit).any():
            yield host_suspicion(load, cells | chores_hit, own, chores_excess)
        elif cells.any():
            column = load.worst_column(cells, load.parts.compute)
            yield _suspicion(load, kind, cells, own, column, scales=True)
            load.compute = load.compute - own


def host_suspicion(load: Workload, hit: Mask, excess: Floats, chores: Floats | float = 0.0) -> Suspicion:
    """Takes `excess` out of the compute, and as much of the input as a slow host explains."""
    in_chores = np.sum(chores) > excess.sum()
    launching = load.total(load.parts.compute, load.grid.host)
    factor = np.fmax(robust.ratio(launching[hit].mean(), robust.mean(launching[~hit])), 1)
    usual = np.nan_to_num(robust.mean(load.inputs[~hit]))
    inputs = np.where(hit, np.minimum(load.inputs - usual, 1.5 * usual * (factor - 1)).clip(0), 0)
    column = load.worst_column(hit, load.parts.chores if in_chores else load.parts.compute)
    found = _suspicion(load, "slow_host", hit, excess + chores + inputs, column, scales=not in_chores)
    load.compute, load.inputs = load.compute - excess, load.inputs - inputs
    load.chores = load.chores - chores
    return found


def _held_by_host(load: Workload) -> Mask:
    """Cells of members whose host is far slower than its peers, though only a little of that shows."""
    none = np.zeros_like(load.grid.valid)
    raised = load.fit().level > _LEAST_FOR_STARVED
    if not load.parts.on_device or not raised.any():
        return none
    launching = load.total(load.parts.compute, load.grid.host)
    bound = robust.mean(launching, 1) > 0.9 * robust.mean(load.compute, 1)
    if not (raised & bound).any():
        return none
    fit = fit_peers(launching, load.peers)
    far = fit.level > 0.2 + np.maximum(load.fit().level, 0)
    return slow_cells(fit, load.peers, load.hosts)[0] & (raised & bound & far)[:, None]


def _slow_in_one_marker(load: Workload, blamed: Mask) -> Floats:
    """Excess too small for the whole of the work, but in one marker far beyond what cards differ by."""
    excess = np.zeros_like(load.compute)
    level = load.fit().level
    suspects = (level > _LEAST_OF_ALL_WORK) & ~blamed
    if load.steps < 3 or not suspects.any():
        return excess
    means = load.column_means(load.grid.valid)
    usual = load.peers.quantile(means, 0.5)
    gain = robust.ratio(means - usual, np.maximum(usual, 0.01 * load.work))
    stands_out = (gain > _LEAST_IN_ONE_MARKER) & (means - usual > _LEAST_OF_ALL_WORK * load.work)
    for column in np.flatnonzero(stands_out[suspects].any(0) & load.parts.compute)[:8]:
        time = np.where(load.grid.valid, load.grid.time[column], np.nan).astype(np.float64)
        fit = fit_peers(time, load.peers)
        hit, rise = slow_cells(fit, load.peers, load.hosts)
        # The rest of a rank's work shows how fast its card is; waiting that passed for work scatters widely.
        rest = robust.ratio(
            robust.mean(load.compute - time, 1), load.peers.median(robust.mean(load.compute - time, 1))
        )
        clear = fit.level - np.log(np.nan_to_num(rest, nan=1).clip(1)) > _LEAST_IN_ONE_MARKER - 0.02
        clear &= (fit.noise < 3 * load.fit().noise + 0.02) & (np.nan_to_num(rest, nan=1) > 0.95)
        excess += np.where(
            hit & (suspects & clear & stands_out[:, column])[:, None], time * -np.expm1(-rise), 0
        )
    return excess


def _slow_chores(load: Workload, blamed: Mask) -> tuple[Mask, Floats]:
    """Host-only work that holds back the device. On a rank that is slow anyway it may just be blocking."""
    if not np.nanmax(load.chores, initial=0) > load.noticeable:
        return np.zeros_like(load.grid.valid), np.zeros_like(load.chores)
    usual = load.peers.quantile(load.chores, 0.5)
    hit, _ = slow_cells(fit_peers(load.chores - usual + load.work, load.peers), load.peers, load.hosts)
    hit &= ~blamed[:, None]
    excess = np.where(hit, load.chores - usual, 0).clip(0)
    share = load.exposed(excess)
    return hit & (share > 0.3), excess * share * (share > 0.3)


def _suspicion(
    load: Workload, kind: str, hit: Mask, excess: Floats, column: int | None, scales: bool
) -> Suspicion:
    members = robust.in_any_step(hit)
    in_chores = column is not None and load.parts.chores[column]
    values = load.compute + load.chores if in_chores else load.compute
    own = float(values[hit].mean())
    usual = max(own - float(excess[hit].mean()), 1.0)
    evidence = Message(
        "findings.slow.evidence",
        own=duration_text(own),
        usual=duration_text(usual),
        percent=100 * (own / usual - 1),
        marker=load.marker(column),
        affected=int(hit.any(0).sum()),
        judged=load.steps,
        where=Message(f"findings.{kind}.{_where(load, kind, in_chores)}"),
    )
    advice = "advice"
    if kind == "slow_rank" and load.parts.on_device:
        advice = "advice.layers"
    elif kind == "slow_rank" and load.run.platform == "cpu":
        advice = "advice.cpu"
    elif kind == "slow_device" and load.whole_hosts(members).any():
        advice = "advice.host"
    elif kind == "slow_device" and _whole_tensor_groups(load, members):
        advice = "advice.group"
    return Suspicion(
        kind=kind,
        hit=hit,
        excess=excess,
        column=column,
        layer=load.grid.host_layer if kind == "slow_host" else load.layer,
        title=Message(f"findings.{kind}.title", who=load.who(members)),
        evidence=evidence,
        advice=Message(f"findings.{kind}.{advice}"),
        chart=charts.by_rank(load, values, hit, "work"),
        scales=scales,
    )


def _where(load: Workload, kind: str, in_chores: bool) -> str:
    if in_chores:
        return "where.chores"
    return "where.layers" if kind == "slow_rank" and load.parts.on_device else "where"


def _whole_tensor_groups(load: Workload, members: Mask) -> bool:
    size = load.run.layout.get("tp", 1)
    return size > 1 and bool((np.unique(load.ranks[members] // size, return_counts=True)[1] == size).all())
