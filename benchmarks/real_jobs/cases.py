"""The jobs, and what is planted in each. A seed draws their layouts, culprits and sizes."""

import random
from dataclasses import dataclass, replace

WARM_UP_STEPS = 3
"""Not recorded. DDP settles its buckets in the second."""


@dataclass(frozen=True)
class Setup:
    """A healthy job, and how it is recorded. Ranks count through a stage's replicas first."""

    framework: str
    """`ddp`, `fsdp`, `pipeline`, or `experts`: DDP with all-to-alls around each layer's experts."""
    marked: bool
    """Recorded with `mstxan.profile` and `mstxan.span`, rather than with plain `torch.profiler`."""
    sleeps_in_operator: bool
    """Otherwise the work is plain Python, of which a trace shows nothing."""
    replicas: int
    stages: int = 1
    microbatches: int = 1
    layers: int = 4
    """In each stage."""
    steps: int = 10
    work: float = 0.3
    """A rank's passes in one step, in seconds."""
    noise: float = 0.01
    """The relative standard deviation of each sleep."""
    spread: float = 0.0
    """Healthy ranks differ steadily by up to this share."""
    reduces_loss: bool = False
    """Each step ends with an all-reduce over all ranks, as for logging."""
    seed: int = 0

    @property
    def ranks(self):
        return self.stages * self.replicas

    @property
    def name(self):
        return f"{self.framework}-{'marked' if self.marked else 'plain'}"

    def stage_ranks(self, stage):
        return tuple(range(stage * self.replicas, (stage + 1) * self.replicas))


@dataclass(frozen=True)
class Plant:
    """One fault. `schedule.py` says what each does with its `size`."""

    name: str
    kind: str | None
    """The finding that it calls for."""
    ranks: tuple = ()
    size: float = 0.0
    step: int = 0
    """The recorded step in which it strikes or begins."""


@dataclass(frozen=True)
class Case:
    setup: Setup
    plants: tuple = ()

    @property
    def name(self):
        return f"{self.setup.name}-{'+'.join(plant.name for plant in self.plants) or 'healthy'}"

    def only(self, *plants):
        return replace(self, plants=plants)


# A pair's members are also run alone, since each one's true cost comes from that run.
_PLANTED = {
    "ddp-plain": "slow_rank slightly_slow late_loader slow_input uneven_data pauses stall slower_at_once "
    "slow_rank+late_loader slow_rank+stall",
    "ddp-marked": "slow_rank slow_backward slightly_slow late_loader uneven_data pauses stall "
    "slower_gradually slow_rank+uneven_data late_loader+pauses",
    "fsdp-plain": "slow_rank slow_backward late_loader uneven_data stall slower_gradually "
    "late_loader+uneven_data",
    "fsdp-marked": "slow_rank slightly_slow late_loader slow_input uneven_data pauses slower_at_once "
    "slow_rank+late_loader slow_rank+slower_at_once",
    "pipeline-plain": "slow_rank heavy_stage uneven_data late_loader stall slow_link slow_group "
    "heavy_stage+late_loader",
    "pipeline-marked": "slow_rank heavy_stage uneven_data pauses slower_at_once slow_link slow_group "
    "heavy_stage+slow_rank",
    "experts-plain": "hot_expert moving_hot_expert slow_rank",
    "experts-marked": "hot_expert moving_hot_expert late_loader moving_hot_expert+late_loader",
}


def draw_cases(seed):
    """Every case comes after those that its true cost is taken from."""
    cases = []
    for index, (name, planted) in enumerate(_PLANTED.items()):
        draw = random.Random(f"{seed} {name}")
        framework, recorder = name.split("-")
        # Each framework sleeps both ways, and the next seed swaps them between its recorders.
        in_operator = (index + index // 2 + seed) % 2 == 0
        setup = _draw_setup(draw, framework, recorder == "marked", in_operator)
        if "slightly_slow" in planted:
            # 8% stands out only in a quiet job.
            setup = replace(setup, noise=0.005, spread=min(setup.spread, 0.01))
        plants = _draw_plants(draw, setup)
        cases.append(Case(setup))
        for names in planted.split():
            cases.append(Case(setup, tuple(plants[each] for each in names.split("+"))))
    return cases


def _draw_setup(draw, framework, marked, sleeps_in_operator):
    setup = Setup(
        framework,
        marked,
        sleeps_in_operator,
        replicas=draw.choice([4, 4, 5, 6]) if framework == "ddp" else 4,
        layers=draw.choice([3, 4]),
        steps=draw.randint(9, 12),
        work=draw.uniform(0.24, 0.32),
        noise=draw.choice([0.01, 0.02, 0.04]),
        spread=draw.choice([0.0, 0.02, 0.04]),
        reduces_loss=draw.random() < 0.5,
        seed=draw.randrange(2**32),
    )
    if framework == "fsdp":
        # FSDP's own CPU time varies from run to run, which blurs the true costs less in a longer step.
        return replace(setup, work=1.6 * setup.work, layers=3)
    if framework != "pipeline":
        return setup
    stages, replicas = draw.choice([(2, 3), (2, 4), (3, 3)] if marked else [(4, 2), (3, 2)])
    microbatches = draw.choice([4, 6, 8])
    return replace(setup, stages=stages, replicas=replicas, microbatches=microbatches, layers=1)


def _draw_plants(draw, setup):
    """One of each fault. Those that are paired strike different ranks."""
    # A later stage would fetch its batch while it waits for the first, at no cost.
    loader = draw.choice(setup.stage_ranks(0))
    slow, other = draw.sample([rank for rank in range(setup.ranks) if rank != loader], 2)
    heavy_stage = draw.choice([setup.stages - 1, draw.randrange(setup.stages)])
    sender = draw.randrange(max(setup.ranks - setup.replicas, 1))
    link = (sender, sender + setup.replicas)
    group = setup.stage_ranks(0)
    middle = draw.randint(setup.steps // 2 - 1, setup.steps // 2 + 1)
    plants = [
        Plant("slow_rank", "slow_rank", (slow,), draw.uniform(0.2, 0.5)),
        Plant("slightly_slow", "slow_rank", (other,), 0.08),
        Plant("slow_backward", "slow_rank", (other,), draw.uniform(0.3, 0.6)),
        Plant("late_loader", "dataloader_stall", (loader,), draw.uniform(0.2, 0.5)),
        Plant("slow_input", None, (), draw.uniform(0.3, 0.6)),
        Plant("heavy_stage", "stage_imbalance", setup.stage_ranks(heavy_stage), draw.uniform(0.4, 0.8)),
        Plant("uneven_data", "data_imbalance", (), draw.uniform(0.3, 0.5) + 0.2 * (setup.stages > 1)),
        Plant("hot_expert", "load_imbalance", (other,), draw.uniform(0.8, 1.5)),
        Plant("moving_hot_expert", "load_imbalance", (), draw.uniform(0.8, 1.5)),
        Plant("pauses", "gc_pause", (), draw.uniform(0.3, 0.6)),
        Plant("stall", "stall", (other,), draw.uniform(1.5, 4), draw.randint(2, setup.steps - 3)),
        Plant("slower_at_once", "step_change", (), draw.uniform(0.25, 0.5), middle),
        Plant("slower_gradually", "step_change", (), draw.uniform(0.4, 0.7), middle - 1),
        Plant("slow_link", "slow_collective", link, draw.uniform(0.4, 0.7)),
        Plant("slow_group", "slow_collective", group, draw.uniform(0.3, 0.5)),
    ]
    return {plant.name: plant for plant in plants}
