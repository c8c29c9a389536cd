"""The training loop: a one-forward-one-backward pipeline whose ranks wait for each other."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass

import numpy as np

from mstxan.model.table import MISSING, Floats, Ints
from mstxan.simulate.clocks import Call, Clocks
from mstxan.simulate.costs import Costs
from mstxan.simulate.job import Job

_LOOP_NS = 100_000
"""Python time at each end of a step."""
_LAYERS_SHARE = 0.9
"""Of a forward pass."""

_Mail = dict[tuple[str, int], deque[Ints]]
"""By pass and receiving stage: when each tensor that was sent arrives."""


@dataclass(frozen=True)
class History:
    """What one stage did. Each array's first axis is the rank within the stage."""

    calls: list[Call]
    spans: Ints
    """By rank, start or end, layer, and call."""
    busy: Ints
    """Likewise, for each run of ordinary operators."""
    steps: Ints
    """By rank, start or end, and step."""
    collections: Ints


def train(job: Job) -> list[History]:
    costs = Costs(job)
    stages = [_Stage(job, costs, number) for number in range(job.pp)]
    mail: _Mail = {(phase, stage): deque() for phase in ("forward", "backward") for stage in range(job.pp)}
    for step in range(job.steps):
        running = [stage.run_passes(step, mail) for stage in stages]
        while running:
            running = [passes for passes in running if next(passes, False)]
        with ExitStack() as optimizer:
            hidden = job.collectives == "hidden"
            if not hidden:
                _reduce_gradients(job, stages)
            for stage in stages:
                optimizer.enter_context(stage.clocks.span(job.names.optimizer))
            if hidden:
                _reduce_gradients(job, stages)
            for stage in stages:
                stage.compute("optimizer")
        for stage in stages:
            stage.end_step()
    return [stage.history() for stage in stages]


def _reduce_gradients(job: Job, stages: list[_Stage]) -> None:
    if job.dp > 1:
        for stage in stages:
            stage.all_reduce("dp")
    if job.pp > 1:
        # The gradient norm is summed over all stages.
        with ExitStack() as waits:
            for stage in stages:
                waits.enter_context(stage.communicating("HcclAllreduce", "pp"))
            done = np.max([stage.clocks.device + stage.transfer("pp") for stage in stages], axis=0)
            for stage in stages:
                stage.clocks.hold_device(done)


class _Stage:
    def __init__(self, job: Job, costs: Costs, number: int) -> None:
        self._job, self._costs, self._number = job, costs, number
        self._ranks = slice(number * job.stage_size, (number + 1) * job.stage_size)
        self._random = np.random.default_rng([job.seed, 2, number])
        self.clocks = Clocks(job.stage_size, job.host_only, self._random)
        self._step_starts: list[Ints] = []
        self._step_ends: list[Ints] = []
        self._collections: list[Ints] = []

    def run_passes(self, step: int, mail: _Mail) -> Iterator[bool]:
        """Fetch a batch and run its passes, yielding whenever another stage must go first."""
        job, clocks = self._job, self.clocks
        clocks.step = step
        self._step_starts.append(clocks.host)
        clocks.hold_host(_LOOP_NS)
        with clocks.span(job.names.dataloader, host_only=True):
            clocks.hold_host(self._now(self._costs.fetch))
        ahead = min(job.pp - 1 - self._number, job.microbatches)
        schedule = ["forward"] * ahead + ["forward", "backward"] * (job.microbatches - ahead)
        for index, phase in enumerate(schedule + ["backward"] * ahead):
            direction = 1 if phase == "forward" else -1
            source, target = self._number - direction, self._number + direction
            if 0 <= source < job.pp:
                while not mail[phase, self._number]:
                    yield True
                with self.communicating("HcclRecv", "pp", source):
                    clocks.hold_device(clocks.device + self.transfer("pp"))
                    clocks.hold_device(mail[phase, self._number].popleft())
                # As in Megatron, the host waits for what it receives.
                clocks.wait_for_device()
            self._run_pass(phase, collect_garbage=index == 0)
            if 0 <= target < job.pp:
                with self.communicating("HcclSend", "pp", target):
                    clocks.hold_device(clocks.device + self.transfer("pp"))
                    mail[phase, target].append(clocks.device)

    def _run_pass(self, phase: str, collect_garbage: bool) -> None:
        job, clocks = self._job, self.clocks
        share = 1 / job.microbatches
        with clocks.span(getattr(job.names, phase)):
            if collect_garbage:
                start = clocks.host
                clocks.hold_host(self._now(self._costs.collection))
                self._collections.append(np.stack([start, clocks.host]))
            layers = job.layers if phase == "forward" else 0
            for layer in range(layers):
                with clocks.span(job.names.layer.replace("{}", str(layer))):
                    self.compute(phase, share * _LAYERS_SHARE / layers)
            self.compute(phase, share * (1 - _LAYERS_SHARE) if layers else share)
        if job.tp > 1:
            self.all_reduce("tp", share / 2)

    def compute(self, phase: str, share: float = 1.0) -> None:
        host, device = share * self._random.lognormal(0, self._job.noise / 4, (2, self._job.stage_size))
        costs = self._costs
        self.clocks.compute(host * self._now(costs.host[phase]), device * self._now(costs.device[phase]))

    def all_reduce(self, label: str, share: float = 1.0) -> None:
        """All of a group finish together, one transfer after the last of them arrives."""
        grid, axis = (self._job.dp, self._job.tp), ("dp", "tp").index(label)
        with self.communicating("HcclAllreduce", label):
            arrived = self.clocks.device.reshape(grid).max(axis, keepdims=True)
            transfer = self.transfer(label, share).reshape(grid).take([0], axis)
            self.clocks.hold_device(np.broadcast_to(arrived + transfer, grid).ravel())

    def communicating(self, operation: str, label: str, peer: int = MISSING) -> AbstractContextManager[None]:
        job, names = self._job, self._job.names
        if job.collectives == "visible":
            return self.clocks.collective(operation, label, peer)
        if job.collectives == "hidden" and label != "tp" and peer == MISSING:
            return nullcontext()
        return self.clocks.span(
            {"dp": names.gradient_sync, "tp": names.tensor_sync}.get(label, names.pipeline_sync)
        )

    def transfer(self, label: str, share: float = 1.0) -> Ints:
        return (share * self._now(self._costs.transfer[label])).astype(np.int64)

    def end_step(self) -> None:
        # Reading the loss is what stops the host from running a whole step ahead.
        self.clocks.wait_for_device()
        with self.clocks.span(self._job.names.pair, pair=True):
            self.compute("pair")
        self.clocks.hold_host(_LOOP_NS)
        self._step_ends.append(self.clocks.host)
        self.clocks.hold_host(1_000)

    def history(self) -> History:
        clocks = self.clocks
        steps = [np.stack(ends) for ends in zip(self._step_starts, self._step_ends, strict=True)]
        tables = (clocks.spans, clocks.busy, steps, self._collections)
        return History(clocks.calls, *(np.moveaxis(np.stack(rows), (0, -1), (-1, 0)) for rows in tables))

    def _now(self, costs: Floats) -> Floats:
        return costs[self.clocks.step, self._ranks]
