"""The run's members with their stages and groups: as the captures state them, or as the options do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from mstxan.collect.placed import Placed
from mstxan.collect.rank_grid import FACTORS, MEGATRON_ORDER, RankGrid, completed, product_of
from mstxan.errors import MstxanError, Problem
from mstxan.model.run import Run
from mstxan.model.table import MISSING
from mstxan.text import Message, names_text

_MEMBER_COLUMNS = ["rank", "role", "host", "device", "stage", "replica", "own_rank"]
_GROUP_COLUMNS = ["member", "label", "peers"]


@dataclass(frozen=True)
class GivenLayout:
    """What `--tp`, `--pp`, `--dp`, `--cp`, `--ep` and `--rank-order` say."""

    sizes: dict[str, int] = field(default_factory=dict)
    order: tuple[str, ...] | None = None

    def __str__(self) -> str:
        options = [f"--{key} {size}" for key, size in self.sizes.items()]
        if self.order:
            options.append("--rank-order " + "-".join(self.order))
        return " ".join(options)


def describe_members(firsts: Sequence[Placed]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`Run.members` and `Run.groups`, from each member's first capture."""
    grids: dict[frozenset[tuple[str, int]], RankGrid] = {}
    members, groups = [], []
    for member, (placed, host) in enumerate(zip(firsts, _host_names(firsts), strict=True)):
        parallel = placed.outcome.parallel
        sizes = frozenset(parallel.sizes.items())
        if sizes not in grids:
            grids[sizes] = RankGrid(parallel.sizes)
        stage, peers = grids[sizes].stage(placed.own_rank), grids[sizes].groups(placed.own_rank)
        stated = dict(parallel.peers)
        if any(stated.get(label, code) != code for label, code in peers):
            # The job numbers its ranks in another order, so only what it states holds.
            peers = []
            stage = 0 if parallel.sizes.get("pp") == 1 else MISSING
        if parallel.stage is not None:
            stage = parallel.stage
        peers = parallel.peers + [(label, code) for label, code in peers if label not in stated]
        groups += [(member, label, _within(placed.replica, code)) for label, code in peers]
        device = MISSING if placed.part.device is None else placed.part.device
        members.append((placed.rank, placed.role, host, device, stage, placed.replica, placed.own_rank))
    member_table = pd.DataFrame(members, columns=_MEMBER_COLUMNS).assign(clock_offset=0)
    return member_table, pd.DataFrame(groups, columns=_GROUP_COLUMNS)


def _host_names(firsts: Sequence[Placed]) -> list[str]:
    """Containers and cloned images give many hosts one name, so their ids tell them apart."""
    ids: dict[str, set[str]] = defaultdict(set)
    for placed in firsts:
        if placed.outcome.host_id:
            ids[placed.outcome.host].add(placed.outcome.host_id)
    names = []
    for placed in firsts:
        host, host_id = placed.outcome.host, placed.outcome.host_id
        names.append(f"{host}#{host_id[-6:]}" if host_id and len(ids[host]) > 1 else host)
    return names


def _within(replica: int, peers: int) -> int:
    """Two replicas' groups list the same ranks, yet are different groups."""
    return hash((replica, peers)) if replica else peers


def with_layout(run: Run, given: GivenLayout) -> Run:
    """With the stages and groups that the options give. They win over the captures, with a problem."""
    if not given.sizes and not given.order:
        return run if len(run.groups) else _with_saved_groups(run)
    sizes = _fitted_sizes(run, given)
    grid = RankGrid(sizes, given.order or MEGATRON_ORDER)
    stages = run.members["own_rank"].map(grid.stage)
    groups = _groups(run, grid)
    if "pp" in given.sizes and (stages == MISSING).any():
        raise MstxanError(Message("grouping.unsettled", given=str(given)))

    recorded = {key: size for key, size in run.layout.items() if key != "world" and sizes.get(key, 1) != size}
    regrouped = _labels_that_differ(run.groups, groups)
    problems, notes = [], []
    if recorded:
        message = Message("grouping.sizes_contradict", given=str(given), recorded=_sizes_text(recorded))
        problems.append(Problem(message))
    elif regrouped and given.order:
        labels = names_text(regrouped)
        problems.append(Problem(Message("grouping.groups_contradict", given=str(given), labels=labels)))
    elif regrouped:
        # The sizes agree, and the captures know the order better than the default does.
        stages, groups = run.members["stage"], run.groups
    else:
        groups = pd.concat([run.groups, groups]).drop_duplicates(["member", "label"], ignore_index=True)
        groups = groups.astype({"member": "int64", "peers": "int64"})
        notes = _notes_on_the_rest(run, given, sizes)
    if not problems:
        stages = stages.where(stages != MISSING, run.members["stage"])
    return replace(
        run,
        members=run.members.assign(stage=stages),
        groups=groups,
        layout=sizes,
        problems=[*run.problems, *problems],
        notes=[*run.notes, *notes],
    )


def _with_saved_groups(run: Run) -> Run:
    """Saved results keep the sizes, but not the groups."""
    grid = RankGrid(run.layout)
    same_order = (run.members["own_rank"].map(grid.stage) == run.members["stage"]).all()
    return replace(run, groups=_groups(run, grid)) if run.layout and same_order else run


def _groups(run: Run, grid: RankGrid) -> pd.DataFrame:
    places = zip(run.members["own_rank"].tolist(), run.members["replica"].tolist(), strict=True)
    rows = [
        (member, label, _within(replica, code))
        for member, (rank, replica) in enumerate(places)
        for label, code in grid.groups(rank)
    ]
    return pd.DataFrame(rows, columns=_GROUP_COLUMNS)


def _labels_that_differ(stated: pd.DataFrame, derived: pd.DataFrame) -> list[str]:
    known = {(member, label): peers for member, label, peers in stated.itertuples(index=False)}
    rows = derived.itertuples(index=False)
    return sorted({label for member, label, peers in rows if known.get((member, label), peers) != peers})


def _fitted_sizes(run: Run, given: GivenLayout) -> dict[str, int]:
    """The given sizes and the world size, with as many of the captures' sizes as still fit."""
    sizes = dict(given.sizes)
    replicas = int(run.members["replica"].max()) + 1
    highest = run.highest_rank if replicas == 1 else int(run.members["own_rank"].max())
    world = max(run.layout.get("world", 0), highest + 1)
    if product_of(sizes) > world and sizes.get("dp", 1) % replicas == 0 and replicas > 1:
        # `--dp` counted the replicas too.
        sizes["dp"] //= replicas
    if "dp" in sizes and product_of(sizes) * sizes.get("ep", 1) == world and not _fits(run.layout | sizes):
        # `--dp` left out the ranks that experts are spread over.
        sizes["dp"] *= sizes.get("ep", 1)
    if _fits(run.layout | sizes | {"world": world}):
        sizes = run.layout | sizes
    elif all(key in sizes for key in ("tp", "pp", "dp")) and product_of(sizes) > highest:
        world = product_of(sizes)
    else:
        sizes = _with_what_fits(sizes, run.layout, world)
    if all(key in sizes for key in ("tp", "pp", "dp")) and "world" not in run.layout:
        world = max(world, product_of(sizes))
    if world % product_of(sizes) or world % sizes.get("ep", 1):
        raise MstxanError(Message("options.layout", sizes=str(given), world=world))
    return completed(sizes | {"world": world})


def _fits(sizes: Mapping[str, int]) -> bool:
    world, product = sizes.get("world", 0), product_of(sizes)
    all_known = all(key in sizes for key in ("tp", "pp", "dp"))
    return world > 0 and (world == product if all_known else world % product == 0)


def _with_what_fits(sizes: Mapping[str, int], recorded: Mapping[str, int], world: int) -> dict[str, int]:
    """Stages are kept first, as inventing them does the most harm. The data-parallel size gives way."""
    kept = dict(sizes)
    for key in ("pp", "tp", "cp", "ep"):
        if key in recorded and key not in kept and _fits({**kept, key: recorded[key], "world": world}):
            kept[key] = recorded[key]
    return kept


def _notes_on_the_rest(run: Run, given: GivenLayout, sizes: Mapping[str, int]) -> list[Message]:
    """What became of the ranks that the options leave unexplained."""
    rest = {key: sizes[key] for key in FACTORS if key not in given.sizes and sizes.get(key, 1) > 1}
    values = {"given": str(given), "world": sizes["world"]}
    if "pp" in rest and "pp" not in run.layout:
        return [Message("grouping.stages_assumed", stages=rest["pp"], **values)]
    recorded = {key: size for key, size in rest.items() if key in run.layout}
    return [Message("grouping.sizes_completed", rest=_sizes_text(recorded), **values)] if recorded else []


def _sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{key}={size}" for key, size in sizes.items())
