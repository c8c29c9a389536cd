"""The description of a simulated job: its layout, its markers and what is wrong with it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from mstxan.model.kinds import FAULT_KINDS


@dataclass(frozen=True)
class Fault:
    """A cause of slowness. `size` is a share of a healthy rank's work in one step.

    slow_device       the ranks' device work grows by `size`
    slow_host         launching their work takes `size` longer than running it would
    slow_rank         their host and device work both grow; meant for `host_only` jobs
    dataloader_stall  each fetch takes that much longer
    stage_imbalance   their forward and backward passes grow
    data_imbalance    each replica's passes vary by up to `size` either way, anew each step; takes no ranks
    gc_pause          one of the ranks (of all, if none is given) pauses in each step's first forward pass
    slow_collective   the gradient all-reduce of their groups takes that much longer, or the tensor-parallel
                      all-reduces if the ranks are exactly one such group
    """

    kind: str
    ranks: tuple[int, ...] = ()
    size: float = 0.3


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
    """This and the next two are for collectives that are not `visible`."""
    tensor_sync: str = "tp_sync"
    pipeline_sync: str = "pp_sync"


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

    def __post_init__(self) -> None:
        if min(self.ranks, self.steps, self.ranks_per_host, self.tp, self.pp, self.microbatches) < 1:
            raise ValueError("ranks, steps, ranks_per_host, tp, pp and microbatches must be at least 1")
        if self.ranks % (self.tp * self.pp):
            raise ValueError("ranks must be a multiple of tp * pp")
        for fault in self.faults:
            if fault.kind not in FAULT_KINDS or not all(0 <= rank < self.ranks for rank in fault.ranks):
                raise ValueError(f"{fault} has an unknown kind or rank")

    @property
    def dp(self) -> int:
        return self.ranks // (self.tp * self.pp)

    @property
    def stage_size(self) -> int:
        return self.ranks // self.pp

    def host_name(self, rank: int) -> str:
        return f"node{rank // self.ranks_per_host}"

    def group(self, label: str, rank: int) -> range:
        """The ranks that share `rank`'s `tp`, `dp` or `pp` group, its `stage` or its `host`."""
        stride, size = {
            "tp": (1, self.tp),
            "dp": (self.tp, self.dp),
            "pp": (self.stage_size, self.pp),
            "stage": (1, self.stage_size),
            "host": (1, self.ranks_per_host),
        }[label]
        first = rank - rank // stride % size * stride
        return range(first, min(first + size * stride, self.ranks), stride)

    def with_fault(self, kind: str, rank: int = 0, size: float = 0.3) -> Job:
        """This job plus a fault on `rank`, or on its host, stage or group where that is what it strikes."""
        scope = {"slow_host": "host", "stage_imbalance": "stage", "slow_collective": "dp"}.get(kind)
        ranks = tuple(self.group(scope, rank)) if scope else (rank,)
        fault = Fault(kind, () if kind in ("data_imbalance", "gc_pause") else ranks, size)
        return replace(self, faults=(*self.faults, fault))
