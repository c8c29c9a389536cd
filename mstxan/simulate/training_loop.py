"""The training loop, in which pipeline stages wait for each other."""

from __future__ import annotations

from collections import defaultdict, deque
from contextlib import ExitStack

import numpy as np

from mstxan.simulate.costs import Costs
from mstxan.simulate.job import Job
from mstxan.simulate.stage import ALL_REDUCE, Mail, Stage, StageHistory


def train(job: Job) -> list[StageHistory]:
    costs = Costs(job)
    mail: Mail = defaultdict(deque)
    stages = [Stage(job, costs, number, mail) for number in range(job.pp)]
    for step in range(job.steps):
        # The stages take turns: each runs until it must wait for another, or has finished its passes.
        running = [stage.run_passes(step) for stage in stages]
        while running:
            running = [passes for passes in running if next(passes, False)]
        _update_weights(job, stages)
        for stage in stages:
            stage.end_step()
    return [stage.history() for stage in stages]


def _update_weights(job: Job, stages: list[Stage]) -> None:
    reduces_in_optimizer = job.collectives == "hidden"
    if not reduces_in_optimizer:
        _reduce_gradients(job, stages)
    with ExitStack() as optimizer_spans:
        for stage in stages:
            optimizer_spans.enter_context(stage.clocks.span(job.names.optimizer))
        if reduces_in_optimizer:
            _reduce_gradients(job, stages)
        for stage in stages:
            stage.compute("optimizer")


def _reduce_gradients(job: Job, stages: list[Stage]) -> None:
    if job.dp > 1:
        for stage in stages:
            stage.reduce_gradients()
    if job.pp > 1:
        _sum_gradient_norm(stages)


def _sum_gradient_norm(stages: list[Stage]) -> None:
    with ExitStack() as calls:
        for stage in stages:
            calls.enter_context(stage.communicating(ALL_REDUCE, "pp"))
        ends = [stage.clocks.device + stage.transfer(ALL_REDUCE, "pp") for stage in stages]
        for stage in stages:
            stage.clocks.hold_device(np.max(ends, axis=0))
