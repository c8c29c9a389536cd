"""The order in which a stage of a one-forward-one-backward pipeline runs its passes, sends and receives."""

from __future__ import annotations

from dataclasses import dataclass

from mstxan.simulate.job import Job


@dataclass(frozen=True)
class Pass:
    phase: str
    microbatch: int


@dataclass(frozen=True)
class Exchange:
    """A send, a receive, or a batch of both, with one adjacent stage."""

    peer: int
    sends: bool
    receives: bool


def stage_actions(job: Job, stage: int) -> list[Pass | Exchange]:
    warm_up = min(job.pp - 1 - stage, job.microbatches)
    steady = job.microbatches - warm_up
    passes = [Pass("forward", microbatch) for microbatch in range(warm_up)]
    for microbatch in range(steady):
        passes += [Pass("forward", warm_up + microbatch), Pass("backward", microbatch)]
    passes += [Pass("backward", microbatch) for microbatch in range(steady, job.microbatches)]

    actions: list[Pass | Exchange] = []
    for index, current in enumerate(passes):
        direction = 1 if current.phase == "forward" else -1
        source = stage - direction
        target = stage + direction
        if 0 <= source < job.pp:
            # After its warm-up, Megatron puts a receive in one batch with a send to the same stage.
            can_join = job.batched_sends and index > warm_up
            if can_join and actions[-1] == Exchange(source, sends=True, receives=False):
                actions[-1] = Exchange(source, sends=True, receives=True)
            else:
                actions.append(Exchange(source, sends=False, receives=True))
        actions.append(current)
        if 0 <= target < job.pp:
            actions.append(Exchange(target, sends=True, receives=False))
    return actions
