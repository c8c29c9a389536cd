"""A second model of a training job that shares nothing with `mstxan.simulate`.

That one advances clocks call by call. This one writes each step's totals in closed form, with other shares,
other noise and other shapes of fault, so that the findings cannot be fitted to one model's habits.
"""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.tables import RunBuilder
from mstxan.model.run import COMMUNICATION

MS = 1e6
NAMES = {
    "plain": ("dataloader", "forward", "backward", "grad_allreduce", "optimizer", "recv", "tp_allreduce"),
    "meaningless": ("q7", "k2", "zz", "a9", "m4", "b1", "x5"),
    "chinese": ("准备", "甲阶段", "乙阶段", "丙阶段", "更新", "丁阶段", "戊阶段"),
    "misleading": ("warmup", "sync_bn_block", "recv_grads", "compute", "finish", "matmul", "gelu"),
}
WAITING = ("collective", "marker", "in_backward", "nested", "overlapped", "in_optimizer", "unmarked")
HOSTS = ("ahead", "blocking", "host_only")


@dataclass(frozen=True)
class Trouble:
    kind: str
    ranks: tuple = ()
    size: float = 0.3
    steps: tuple | None = None
    """Where it strikes, if not in every step."""


@dataclass(frozen=True)
class Lockstep:
    ranks: int = 16
    steps: int = 10
    tp: int = 1
    pp: int = 1
    noise: float = 0.02
    spread: float = 0.04
    """Cards differ by up to this much either way."""
    names: str = "plain"
    waiting: str = "collective"
    host: str = "ahead"
    loader_marked: bool = True
    wrapped: bool = False
    layers: int = 0
    gc_records: bool = True
    troubles: tuple = ()
    seed: int = 0

    def but(self, *troubles, **changes):
        return replace(self, troubles=self.troubles + troubles, **changes)

    def run(self):
        return _Times(self).run()

    def paused_ranks(self):
        return np.flatnonzero(_Times(self).pause.any(1)).tolist()

    def cost_percent(self, trouble):
        cured = replace(self, troubles=tuple(other for other in self.troubles if other != trouble))
        return 100 * (1 - _Times(cured).step.mean() / _Times(self).step.mean())


class _Times:
    """Arrays of ns by rank and step. The three phases are forward, backward and optimizer."""

    def __init__(self, job):
        self.job, shape = job, (job.ranks, job.steps)
        random = np.random.default_rng([job.seed, 77])
        rank = np.arange(job.ranks)
        self.stage = rank // (job.ranks // job.pp)
        self.groups = {"tp": rank // job.tp, "dp": self.stage * job.tp + rank % job.tp}
        self.replica = rank % (job.ranks // job.pp) // job.tp

        def noisy(mean, part=1.0):
            return mean * MS * (1 + part * job.noise * random.standard_normal(shape))

        # Half of the variance is a rank's own in that step, and half is each phase's.
        mood = noisy(1 / MS, 0.7) * (1 + 0.01 * random.standard_normal(job.steps))
        card = 1 + job.spread * random.uniform(-1, 1, (job.ranks, 1))
        ends = np.where(np.isin(self.stage, (0, job.pp - 1)) & (job.pp > 1), 1.03, 1)[:, None]
        self.busy = np.stack([noisy(mean, 0.7) * mood * card * ends for mean in (50, 95, 12)])
        self.launch = np.stack([noisy(mean) for mean in (28, 40, 7)])
        self.load, self.dispatch = noisy(3, 5), noisy(0.05)
        self.transfer = {label: noisy(mean)[self.groups[label]] for label, mean in (("dp", 14), ("tp", 6))}
        self.pause, self.work = np.zeros(shape), 157 * MS
        for trouble in job.troubles:
            self._strike(trouble, np.random.default_rng([job.seed, 78]))
        self._synchronise()

    def _strike(self, trouble, random):
        job, kind = self.job, trouble.kind
        size = np.zeros_like(self.load)
        size[np.ix_(trouble.ranks or range(job.ranks), trouble.steps or range(job.steps))] = trouble.size
        if kind in ("slow_device", "slow_rank"):
            self.busy *= 1 + size
        elif kind == "slow_host":
            factor = np.where(size > 0, (1 + size) * (1 if job.host == "blocking" else 157 / 75), 1)
            self.launch, self.dispatch, self.load = (
                t * factor for t in (self.launch, self.dispatch, self.load)
            )
            self.busy *= 1 + size * (job.host == "blocking")
        elif kind == "dataloader_stall":
            self.load += size * self.work * random.uniform(0.8, 1.2, size.shape)
        elif kind == "gc_pause":
            victims = random.integers(job.ranks, size=job.steps)
            struck = (random.random(job.steps) < 0.6) | (np.arange(job.steps) % 2 == 1)
            self.pause[victims[struck], struck] = (
                trouble.size * self.work * random.uniform(1, 2, struck.sum())
            )
        elif kind == "slow_collective":
            self.transfer["dp"] = self.transfer["dp"] + size * self.work
        else:
            lengths = random.lognormal(0, trouble.size * 0.6, size.shape)[self.replica]
            factor = (
                1 + size if kind == "stage_imbalance" else lengths / np.exp((trouble.size * 0.6) ** 2 / 2)
            )
            self.busy[:2] *= factor
            self.launch[:2] *= factor if kind == "stage_imbalance" else 1

    def _longest(self, values, labels):
        longest = np.zeros_like(values)
        np.maximum.at(longest, labels, values)
        return longest[labels]

    def _synchronise(self):
        job = self.job
        self.device = np.maximum(self.busy, self.launch)
        self.device[0] += self.pause
        self.launch[0] += self.pause
        ready = self.load + self.device[:2].sum(0)
        self.tp_wait = self._longest(ready, self.groups["tp"]) - ready + self.transfer["tp"] * (job.tp > 1)
        ready = ready + self.tp_wait
        # A pipeline runs at the pace of its slowest stage, plus the time to fill and drain it.
        paced = self._longest(ready, self.replica) + (job.pp - 1) / 8 * self.work
        self.bubble = paced - ready
        reduced = self._longest(paced, self.groups["dp"]) + self.transfer["dp"]
        self.sync = reduced - paced
        self.step = (reduced + self.device[2]).max(0) + 0.4 * MS

    def run(self):
        job = self.job
        self.builder = builder = RunBuilder(job.ranks, 100 + np.arange(job.steps))
        loader, forward, backward, sync, optimizer, receive, tensor = NAMES[job.names]
        top = self._span("iteration", -1, self.step - 0.3 * MS, self.step - 0.3 * MS) if job.wrapped else -1
        if job.loader_marked:
            builder.span(loader, top, framework=self.load, cann=self.load)
        if job.pp > 1:
            share = (self.stage / (job.pp - 1))[:, None]
            for name, part, stages in (
                (f"{receive}_a", share, self.stage > 0),
                (f"{receive}_b", 1 - share, self.stage < job.pp - 1),
            ):
                self._wait(name, "HcclRecv", top, self.bubble * part, members=np.flatnonzero(stages))
        outer = self._span(forward, top, self.device[0] + self.tp_wait, self.launch[0])
        for layer in range(job.layers):
            self._span(
                f"{forward}.{layer}",
                outer,
                *(0.9 * (t[0] - self.pause) / job.layers for t in (self.device, self.launch)),
            )
        if job.tp > 1:
            self._wait(tensor, "HcclAllGather[tp]", outer, self.tp_wait, "tp")
        queue = (self.device[0] - self.launch[0]).clip(0)
        inside = self.sync * (job.waiting in ("in_backward", "nested"))
        outer = self._span(backward, top, self.device[1] + inside, self.launch[1], queue)
        if job.waiting in ("collective", "marker", "nested", "overlapped"):
            beside = 0.6 * self.device[1] * (job.waiting == "overlapped")
            parent = outer if job.waiting in ("nested", "overlapped") else top
            self._wait(sync, "HcclAllreduce[dp]", parent, self.sync + beside, "dp")
        inside = self.sync * (job.waiting in ("in_optimizer", "overlapped"))
        queue = queue + (self.device[1] - self.launch[1]).clip(0) + self.sync - inside
        self._span(optimizer, top, self.device[2] + inside, self.launch[2], queue)

        lead = 0.1 * MS + self.load * (not job.loader_marked)
        marked = (
            self.load
            + self.device.sum(0)
            + self.tp_wait
            + self.bubble
            + self.sync * (job.waiting != "unmarked")
        )
        builder.step_times(
            duration=self.step,
            lead=0.1 * MS if job.wrapped else lead,
            uncovered=0.3 * MS if job.wrapped else (self.step - marked + lead - 0.1 * MS),
            gc=self.pause if job.gc_records and self.pause.any() else np.nan,
        )
        return builder.run(self.stage, {"tp": job.tp, "pp": job.pp, "world": job.ranks}, self.groups)

    def _span(self, name, parent, device, launch, queue=0.0, members=None, **more):
        if self.job.host != "ahead" and "domain" not in more:
            launch, queue = device + 0.03 * MS, 0.0
        values = {"framework": launch, "cann": launch * 0.999, "device": device, "lag": queue + 0.02 * MS}
        if self.job.host == "host_only" and "domain" not in more:
            values = {"framework": launch, "cann": launch}
        rows = slice(None) if members is None else members
        values = {k: np.broadcast_to(v, self.load.shape)[rows] for k, v in values.items()}
        return self.builder.span(name, parent, members=members, **values, **more)

    def _wait(self, name, operation, parent, time, label=None, members=None):
        if self.job.waiting not in ("collective", "nested", "overlapped"):
            return self._span(name, parent, time, self.dispatch, members=members)
        group = 2 * self.groups[label][:, None] + (label == "dp") if label else -1
        return self._span(
            operation, parent, time, self.dispatch, 0.0, members, domain=COMMUNICATION, group=group
        )
