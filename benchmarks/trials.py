"""Seeded simulated jobs for `accuracy.py`: healthy ones, and ones with one or two faults.

A fault is planted only where it could be detected in principle: it costs over 1% of the step, below which
findings are dropped, and it is larger than what noise and healthy cards could give (`stands_out`).
An absent rank is the exception: it is planted even where it hides (`hides_absent_rank`).
"""

import math
import random
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from benchmarks.verdicts import Cause
from mstxan.simulate import FAULT_KINDS, Fault, Job, Names, Simulation, simulate

CALLS = "calls"
INPUTS = {
    CALLS: "captures with torch_npu's collective ranges, some with kernels",
    "saved": "only totals: a saved mark_stats.csv and steps.csv",
    "named": "only totals: collectives are ordinary markers",
    "host_only": "only totals: host-only markers, and no collective ranges",
}
LEAST_COST_PERCENT = 1
MOST_SPREAD = 0.04
PLAIN_SIZE = 0.2
"""Totals are asked only for single faults that are at least this large."""

_STANDARD_ERRORS = 5
_HEALTHY_SHARE = 0.3
_TWO_FAULTS_SHARE = 0.35
_ABSENT_SHARE = 0.25
_MOST_STAGE_PASSES = 800
"""Steps times stages times micro-batches, which is what a simulation's time grows with."""
_SEEN_IN_TOTALS = ("slow_device", "slow_host", "dataloader_stall", "stage_imbalance", "data_imbalance")
_NEED_STREAMS = {"slow_device", "slow_host"}
_STRIKE_GROUPS = {"stage_imbalance", "slow_collective"}
_OBSCURE_NAMES = Names("dataloader", *(f"阶段{letter}" for letter in "ABCDEFGHIJK"))


@dataclass(frozen=True)
class Trial:
    simulation: Simulation
    causes: list
    kernels: int
    format: str
    what_ifs: list
    """Each a regex and a factor."""
    ranks: list
    """Those that are asked for a capture."""

    @cached_property
    def hides_absent_rank(self):
        """Why its absent rank need not show in the captures; empty if it must, or if there is none."""
        job = self.simulation.job
        if not job.uncaptured:
            return ""
        if job.tp * job.pp == 1 and not job.experts and not job.buckets:
            return "one call a step, so that waiting looks like transfer"
        others = tuple(fault for fault in job.faults if fault.kind != "late_peer")
        on_time = simulate(replace(job, faults=others)).step_times.mean()
        delay_percent = 100 * (1 - on_time / self.simulation.step_times.mean())
        return "" if delay_percent > LEAST_COST_PERCENT else "the job waits only for the other fault"


def draw_kinds(form, seed):
    """The faults of a trial. It takes no simulation, so that trials can be chosen by it."""
    draw = random.Random(f"kinds {form} {seed}")
    if draw.random() < _HEALTHY_SHARE:
        return []
    if form != CALLS:
        kind = draw.choice(_SEEN_IN_TOTALS)
        return ["slow_rank" if form == "host_only" and kind in _NEED_STREAMS else kind]
    count = 2 if draw.random() < _TWO_FAULTS_SHARE else 1
    while True:
        kinds = draw.sample(FAULT_KINDS, count)
        if "slow_rank" not in kinds or not _NEED_STREAMS & set(kinds):
            return kinds


def draw_trial(form, seed):
    kinds = draw_kinds(form, seed)
    draw = random.Random(f"job {form} {seed}")
    while True:
        healthy = _draw_job(draw, form, kinds)
        if not all(_has_room_for(healthy, kind) for kind in kinds):
            continue
        faults = tuple(_draw_fault(draw, healthy, kind) for kind in kinds)
        if not _are_apart(faults) or not all(stands_out(healthy, fault, form) for fault in faults):
            continue
        simulation = simulate(replace(healthy, faults=faults))
        causes = [
            Cause(fault.finding_kind, list(fault.ranks) or None, simulation.cost_percent(fault))
            for fault in faults
        ]
        if all(cause.cost_percent > LEAST_COST_PERCENT for cause in causes):
            break
    has_kernels = form == CALLS and not healthy.host_only and draw.random() < 0.3
    ranks = _draw_captured_ranks(healthy, seed) if form == CALLS and not kinds else range(healthy.ranks)
    # Nothing says which markers an uncaptured rank spends its time in.
    asks_what_if = form == CALLS and "late_peer" not in kinds and len(ranks) == healthy.ranks
    return Trial(
        simulation=simulation,
        causes=causes,
        kernels=500 if has_kernels else 0,
        format="trace" if draw.random() < 0.15 else "db",
        what_ifs=_draw_what_ifs(draw, healthy) if asks_what_if else [],
        ranks=list(ranks),
    )


def _draw_captured_ranks(job, seed):
    """A healthy rank may lack its capture too, and must not be blamed for that."""
    draw = random.Random(f"captured {seed}")
    absent = draw.randrange(job.ranks) if draw.random() < _ABSENT_SHARE else None
    return [rank for rank in range(job.ranks) if rank != absent]


def stands_out(job, fault, form):
    """Whether the fault is larger than what the job's noise, and cards that differ, could give."""
    if form != CALLS and fault.size < PLAIN_SIZE:
        return False
    if fault.kind == "data_imbalance":
        deviation = fault.size / math.sqrt(3)
        if fault.per_microbatch and form != CALLS:
            deviation /= math.sqrt(job.microbatches)
        return deviation >= 2 * job.noise
    if fault.kind == "stall":
        return fault.size * job.steps >= MOST_SPREAD + _STANDARD_ERRORS * job.noise
    if fault.kind == "gc_pause" or not fault.ranks:
        # It is seen in single steps or calls, or as a trend, which reaches half its size on average.
        size = fault.size / 2 if fault.gradual else fault.size
        return size >= MOST_SPREAD + _STANDARD_ERRORS * job.noise
    # The analysis must allow any card 4%, and the culprit's peers may be slow by the job's own spread.
    return fault.size >= MOST_SPREAD + job.spread + _STANDARD_ERRORS * job.noise / math.sqrt(job.steps)


def _draw_job(draw, form, kinds):
    while True:
        ranks = draw.choice([8, 8, 8, 16, 16, 16, 24, 32, 32, 64])
        tp = draw.choice([1, 1, 2, 4])
        pp = draw.choice([1, 1, 2, 2, 4, 8])
        microbatches = draw.choice([1, 2, 4, 4, 8, 8, 16, 32])
        steps = draw.choice([6, 8, 10, 12, 20])
        has_replicas = ranks % (tp * pp) == 0 and ranks >= 2 * tp * pp
        if has_replicas and microbatches >= pp and steps * pp * microbatches <= _MOST_STAGE_PASSES:
            break
    collectives = {"named": "named", "host_only": draw.choice(["named", "hidden"])}.get(form, "visible")
    return Job(
        ranks=ranks,
        ranks_per_host=min(8, ranks // 4),
        tp=tp,
        pp=pp,
        microbatches=microbatches,
        steps=steps,
        layers=draw.choice([0, 1, 2]),
        work=_log_uniform(draw, 200e6, 2000e6),
        noise=_log_uniform(draw, 0.002, 0.08),
        spread=draw.choice([0, MOST_SPREAD / 2, MOST_SPREAD]),
        names=draw.choice([Names(), Names(), _OBSCURE_NAMES]),
        host_only=form == "host_only" or "slow_rank" in kinds,
        collectives=collectives,
        gc_records=draw.random() < 0.7,
        buckets=draw.choice([0, 0, 4]),
        batched_sends=draw.random() < 0.5,
        experts="load_imbalance" in kinds or draw.random() < 0.15,
        seed=draw.randrange(2**32),
    )


def _has_room_for(job, kind):
    """A fault must leave healthy stages, links or groups to compare with."""
    if kind in ("stage_imbalance", "slow_link"):
        return job.pp > 1
    return kind != "slow_collective" or job.tp * job.pp > 1


def _draw_fault(draw, job, kind):
    rank = draw.randrange(job.ranks)
    fault = Fault(kind, job.struck_ranks(kind, rank), _log_uniform(draw, 0.06, 0.7))
    takes_other_form = draw.random() < 0.5
    if kind == "data_imbalance":
        return replace(fault, per_microbatch=takes_other_form)
    if kind == "load_imbalance" and takes_other_form:
        return replace(fault, ranks=())
    if kind == "slow_collective" and takes_other_form and job.tp > 1:
        return replace(fault, ranks=tuple(job.group("tp", rank)))
    if kind == "stall":
        # Nobody waits for a rank that stalls after the last step.
        return replace(fault, step=draw.randrange(1, job.steps - 1))
    if kind == "step_change":
        return replace(fault, step=draw.randint(3, job.steps - 3), gradual=takes_other_form)
    return fault


def _are_apart(faults):
    """Two faults strike different ranks, except that a captured rank may be in a slow stage or group."""
    for one, other in combinations(faults, 2):
        kinds = {one.kind, other.kind}
        may_nest = bool(kinds & _STRIKE_GROUPS) and "late_peer" not in kinds
        if set(one.ranks) & set(other.ranks) and not may_nest:
            return False
    return True


def _draw_what_ifs(draw, job):
    """One for a marker's work, and one for collectives' transfer."""
    names = job.names
    markers = [names.dataloader, names.forward, names.backward, names.optimizer]
    markers += [names.layer] if job.layers else []
    markers += [names.experts] if job.experts else []
    collectives = ["Hccl", "HcclAllreduce"] + (["HcclAlltoAll"] if job.experts else [])
    patterns = [f"^{re.escape(draw.choice(markers))}$", draw.choice(collectives)]
    return [(pattern, draw.choice([0.5, 0.8, 1.5])) for pattern in patterns]


def _log_uniform(draw, least, most):
    return least * (most / least) ** draw.random()
