"""Every strategy tried on one data set, and the one to recommend."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mstxan.model.table import Ints
from mstxan.packing.balance import balanced_order, slowdown
from mstxan.packing.curves import CurvePoint, cost_curves
from mstxan.packing.groups import Groups, batches, best_fit_packs, longest_first, next_fit_packs
from mstxan.packing.samples import Samples, fit_samples

if TYPE_CHECKING:
    from mstxan.packing.dataset import Dataset

PERCENTILES = (50, 90, 95, 99)
# The estimate is too rough to choose by a smaller difference than this.
WORTHWHILE = 1.05


@dataclass(frozen=True, kw_only=True)
class PackingSettings:
    batch_size: int
    pack_length: int
    overlong: str
    ranks: int | None
    hidden_size: int


@dataclass(frozen=True)
class StrategyResult:
    """What one strategy comes to. `time` is in the units of `Groups.work`, idle ranks included."""

    groups: int
    computed: int
    cost: float
    mean_sample_cost: float
    slowdown: float | None
    time: float


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    settings: PackingSettings
    samples: Samples
    outcomes: dict[str, StrategyResult]
    curves: list[CurvePoint]
    plan: Groups
    example: Ints  # the samples of a batch whose padding is typical

    @property
    def real_tokens(self) -> int:
        return int(self.samples.lengths.sum())

    @property
    def overlong_records(self) -> int:
        return int(np.count_nonzero(self.dataset.lengths > self.settings.pack_length))

    @property
    def lost_tokens(self) -> int:
        return int(self.dataset.lengths.sum()) - self.real_tokens

    @property
    def percentiles(self) -> dict[int, float]:
        """Of the lengths as read, before any is cut."""
        values = np.percentile(self.dataset.lengths, PERCENTILES)
        return dict(zip(PERCENTILES, values.tolist(), strict=True))

    @property
    def plan_strategy(self) -> str:
        return "balanced" if self.settings.ranks else "best_fit"

    @property
    def recommended(self) -> str:
        """The first of these that no other clearly beats. Sorting comes last, as it undoes shuffling."""
        choices = ("padding", self.plan_strategy, "next_fit", "sorted")
        best = min(self.outcomes[name].time for name in choices)
        return next(name for name in choices if self.outcomes[name].time <= best * WORTHWHILE)

    @property
    def idle_ranks(self) -> int:
        """How many ranks the plan's last step leaves without a pack."""
        ranks = self.settings.ranks or 1
        return -len(self.plan.starts) % ranks

    def speedup(self, strategy: str) -> float:
        """The estimated speed-up over padded batches in file order."""
        return self.outcomes["padding"].time / self.outcomes[strategy].time


def study_dataset(dataset: Dataset, settings: PackingSettings) -> Study:
    samples = fit_samples(dataset.lengths, dataset.records, settings.pack_length, settings.overlong)
    lengths, size = samples.lengths, settings.batch_size
    curves = cost_curves(lengths, size, settings.pack_length)
    padded = batches(lengths, np.arange(len(lengths)), size)
    plan = best_fit_packs(lengths, settings.pack_length)
    outcomes = {
        "worst": _outcome(batches(lengths, padded.order, size, pad_to=int(lengths.max())), settings),
        "padding": _outcome(padded, settings),
        "sorted": _outcome(batches(lengths, longest_first(lengths), size), settings),
        "next_fit": _outcome(next_fit_packs(lengths, settings.pack_length), settings),
        "best_fit": _outcome(plan, settings),
    }
    if settings.ranks:
        plan = plan.reordered(balanced_order(plan.work(settings.hidden_size), settings.ranks))
        outcomes["balanced"] = _outcome(plan, settings)
    return Study(dataset, settings, samples, outcomes, curves, plan, _typical_batch(padded))


def _outcome(groups: Groups, settings: PackingSettings) -> StrategyResult:
    work = groups.work(settings.hidden_size)
    waiting = slowdown(work, settings.ranks) if settings.ranks else None
    return StrategyResult(
        groups=len(groups.starts),
        computed=int(groups.computed.sum()),
        cost=groups.cost,
        mean_sample_cost=groups.mean_sample_cost,
        slowdown=waiting,
        time=float(work.sum()) * (waiting or 1),
    )


def _typical_batch(padded: Groups) -> Ints:
    """The full batch whose cost is nearest to that of the whole."""
    size = padded.sizes[0]
    costs = padded.computed / padded.real
    costs_of_full = costs[padded.sizes == size]
    start = padded.starts[np.argmin(np.abs(costs_of_full - padded.cost))]
    return padded.order[start : start + size]
