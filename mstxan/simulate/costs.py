"""How long each piece of a step takes on each rank, before any waiting."""

from __future__ import annotations

import numpy as np

from mstxan.model.table import Floats
from mstxan.simulate.job import Fault, Job

PASSES = ("forward", "backward")
EXPERTS_SHARE = 0.4
"""Of each pass, in a job that has experts."""

# Shares of a healthy rank's device work in one step.
_DEVICE_SHARES = {"forward": 0.31, "backward": 0.62, "optimizer": 0.068, "pair": 0.002}
_TRANSFER_SHARES = {"dp": 0.04, "tp": 0.03, "pp": 0.001}
_EXPERT_TRANSFER_SHARE = 0.04
_FETCH_SHARE = 0.007
_COLLECTION_SHARE = 0.0005

_LAUNCH_SHARE = 0.35
"""A healthy host launches work in this share of the time that the device needs for it."""
_LEAST_LOAD = 0.05
"""However uneven the data, no batch is empty."""


class Costs:
    """Arrays of ns by step and rank. Faults have a generator of their own, so they leave the noise alone."""

    def __init__(self, job: Job) -> None:
        self._job = job
        per_step = (job.steps, job.ranks)
        random = np.random.default_rng([job.seed, 0])
        shared = np.random.default_rng([job.seed, 4]).lognormal(0, job.shared_noise, (job.steps, 1))

        def noisy(share: float) -> Floats:
            return job.work * share * shared * random.lognormal(0, job.noise, per_step)

        # The order of the draws is part of what a seed means.
        card_slowness = 1 + job.spread * random.random(job.ranks)
        self.device = {phase: noisy(share) * card_slowness for phase, share in _DEVICE_SHARES.items()}
        self.host = {phase: noisy(share * _LAUNCH_SHARE) for phase, share in _DEVICE_SHARES.items()}
        self.transfer = {label: noisy(share) for label, share in _TRANSFER_SHARES.items()}
        self.fetch = noisy(_FETCH_SHARE)
        self.collection = noisy(_COLLECTION_SHARE)
        self.transfer["ep"] = noisy(_EXPERT_TRANSFER_SHARE)
        self.checkpoint = np.zeros(per_step)
        self.link_delay = np.zeros(per_step)
        """Added to each transfer between a rank and its neighbour in the next stage."""
        self.load = np.ones((job.microbatches, *per_step))
        """What a pass's time is multiplied by, for each micro-batch."""
        self.expert_load = np.ones_like(self.load)
        """The same for its experts alone."""
        for fault in job.faults:
            plant = getattr(self, f"_plant_{fault.kind}")
            plant(fault)

    def _plant_slow_device(self, fault: Fault) -> None:
        for cost in self.device.values():
            cost[:, list(fault.ranks)] *= 1 + fault.size

    def _plant_slow_host(self, fault: Fault) -> None:
        for cost in self.host.values():
            cost[:, list(fault.ranks)] *= (1 + fault.size) / _LAUNCH_SHARE

    def _plant_slow_rank(self, fault: Fault) -> None:
        for cost in (*self.device.values(), *self.host.values()):
            cost[:, list(fault.ranks)] *= 1 + fault.size

    _plant_late_peer = _plant_slow_rank

    def _plant_dataloader_stall(self, fault: Fault) -> None:
        job = self._job
        noise = self._random().lognormal(0, job.noise, (job.steps, len(fault.ranks)))
        self.fetch[:, list(fault.ranks)] += fault.size * job.work * noise

    def _plant_stage_imbalance(self, fault: Fault) -> None:
        load = np.ones(self._job.ranks)
        load[list(fault.ranks)] += fault.size
        self.load *= load / load.mean()

    def _plant_data_imbalance(self, fault: Fault) -> None:
        job = self._job
        draws = (job.microbatches if fault.per_microbatch else 1, job.steps, job.dp)
        variation = fault.size * self._random().uniform(-1, 1, draws)
        load = np.maximum(1 + variation, _LEAST_LOAD)
        replica = np.arange(job.ranks) // job.tp % job.dp
        self.load *= load[..., replica] / load.mean()

    def _plant_load_imbalance(self, fault: Fault) -> None:
        job = self._job
        if fault.ranks:
            is_hot = np.isin(np.arange(job.ranks), fault.ranks).reshape(job.pp, job.dp, job.tp)
        else:
            one_per_call_and_group = (job.microbatches, job.steps, job.pp, 1, job.tp)
            hot_replica = self._random().integers(job.dp, size=one_per_call_and_group)
            is_hot = hot_replica == np.arange(job.dp)[:, None]
        load = 1 + is_hot * fault.size / EXPERTS_SHARE
        # The last three axes are stage, replica and tensor rank. Each group of replicas keeps its total work.
        load /= load.mean(axis=-2, keepdims=True)
        self.expert_load *= load.reshape(*load.shape[:-3], job.ranks)

    def _plant_gc_pause(self, fault: Fault) -> None:
        job = self._job
        turns = self._random().permutation(fault.ranks or range(job.ranks))
        rank_of_step = np.resize(turns, job.steps)
        self.collection[np.arange(job.steps), rank_of_step] += fault.size * job.work

    def _plant_stall(self, fault: Fault) -> None:
        job = self._job
        self.checkpoint[job.step_of(fault), list(fault.ranks)] += fault.size * job.work * job.steps

    def _plant_step_change(self, fault: Fault) -> None:
        later = self.load[:, self._job.step_of(fault) :]
        count = later.shape[1]
        reached = np.arange(1, count + 1) / count if fault.gradual else np.ones(count)
        later *= 1 + fault.size * reached[:, None]

    def _plant_slow_collective(self, fault: Fault) -> None:
        job = self._job
        tp_groups = [list(job.group("tp", rank)) for rank in fault.ranks]
        is_tp_group = job.tp > 1 and sorted(fault.ranks) in tp_groups
        label = "tp" if is_tp_group else "dp"
        members = {peer for rank in fault.ranks for peer in job.group(label, rank)}
        self.transfer[label][:, sorted(members)] += fault.size * job.work

    def _plant_slow_link(self, fault: Fault) -> None:
        job = self._job
        transfers_per_step = len(PASSES) * job.microbatches
        self.link_delay[:, fault.ranks[0]] += fault.size * job.work / transfers_per_step

    def _random(self) -> np.random.Generator:
        """Begun afresh for each fault, so that it is the same with and without the others."""
        return np.random.default_rng([self._job.seed, 1])
