"""The description of a simulated job: its layout, its markers and what is wrong with it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from mstxan.model.fault_kinds import FAULT_KINDS

_STRUCK_GROUPS = {"slow_host": "host", "stage_imbalance": "stage", "slow_collective": "dp"}
_WITHOUT_RANKS = ("data_imbalance", "gc_pause", "step_change")


@dataclass(frozen=True)
class Fault:
    """A cause of slowness. `size` is a share of a healthy rank's work in one step.

    slow_device       the ranks' device work grows by `size`
    slow_host         launching their work takes `size` longer than running it would
    slow_rank         their host and device work both grow; meant for `host_only` jobs
    late_peer         the same, and the ranks leave no capture
    dataloader_stall  each fetch takes that much longer
    stage_imbalance   their passes are that much longer than other stages'
    data_imbalance    each replica's passes vary by up to `size` either way, anew each step; takes no ranks
    load_imbalance    their experts have that much more work than the others of their group; without ranks,
                      the hot one is drawn anew for each call
    gc_pause          one of the ranks (of all, if none is given) pauses in each step's first forward pass
    stall             they stop once, at the end of `step`, for `size` of the whole run's work
    step_change       every rank's passes grow from `step` on; takes no ranks
    slow_collective   the gradient all-reduce of their groups takes that much longer, or the tensor-parallel
                      all-reduces if the ranks are exactly one such group
    slow_link         what two ranks of adjacent stages send each other takes that much longer

    The three imbalances keep the job's total work, so the healthy job is their cure.
    """

    kind: str
    ranks: tuple[int, ...] = ()
    size: float = 0.3
    step: int | None = None
    """Counted from 0; by default the middle one."""
    gradual: bool = False
    """A `step_change` reaches its size only in the last step."""
    per_microbatch: bool = False
    """A `data_imbalance` is drawn anew for each micro-batch."""

    @property
    def finding_kind(self) -> str:
        return "slow_collective" if self.kind == "slow_link" else self.kind


@dataclass(frozen=True)
class Scaling:
    """Multiplies the work in the markers whose names match `pattern`, or such collectives' transfer."""

    pattern: str
    factor: float


@dataclass(frozen=True)
class Names:
    dataloader: str = "dataloader"
    forward: str = "forward"
    layer: str = "layer"
    """A `{}` in it becomes the layer's number."""
    backward: str = "backward"
    optimizer: str = "optimizer"
    pair: str = "metrics"
    """Marked as `<pair>_start` and `<pair>_stop`."""
    gradient_sync: str = "grad_sync"
    """This and the next three are for collectives that are not `visible`."""
    tensor_sync: str = "tp_sync"
    pipeline_sync: str = "pp_sync"
    expert_sync: str = "ep_sync"
    experts: str = "experts"
    checkpoint: str = "checkpoint"
    """What a `stall` is in. If empty, it is in no marker."""


@dataclass(frozen=True)
class Job:
    """Ranks are in Megatron's order: tensor-parallel fastest, pipeline stage slowest.

    A purely data-parallel job has `4 + microbatches * (2 + layers)` spans a step.
    """

    ranks: int = 8
    steps: int = 10
    first_step: int = 11
    ranks_per_host: int = 8
    tp: int = 1
    pp: int = 1
    microbatches: int = 1
    layers: int = 1
    """Spans nested in each forward pass."""
    work: float = 300e6
    """A healthy rank's device work in one step, in ns."""
    noise: float = 0.01
    """The relative standard deviation of a rank's time in one phase, from step to step."""
    shared_noise: float = 0.0
    """The same for what all ranks have in common in a step, which no number of ranks averages out."""
    spread: float = 0.0
    """Healthy cards differ persistently by up to this share."""
    clock_offset: int = 2_000_000_000
    """Each host's clock is off by up to this many ns."""
    names: Names = Names()
    host_only: bool = False
    """Markers take no stream and wait for the device before they end, as in verl."""
    collectives: Literal["visible", "named", "hidden"] = "visible"
    """Torch_npu's own ranges; ordinary markers; or the same with the gradient sync inside `optimizer`."""
    group_info: bool = True
    distributed_args: bool = True
    gc_records: bool = True
    faults: tuple[Fault, ...] = ()
    seed: int = 0
    buckets: int = 0
    """Gradients are reduced in this many parts beside the last backward pass, or with 0 after it."""
    batched_sends: bool = False
    """As in Megatron, stages meet in batches of a send and a receive, which block and name no peer."""
    experts: bool = False
    """Each pass ends with experts, between two all-to-alls over the data-parallel ranks."""
    what_if: Scaling | None = None
    start: int = 0
    """When the job begins, in ns. With the next two, it tells jobs that share hosts apart."""
    first_device: int = 0
    first_pid: int = 4000

    def __post_init__(self) -> None:
        if min(self.ranks, self.steps, self.ranks_per_host, self.tp, self.pp, self.microbatches) < 1:
            raise ValueError("ranks, steps, ranks_per_host, tp, pp and microbatches must be at least 1")
        if self.ranks % (self.tp * self.pp):
            raise ValueError("ranks must be a multiple of tp * pp")
        for fault in self.faults:
            self._check(fault)

    def _check(self, fault: Fault) -> None:
        has_known_ranks = all(0 <= rank < self.ranks for rank in fault.ranks)
        if fault.kind not in FAULT_KINDS or not has_known_ranks:
            raise ValueError(f"{fault} has an unknown kind or rank")
        if not 0 <= self.step_of(fault) < self.steps:
            raise ValueError(f"{fault} strikes in a step that no rank runs")
        if fault.kind == "load_imbalance" and not self.experts:
            raise ValueError(f"{fault} needs ranks with experts")
        is_link = len(fault.ranks) == 2 and fault.ranks[1] - fault.ranks[0] == self.stage_size
        if fault.kind == "slow_link" and not is_link:
            raise ValueError(f"{fault} needs a rank and its neighbour in the next stage")

    @property
    def dp(self) -> int:
        return self.ranks // (self.tp * self.pp)

    @property
    def stage_size(self) -> int:
        return self.ranks // self.pp

    @property
    def uncaptured(self) -> set[int]:
        return {rank for fault in self.faults if fault.kind == "late_peer" for rank in fault.ranks}

    def host_name(self, rank: int) -> str:
        return f"node{rank // self.ranks_per_host}"

    def step_of(self, fault: Fault) -> int:
        return self.steps // 2 if fault.step is None else fault.step

    def group(self, label: str, rank: int) -> range:
        """The ranks that share `rank`'s `tp`, `dp`, `ep` or `pp` group, its `stage` or its `host`."""
        stride, size = {
            "tp": (1, self.tp),
            "dp": (self.tp, self.dp),
            "ep": (self.tp, self.dp),
            "pp": (self.stage_size, self.pp),
            "stage": (1, self.stage_size),
            "host": (1, self.ranks_per_host),
        }[label]
        place = rank // stride % size
        first = rank - place * stride
        return range(first, min(first + size * stride, self.ranks), stride)

    def with_fault(self, kind: str, rank: int = 0, size: float = 0.3) -> Job:
        """This job plus a fault on `rank`, or on its host, stage, group or link if it strikes those."""
        fault = Fault(kind, self.struck_ranks(kind, rank), size)
        return replace(self, faults=(*self.faults, fault), experts=self.experts or kind == "load_imbalance")

    def struck_ranks(self, kind: str, rank: int) -> tuple[int, ...]:
        if kind in _WITHOUT_RANKS:
            return ()
        if kind in _STRUCK_GROUPS:
            return tuple(self.group(_STRUCK_GROUPS[kind], rank))
        if kind == "slow_link":
            in_last_stage = rank + self.stage_size >= self.ranks
            sender = rank - self.stage_size if in_last_stage else rank
            return (sender, sender + self.stage_size)
        return (rank,)
