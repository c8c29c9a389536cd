"""gc_pause: lone pauses of the host, on ranks that change from step to step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.halves import split_work
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.model.table import Floats, Mask
from mstxan.text import Message, duration_text, numbers_text

_LEAST_COST = 0.01


def recorded_pauses(load: Workload) -> Iterator[Suspicion]:
    grid = load.grid
    gc = np.where(grid.valid, np.nan_to_num(grid.gc), np.nan)
    # Ranks that all collect in the same step do not wait for each other.
    pause = gc - robust.quantile(gc, 0)
    hit = pause > load.noticeable
    if not hit.any():
        return
    pause = np.where(hit, pause, 0)
    column = load.worst_column(hit, ~load.parts.waits)
    on_device = float(_above_usual(load, load.compute, hit).sum())
    seen = np.zeros_like(pause)
    for name in ("inputs", "chores", "compute"):
        values = getattr(load, name)
        part = np.clip(_above_usual(load, values, hit), 0, pause - seen)
        if part.sum() > 0.1 * pause.sum():
            setattr(load, name, values - part)
            seen += part
    excess = pause * (_exposed(load, hit, pause, on_device) if load.parts.on_device else 1)
    column = column if seen.sum() > 0.3 * pause.sum() else None
    yield _suspicion(load, hit, excess, column, "evidence", float(gc[hit].mean()), gc)


def _above_usual(load: Workload, values: Floats, hit: Mask) -> Floats:
    calm = np.where(hit, np.nan, values)
    usual = load.peers.mean(calm)
    usual = np.where(np.isnan(usual), robust.mean(calm, 1)[:, None], usual)
    own = np.nan_to_num(robust.mean(calm - usual, 1))[:, None]
    return np.where(hit, np.nan_to_num(values - usual - own), 0)


def _exposed(load: Workload, hit: Mask, pause: Floats, on_device: float) -> float:
    """The device works on through a pause until its queue runs dry."""
    steps = robust.median(np.where(load.grid.valid, load.grid.duration, np.nan))
    longer = (steps - robust.median(steps[~hit.any(0)]))[hit.any(0)].sum() / pause.max(0).sum()
    relief = -_above_usual(load, load.waits, hit).sum() / pause.sum()
    direct = max(on_device / pause.sum(), relief)
    return float(np.clip(direct if direct > 0.3 else np.fmax(longer, direct), 0, 1))


def lone_spikes(load: Workload) -> Iterator[Suspicion]:
    """Without records: spikes in one part of the step only, where more data would stretch every part."""
    if any(found.kind == "gc_pause" for found in load.found) or load.steps < 3:
        return
    fit = load.fit()
    halves = split_work(load)
    if halves is None:
        rise = fit.residual - np.where(
            load.peers.sizes[:, None] == 2, load.peers.quantile(fit.residual, 0), 0
        )
        hit = rise > fit.spike
        excess = load.compute * -np.expm1(-rise)
        hit &= _host_explains(load, hit, excess)
    else:
        lead = halves.early - halves.late
        usual = robust.midmean(load.compute)[:, None]
        excess = usual * np.where(lead > 0, lead * halves.early_share, -lead * (1 - halves.early_share))
        high, low = np.maximum(halves.early, halves.late), np.minimum(halves.early, halves.late)
        limit = (np.sqrt(2 * np.log(lead.size)) + 1.5) * robust.deviation(lead)
        hit = (
            (np.abs(lead) > limit) & (low < high / 3) & (excess > 1.5 * load.noticeable) & (fit.residual > 0)
        )
    for found in load.found:
        hit &= ~found.hit.any(1, keepdims=True) | (
            found.kind not in ("slow_device", "slow_host", "slow_rank")
        )
    chores = load.chores - robust.quantile(load.chores, 0.5, 1)[:, None]
    chores = np.where(chores - load.peers.quantile(chores, 0.5) > 2 * load.noticeable, chores, 0) * ~hit
    chores = chores if load.exposed(chores) > 0.5 else 0 * chores
    excess = np.where(hit, np.minimum(excess, 0.95 * load.compute), 0)
    hit |= chores > 0
    if not hit.any():
        return
    values = load.compute + load.chores
    load.compute, load.chores = load.compute - excess, load.chores - chores
    excess = excess + chores
    column = load.worst_column(hit, load.parts.compute | load.parts.chores)
    if hit.any(0).sum() > 1 and hit.any(1).sum() > 1:
        yield _suspicion(load, hit, excess, column, "evidence.unrecorded", float(excess[hit].mean()), values)
    else:
        load.remarks.append(
            Message(
                "findings.unjudged.one_off",
                ranks=load.which_ranks(robust.in_any_step(hit)),
                steps=numbers_text(load.grid.step[hit].tolist()),
                time=duration_text(excess.max()),
                marker=load.marker(column),
            )
        )


def _host_explains(load: Workload, hit: Mask, excess: Floats) -> bool:
    """Whether the host lost at least the time that the device did, as it must have in a pause."""
    launching = load.total(load.parts.compute, load.grid.host)
    if not hit.any() or np.isnan(launching[hit]).any():
        return True
    return bool(_above_usual(load, launching, hit).sum() > 0.7 * excess[hit].sum())


def _suspicion(
    load: Workload, hit: Mask, excess: Floats, column: int | None, evidence: str, pause: float, values: Floats
) -> Suspicion:
    recorded = evidence == "evidence"
    return Suspicion(
        kind="gc_pause",
        hit=hit,
        excess=excess,
        column=column,
        layer=load.grid.host_layer,
        title=load.in_role(Message("findings.gc_pause.title" + ("" if recorded else ".unrecorded"))),
        evidence=Message(
            f"findings.gc_pause.{evidence}",
            count=int(hit.sum()),
            time=duration_text(pause),
            ranks=load.which_ranks(robust.in_any_step(hit)),
            marker=load.marker(column),
            affected=int(hit.any(0).sum()),
            judged=load.steps,
        ),
        advice=Message("findings.gc_pause.advice" + ("" if recorded else ".unrecorded")),
        chart=charts.by_step(load, values, "gc" if recorded else "work"),
        least_cost=_LEAST_COST if recorded else _LEAST_COST / 2,
    )
