"""How long each piece of a step takes on each rank, before any waiting."""

from __future__ import annotations

import numpy as np

from mstxan.model.table import Floats
from mstxan.simulate.job import Fault, Job

_DEVICE_SHARES = {"forward": 0.31, "backward": 0.62, "optimizer": 0.068, "pair": 0.002}
_TRANSFER_SHARES = {"dp": 0.04, "tp": 0.03, "pp": 0.001}
_LAUNCH_SHARE = 0.35
"""A healthy host launches work in this share of the time that the device needs for it."""
_FETCH_SHARE = 0.007
_COLLECTION_SHARE = 0.0005
_PASSES = ("forward", "backward")


class Costs:
    """Arrays of ns by step and rank. Faults have a generator of their own, so they leave the noise alone."""

    def __init__(self, job: Job) -> None:
        self._job = job
        random = np.random.default_rng([job.seed, 0])
        shared = np.random.default_rng([job.seed, 4]).lognormal(0, job.shared_noise, (job.steps, 1))

        def noisy(share: float) -> Floats:
            return job.work * share * shared * random.lognormal(0, job.noise, (job.steps, job.ranks))

        card = 1 + job.spread * random.random(job.ranks)
        self.device = {phase: noisy(share) * card for phase, share in _DEVICE_SHARES.items()}
        self.host = {phase: noisy(share * _LAUNCH_SHARE) for phase, share in _DEVICE_SHARES.items()}
        self.transfer = {label: noisy(share) for label, share in _TRANSFER_SHARES.items()}
        self.fetch = noisy(_FETCH_SHARE)
        self.collection = noisy(_COLLECTION_SHARE)
        for fault in job.faults:
            self._apply(fault)

    def _apply(self, fault: Fault) -> None:
        job, ranks, factor = self._job, list(fault.ranks), 1 + fault.size
        random = np.random.default_rng([job.seed, 1])
        delay = fault.size * job.work
        if fault.kind in ("slow_device", "slow_rank"):
            for cost in self.device.values():
                cost[:, ranks] *= factor
        if fault.kind in ("slow_host", "slow_rank"):
            for cost in self.host.values():
                cost[:, ranks] *= factor / _LAUNCH_SHARE if fault.kind == "slow_host" else factor
        elif fault.kind == "dataloader_stall":
            self.fetch[:, ranks] += delay * random.lognormal(0, job.noise, (job.steps, len(ranks)))
        elif fault.kind == "stage_imbalance":
            self._scale_passes(np.where(np.isin(np.arange(job.ranks), ranks), factor, 1.0))
        elif fault.kind == "data_imbalance":
            load = 1 + fault.size * random.uniform(-1, 1, (job.steps, job.dp))
            self._scale_passes(np.maximum(load, 0.05)[:, np.arange(job.ranks) // job.tp % job.dp])
        elif fault.kind == "gc_pause":
            order = random.permutation(ranks or range(job.ranks))
            self.collection[np.arange(job.steps), np.resize(order, job.steps)] += delay
        elif fault.kind == "slow_collective" and ranks:
            is_tp_group = job.tp > 1 and sorted(ranks) == list(job.group("tp", ranks[0]))
            label = "tp" if is_tp_group else "dp"
            self.transfer[label][:, sorted({peer for r in ranks for peer in job.group(label, r)})] += delay

    def _scale_passes(self, factor: Floats) -> None:
        for phase in _PASSES:
            self.device[phase] *= factor
            self.host[phase] *= factor
