"""data_imbalance: ranks get unequal amounts of data, so the slowest one changes from step to step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.halves import split_work
from mstxan.analysis.findings.outliers import HEALTHY_SPREAD
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.model.table import Floats
from mstxan.text import Message, duration_text

_HEALTHY_NOISE = 0.034
_TOGETHER = 0.5
"""The correlation of the two halves of a step's work."""
_EXPLAINED_BY_TOKENS = 0.7
_LEAST_COST = 0.02


def uneven_tokens(load: Workload) -> Iterator[Suspicion]:
    """With a training log, even a rank that always gets more tokens is told from a slow one."""
    tokens = _token_changes(load)
    if tokens is None or load.steps < 3:
        return
    work = _relative(load, load.compute)
    tokens = np.where(np.isnan(work), np.nan, tokens)
    # Within each rank, so that a slow card does not pass for more data, unless the tokens never change.
    within = [values - robust.mean(values, 1)[:, None] for values in (tokens, work)]
    x, y = within if np.nanmax(np.abs(within[0]), initial=0) > 0.02 else (tokens, work)
    agreement = robust.correlation(x, y)
    slope = min(float(np.nan_to_num(robust.ratio(np.nansum(x * y), np.nansum(x * x)))), 2.0)
    change = np.nan_to_num(slope * tokens).clip(-0.9)
    if agreement > _EXPLAINED_BY_TOKENS and change.std() > 0.03:
        yield _suspicion(load, change, Message("findings.data_imbalance.tokens", correlation=agreement))


def uneven_work(load: Workload) -> Iterator[Suspicion]:
    fit = load.fit()
    if any(found.kind == "data_imbalance" for found in load.found) or load.steps < 3 or fit.freedom < 4:
        return
    tokens = _token_changes(load)
    if tokens is not None and np.nanmax(np.abs(tokens), initial=0) < 0.01 and not _lengths_vary(load):
        return
    # Over few steps, most of a rank's seeming lead over its peers is the luck of its batches.
    luck = fit.noise**2 / (fit.noise**2 + load.steps * HEALTHY_SPREAD**2 / 3)
    factor = np.exp(fit.residual + luck * np.nan_to_num(fit.level)[:, None])
    change = factor / np.where(load.peers.sizes[:, None] > 1, load.peers.mean(factor), 1) - 1
    known = ~np.isnan(change)
    spikes = fit.residual > fit.spike
    scatter = float(np.sqrt(np.nansum(np.minimum(fit.residual, fit.spike) ** 2) / fit.freedom))
    broad = scatter > _HEALTHY_NOISE * (1 + 2.2 / np.sqrt(fit.freedom / load.run.layout.get("tp", 1)))
    lone = spikes.any(0).sum() >= max(3, load.steps / 4) and spikes.any(1).sum() > 1
    slowest = np.unique(np.where(known, change, -np.inf).argmax(0)[known.any(0)])
    if not (broad or lone) or len(slowest) < 2:
        return
    sign = Message("findings.data_imbalance.alone")
    if halves := split_work(load):
        cells = known if broad else spikes
        early, late = (
            np.where(cells, h - robust.mean(h) * broad, np.nan) for h in (halves.early, halves.late)
        )
        together = robust.correlation(early, late)
        if together < max(_TOGETHER, min(2.5 / np.sqrt(fit.freedom), 0.9)):
            return
        sign = Message("findings.data_imbalance.together", correlation=together)
        # What the halves do not share is noise, which even data would not remove.
        change = change - np.nan_to_num(halves.early - halves.late).clip(-0.1, 0.1) / 2 * (fit.noise < 0.15)
    elif broad and (fit.freedom < 20 or load.run.platform == "cpu"):
        # Jitter in a single marker may just be a busy machine's.
        return
    change = (1 + change) * _stage_swings(load) - 1 if broad else np.where(spikes, change, 0)
    yield _suspicion(load, np.nan_to_num(change).clip(-0.9), sign)


def _stage_swings(load: Workload) -> Floats:
    """By member and step: how its whole stage moved against the others, which peers alone cannot show."""
    stage = load.peers.mean(load.compute)
    swing = robust.ratio(stage, robust.mean(stage, 1)[:, None])
    return np.nan_to_num(robust.ratio(swing, robust.mean(swing, 0)), nan=1)


def _reach(load: Workload, excess: Floats) -> float:
    """A replica's pipeline bubble and tensor-parallel traffic grow with its data too."""
    waits = np.flatnonzero(load.parts.waits)
    centred = np.nan_to_num(excess - load.peers.mean(np.where(load.grid.valid, excess, np.nan)))
    slopes = robust.ratio(
        np.einsum("kms,ms->k", load.grid.time[waits], centred * load.grid.valid), (centred**2).sum()
    )
    return 1 + float(np.nan_to_num(slopes).clip(0).sum())


def _relative(load: Workload, values: Floats) -> Floats:
    return robust.ratio(values, load.peers.mean(values)) - 1


def _tokens(load: Workload, name: str) -> Floats | None:
    if load.run.training is None:
        return None
    logged = load.run.training.steps.dropna(subset=name).drop_duplicates(["rank", "step"], keep="last")
    if logged.empty:
        return None
    step = load.grid.step
    keys = pd.MultiIndex.from_arrays([np.repeat(load.ranks, step.shape[1]), step.ravel()])
    tokens = logged.set_index(["rank", "step"])[name].reindex(keys).to_numpy(np.float64).reshape(step.shape)
    tokens = np.where(load.grid.valid, tokens, np.nan)
    return _relative(load, tokens) if 2 * (~np.isnan(tokens)).sum() > load.grid.valid.sum() else None


def _token_changes(load: Workload) -> Floats | None:
    """Each cell's tokens against its peers'. Padding is computed too, so it counts where it is logged."""
    padded = _tokens(load, "padded_tokens")
    return _tokens(load, "real_tokens") if padded is None else padded


def _lengths_vary(load: Workload) -> bool:
    real = _tokens(load, "real_tokens")
    return real is not None and bool(np.nanmax(np.abs(real), initial=0) > 0.01) and load.parts.on_device


def _suspicion(load: Workload, change: Floats, sign: Message) -> Suspicion:
    values = load.compute
    excess = np.nan_to_num(values * change / (1 + change))
    hit = (change > np.maximum(change.max(0) / 2, 0.03)) | ((change == change.max(0)) & (change > 0))
    column = load.worst_column(hit, load.parts.compute)
    load.compute = values - excess
    steps = load.grid.valid.any(0)
    return Suspicion(
        kind="data_imbalance",
        hit=hit,
        excess=excess,
        column=column,
        layer=load.layer,
        title=load.in_role(Message("findings.data_imbalance.title")),
        evidence=Message(
            "findings.data_imbalance.evidence",
            percent=100 * float(change.max(0)[steps].mean()),
            time=duration_text(float(excess.max(0)[steps].mean())),
            count=len(np.unique(change.argmax(0)[steps])),
            judged=load.steps,
            sign=sign,
        ),
        advice=Message("findings.data_imbalance.advice"),
        chart=charts.by_step(load, values, "work"),
        scales=True,
        reach=_reach(load, excess),
        least_cost=_LEAST_COST * min(1, 2 * load.work / load.step_time),
    )
