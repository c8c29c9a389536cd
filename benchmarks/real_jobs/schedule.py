"""How long every rank sleeps, and where. A fault leaves the healthy job's noise as it is."""

import numpy as np

from benchmarks.real_jobs.cases import WARM_UP_STEPS

FORWARD, BACKWARD = 0, 1
_PASS_SHARES = np.array([1 / 3, 2 / 3])
_EXPERTS_SHARE = 0.4
"""Of each layer, in a job that has experts."""
_FETCH_SHARE = 0.015
_OPTIMIZER_SHARE = 0.06
_PAUSED_STEPS_SHARE = 0.8


class Schedule:
    """Seconds by rank and step; `dense`, `experts` and `pause` also by micro-batch, layer and pass."""

    def __init__(self, case):
        setup = self._setup = case.setup
        random = np.random.default_rng([setup.seed, 0])
        per_step = (setup.ranks, WARM_UP_STEPS + setup.steps)
        per_pass = (*per_step, setup.microbatches, setup.layers, 2)
        pace = 1 + setup.spread * random.random(setup.ranks)

        def noisy(seconds, shape):
            return seconds * random.lognormal(0, setup.noise, shape)

        layer = setup.work * _PASS_SHARES / (setup.microbatches * setup.layers)
        layer = layer * pace.reshape(-1, 1, 1, 1, 1)
        experts_share = _EXPERTS_SHARE if setup.framework == "experts" else 0
        self.dense = noisy(layer * (1 - experts_share), per_pass)
        self.experts = noisy(layer * experts_share, per_pass)
        self.optimizer = noisy(setup.work * _OPTIMIZER_SHARE * pace[:, None], per_step)
        self.fetch = noisy(setup.work * _FETCH_SHARE, per_step)
        self.pause = np.zeros(per_pass)
        self.checkpoint = np.zeros(per_step)
        for plant in case.plants:
            getattr(self, f"_plant_{plant.name}")(plant, np.random.default_rng([setup.seed, 1]))

    def _plant_slow_rank(self, plant, random):
        for work in (self.dense, self.experts, self.optimizer):
            work[list(plant.ranks)] *= 1 + plant.size

    _plant_slightly_slow = _plant_slow_rank

    def _plant_slow_backward(self, plant, random):
        self.dense[list(plant.ranks), ..., BACKWARD] *= 1 + plant.size

    def _plant_late_loader(self, plant, random):
        delay = plant.size * self._setup.work
        self.fetch[list(plant.ranks)] += delay * random.lognormal(0, 0.1, self.fetch.shape[1])

    def _plant_slow_input(self, plant, random):
        self.fetch += plant.size * self._setup.work

    def _plant_heavy_stage(self, plant, random):
        """The stage has `size` more work than each other one, and the total stays."""
        load = np.ones(self._setup.ranks)
        load[list(plant.ranks)] += plant.size
        self.dense *= (load / load.mean()).reshape(-1, 1, 1, 1, 1)

    def _plant_uneven_data(self, plant, random):
        """Each micro-batch is up to `size` larger or smaller, on all stages, and the recorded total stays."""
        setup = self._setup
        load = 1 + plant.size * random.uniform(-1, 1, (setup.replicas, *self.dense.shape[1:3]))
        load /= load[:, WARM_UP_STEPS:].mean()
        self.dense *= np.tile(load, (setup.stages, 1, 1))[..., None, None]

    def _plant_hot_expert(self, plant, random):
        """One rank's experts have `size` more work than each other's, and the total stays."""
        ranks = self._setup.ranks
        calls = self.experts.shape[1:4]
        hot = np.full(calls, plant.ranks[0]) if plant.ranks else random.integers(ranks, size=calls)
        load = 1 + plant.size * (np.arange(ranks).reshape(-1, 1, 1, 1) == hot)
        self.experts *= (load / load.mean(axis=0))[..., None]

    _plant_moving_hot_expert = _plant_hot_expert

    def _plant_pauses(self, plant, random):
        """In most steps, some rank stops at some point of a forward pass, as for garbage collection."""
        setup = self._setup
        paused = random.permutation(setup.steps)[: round(_PAUSED_STEPS_SHARE * setup.steps)]
        for step, rank in zip(paused, np.resize(random.permutation(setup.ranks), len(paused)), strict=True):
            place = (random.integers(setup.microbatches), random.integers(setup.layers), FORWARD)
            seconds = plant.size * setup.work * random.uniform(0.8, 1.2)
            self.pause[(rank, WARM_UP_STEPS + step, *place)] = seconds

    def _plant_stall(self, plant, random):
        self.checkpoint[list(plant.ranks), WARM_UP_STEPS + plant.step] = plant.size * self._setup.work

    def _plant_slower_at_once(self, plant, random):
        self.dense[:, WARM_UP_STEPS + plant.step :] *= 1 + plant.size

    def _plant_slower_gradually(self, plant, random):
        later = self.dense[:, WARM_UP_STEPS + plant.step :]
        growth = np.linspace(0, plant.size, later.shape[1] + 1)[1:]
        later *= 1 + growth.reshape(-1, 1, 1, 1)

    def _plant_slow_link(self, plant, random):
        """Nobody sleeps longer: `network.py` slows the connections themselves."""

    _plant_slow_group = _plant_slow_link
