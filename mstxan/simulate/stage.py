"""One pipeline stage, all of whose ranks go through the same calls, each on its own clocks."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from mstxan.model.table import MISSING, Floats, Ints
from mstxan.simulate.costs import EXPERTS_SHARE, PASSES, Costs
from mstxan.simulate.job import Job
from mstxan.simulate.pipeline import Exchange, Pass, stage_actions
from mstxan.simulate.stage_clocks import SimulatedCall, StageClocks

ALL_REDUCE = "HcclAllreduce"
ALL_TO_ALL = "HcclAlltoAll"
SEND = "HcclSend"
RECEIVE = "HcclRecv"
BATCH = "HcclBatchSendRecv"

_LOOP_NS = 100_000
"""Python time at each end of a step."""
_BETWEEN_STEPS_NS = 1_000
_LAYERS_SHARE = 0.9
"""Of a forward pass."""
_CALL_NOISE_SHARE = 0.25
"""Calls within a step vary by this share of the job's noise."""

Mail = dict[tuple[int, int], deque[Ints]]
"""By sending and receiving stage: when each tensor arrives, or when each batch is ready."""


@dataclass(frozen=True)
class StageHistory:
    """What one stage did. Each array's first axis is the rank within the stage."""

    calls: list[SimulatedCall]
    spans: Ints
    """By rank, start or end, layer, and call."""
    busy: Ints
    """Likewise, for each run of ordinary operators."""
    steps: Ints
    """By rank, start or end, and step."""
    collections: Ints
    work: Ints
    """By rank and run: the time of its kernels. It is less than the run's where the host is too slow."""
    activities: list[str]
    """What each run computes: a phase, or `experts`."""


class Stage:
    def __init__(self, job: Job, costs: Costs, number: int, mail: Mail) -> None:
        self._job = job
        self._costs = costs
        self._number = number
        self._mail = mail
        self._actions = stage_actions(job, number)
        self._random = np.random.default_rng([job.seed, 2, number])
        self.clocks = StageClocks(job.stage_size, job.host_only, self._random)
        self._step_start = self.clocks.host
        self._steps: list[Ints] = []
        self._collections: list[Ints] = []
        self._work: list[Ints] = []
        self._activities: list[str] = []

    def run_passes(self, step: int) -> Iterator[bool]:
        """Fetch a batch and run its passes, yielding whenever another stage must go first."""
        clocks = self.clocks
        clocks.step = step
        self._step_start = clocks.host
        clocks.hold_host(_LOOP_NS)
        with clocks.span(self._job.names.dataloader, host_only=True):
            self._hold_host(self._costs.fetch)
        for action in self._actions:
            if isinstance(action, Pass):
                self._run_pass(action)
            elif self._job.batched_sends:
                yield from self._meet(action)
            elif action.sends:
                self._send(action.peer)
            else:
                yield from self._receive(action.peer)

    def reduce_gradients(self) -> None:
        job, clocks = self._job, self.clocks
        if not job.buckets:
            self._collective(ALL_REDUCE, "dp", 1.0)
            return
        # The buckets are under way already. Only a marker of the user's own shows the wait for them.
        marker = clocks.span(job.names.gradient_sync) if job.collectives == "named" else nullcontext()
        with marker:
            clocks.hold_device(clocks.side_stream)

    def end_step(self) -> None:
        clocks, names = self.clocks, self._job.names
        # Reading the loss is what stops the host from running a whole step ahead.
        clocks.wait_for_device()
        with clocks.span(names.pair, pair=True):
            self.compute("pair")
        if self._costs.checkpoint[clocks.step].any():
            marker = clocks.span(names.checkpoint, host_only=True) if names.checkpoint else nullcontext()
            with marker:
                self._hold_host(self._costs.checkpoint)
        clocks.hold_host(_LOOP_NS)
        self._steps.append(np.stack([self._step_start, clocks.host]))
        clocks.hold_host(_BETWEEN_STEPS_NS)

    def history(self) -> StageHistory:
        return StageHistory(
            calls=self.clocks.calls,
            spans=_by_rank(self.clocks.spans),
            busy=_by_rank(self.clocks.busy),
            steps=_by_rank(self._steps),
            collections=_by_rank(self._collections),
            work=_by_rank(self._work),
            activities=self._activities,
        )

    def _run_pass(self, current: Pass) -> None:
        job = self._job
        share = self._now(self._costs.load[current.microbatch]) / job.microbatches
        dense_share = share * (1 - EXPERTS_SHARE) if job.experts else share
        is_first = current == Pass("forward", 0)
        is_last = current == Pass("backward", job.microbatches - 1)
        with self.clocks.span(getattr(job.names, current.phase)):
            if is_first:
                self._collect_garbage()
            if current.phase == "forward":
                self._run_layers(dense_share)
            if job.experts:
                self._run_experts(current, share * EXPERTS_SHARE)
            if is_last and job.buckets and job.dp > 1:
                self._run_buckets(dense_share)
            elif current.phase == "backward":
                self.compute("backward", dense_share)
        if job.tp > 1:
            self._collective(ALL_REDUCE, "tp", 1 / job.microbatches / len(PASSES))

    def _collect_garbage(self) -> None:
        start = self.clocks.host
        self._hold_host(self._costs.collection)
        self._collections.append(np.stack([start, self.clocks.host]))

    def _run_layers(self, share: Floats) -> None:
        job = self._job
        for layer in range(job.layers):
            with self.clocks.span(job.names.layer.replace("{}", str(layer))):
                self.compute("forward", share * _LAYERS_SHARE / job.layers)
        self.compute("forward", share * (1 - _LAYERS_SHARE) if job.layers else share)

    def _run_experts(self, current: Pass, share: Floats) -> None:
        job = self._job
        load = self._now(self._costs.expert_load[current.microbatch])
        exchanges_per_step = 2 * len(PASSES) * job.microbatches
        if job.dp > 1:
            self._collective(ALL_TO_ALL, "ep", 1 / exchanges_per_step)
        with self.clocks.span(job.names.experts):
            self.compute(current.phase, share * load, "experts")
        if job.dp > 1:
            self._collective(ALL_TO_ALL, "ep", 1 / exchanges_per_step)

    def _run_buckets(self, share: Floats) -> None:
        """The last backward pass, in which each bucket is reduced as soon as its gradients are there."""
        job = self._job

        def finish(arrival: Ints) -> Ints:
            return self._together(arrival, ALL_REDUCE, "dp", 1 / job.buckets)

        for _ in range(job.buckets):
            self.compute("backward", share / job.buckets)
            self.clocks.overlap(ALL_REDUCE, "dp", finish, visible=job.collectives == "visible")

    def compute(self, phase: str, share: Floats | float = 1.0, activity: str | None = None) -> None:
        job = self._job
        noise = self._random.lognormal(0, job.noise * _CALL_NOISE_SHARE, (2, job.stage_size))
        host_share, device_share = share * noise * self._what_if(*self.clocks.open_spans)
        work = device_share * self._now(self._costs.device[phase])
        self.clocks.compute(host_share * self._now(self._costs.host[phase]), work)
        self._work.append(work.astype(np.int64))
        self._activities.append(activity or phase)

    def _hold_host(self, costs: Floats) -> None:
        self.clocks.hold_host(self._now(costs) * self._what_if(*self.clocks.open_spans))

    def _send(self, peer: int) -> None:
        """A lone send does not wait for its receive."""
        clocks = self.clocks
        with self.communicating(SEND, "pp", peer):
            clocks.hold_device(clocks.device + self._link_transfer(SEND, peer, self._number))
            self._mail[self._number, peer].append(clocks.device)

    def _receive(self, peer: int) -> Iterator[bool]:
        clocks = self.clocks
        inbox = self._mail[peer, self._number]
        while not inbox:
            yield True
        with self.communicating(RECEIVE, "pp", peer):
            clocks.hold_device(clocks.device + self._link_transfer(RECEIVE, peer, self._number))
            clocks.hold_device(inbox.popleft())
        # As in Megatron, the host waits for what it receives.
        clocks.wait_for_device()

    def _meet(self, exchange: Exchange) -> Iterator[bool]:
        """A batch ends on both stages together, one transfer after the later of them is ready."""
        clocks = self.clocks
        inbox = self._mail[exchange.peer, self._number]
        with self.communicating(BATCH, "pp"):
            self._mail[self._number, exchange.peer].append(clocks.device)
            while not inbox:
                yield True
            both_ready = np.maximum(clocks.device, inbox.popleft())
            transfer = self._link_transfer(BATCH, exchange.peer, min(self._number, exchange.peer))
            clocks.hold_device(both_ready + transfer)
        clocks.wait_for_device()

    def _link_transfer(self, operation: str, peer: int, noise_stage: int) -> Ints:
        healthy = self._now(self._costs.transfer["pp"], noise_stage)
        delay = self._now(self._costs.link_delay, min(self._number, peer))
        factor = self._what_if(self._shown_name(operation, "pp"))
        return (factor * (healthy + delay)).astype(np.int64)

    def _collective(self, operation: str, label: str, share: float) -> None:
        with self.communicating(operation, label):
            self.clocks.hold_device(self._together(self.clocks.device, operation, label, share))

    def _together(self, arrival: Ints, operation: str, label: str, share: float) -> Ints:
        """All of a group finish together, one transfer after the last of them arrives."""
        grid = (self._job.dp, self._job.tp)
        axis = 1 if label == "tp" else 0
        last_arrival = arrival.reshape(grid).max(axis, keepdims=True)
        # The first member's draw is the transfer time of its whole group.
        transfer = self.transfer(operation, label, share).reshape(grid).take([0], axis)
        return np.broadcast_to(last_arrival + transfer, grid).ravel()

    def transfer(self, operation: str, label: str, share: float = 1.0) -> Ints:
        factor = share * self._what_if(self._shown_name(operation, label))
        return (factor * self._now(self._costs.transfer[label])).astype(np.int64)

    def communicating(self, operation: str, label: str, peer: int = MISSING) -> AbstractContextManager[None]:
        if self._job.collectives == "visible":
            return self.clocks.collective(operation, label, peer)
        is_in_optimizer = operation == ALL_REDUCE and label != "tp"
        if self._job.collectives == "hidden" and is_in_optimizer:
            return nullcontext()
        return self.clocks.span(self._shown_name(operation, label))

    def _shown_name(self, operation: str, label: str) -> str:
        job, names = self._job, self._job.names
        if job.collectives == "visible":
            return collective_name(job, operation, label)
        markers = {
            "dp": names.gradient_sync,
            "tp": names.tensor_sync,
            "pp": names.pipeline_sync,
            "ep": names.expert_sync,
        }
        return markers[label]

    def _what_if(self, *names: str) -> float:
        change = self._job.what_if
        if change is not None and any(re.search(change.pattern, name) for name in names):
            return change.factor
        return 1.0

    def _now(self, costs: Floats, stage: int | None = None) -> Floats:
        """This step's costs on the ranks of a stage, by default this one."""
        first = self._job.stage_size * (self._number if stage is None else stage)
        return costs[self.clocks.step, first : first + self._job.stage_size]


def collective_name(job: Job, operation: str, label: str) -> str:
    """As the analysis lists it."""
    return f"{operation}[{label}]" if job.group_info else operation


def _by_rank(rows: list[Ints]) -> Ints:
    """Stack rows whose last axis is the rank, so that the rank comes first and the row last."""
    return np.stack(rows).swapaxes(0, -1)
