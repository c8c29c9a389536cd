"""What a cause examines, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.grid import Grid
from mstxan.analysis.findings.outliers import Fit, fit_peers
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.waiting import Parts
from mstxan.model.diagnosis import Chart
from mstxan.model.run import Run
from mstxan.model.table import Floats, Ints, Mask
from mstxan.text import Message, names_text, numbers_text


@dataclass(frozen=True)
class Suspicion:
    """A finding before its cost is known. Arrays are by member and step."""

    kind: str
    hit: Mask
    excess: Floats
    """The time that the cause adds."""
    column: int | None
    layer: str
    title: Message
    evidence: Message
    advice: Message
    chart: Chart
    scales: bool = False
    """Whether it also stretches the work that shares a span with waiting."""
    shared: bool = False
    """Whether it adds to the step as it stands, rather than to one rank's work."""
    reach: float = 1.0
    """How much of the step one unit of excess takes."""
    least_cost: float = 0.003
    """The share of step time below which it is not worth reporting."""


class Workload:
    """One role's time by member and step, NaN where not judged.

    Each cause takes what it explains out of `compute`, `inputs` and `chores`, so that no later one counts it.
    """

    def __init__(self, run: Run, grid: Grid, peers: Peers, parts: Parts) -> None:
        self.run, self.grid, self.peers, self.parts = run, grid, peers, parts
        self.compute = self.total(parts.compute)
        self.inputs = self.total(parts.inputs)
        self.chores = self.total(parts.chores)
        self.waits = self.total(parts.waits)
        self.ranks: Ints = grid.members["rank"].to_numpy(np.int64)
        self.steps = int(grid.valid.any(0).sum())
        self._fitted: tuple[Floats, Fit] | None = None
        self.found: list[Suspicion] = []
        self.remarks: list[Message] = []
        """What could not be judged."""
        self.work = float(np.nan_to_num(robust.median((self.compute + self.inputs).ravel())))
        """A typical member's, in a step."""
        self.timed = not np.isnan(grid.duration[grid.valid]).all()
        self.step_time = self._step_time()

    def _step_time(self) -> float:
        busiest = robust.quantile(self.compute + self.inputs * (not self.parts.on_device), 1)
        stated = robust.mean(robust.median(np.where(self.grid.valid, self.grid.duration, np.nan)))
        # A host that never waits for its device ends its steps before the work does.
        if stated >= robust.mean(busiest):
            return float(stated)
        marked = robust.quantile(self.compute + self.inputs + self.waits, 0.5)
        return float(np.nan_to_num(robust.mean(np.fmax(busiest, marked))))

    def total(self, columns: Mask, cube: robust.Numbers | None = None) -> Floats:
        values = (self.grid.time if cube is None else cube)[columns].sum(0, np.float64)
        return np.where(self.grid.valid, values, np.nan)

    def fit(self) -> Fit:
        """Of `compute` as it stands now. Causes replace that array, and never write into it."""
        if self._fitted is None or self._fitted[0] is not self.compute:
            self._fitted = (self.compute, fit_peers(self.compute, self.peers))
        return self._fitted[1]

    @property
    def noticeable(self) -> float:
        """The least delay of one rank in one step that counts."""
        return max(0.05 * self.work, 0.01 * self.step_time, 1.0)

    @property
    def layer(self) -> str:
        """The one that `compute` is measured in."""
        return "device" if self.parts.on_device else self.grid.host_layer

    def layer_of(self, column: int | None) -> str:
        if column is None:
            return self.layer
        return "device" if self.grid.columns.streamed[column] else self.grid.host_layer

    @cached_property
    def hosts(self) -> Ints:
        """By member, a code. A member of unknown host has one of its own."""
        names = self.grid.members["host"].to_numpy(object)
        codes = pd.factorize(names)[0]
        return np.where(names == "", len(codes) + np.arange(len(codes)), codes)

    def whole_hosts(self, members: Mask) -> Mask:
        """Those of `members` whose host has several ranks, all of them among `members`."""
        judged = np.bincount(self.hosts, self.grid.valid.any(1))
        return members & ((np.bincount(self.hosts, members) >= judged) & (judged > 1))[self.hosts]

    def who(self, members: Mask) -> Message:
        """Ranks, rolled up to hosts where they fill them."""
        ranks = numbers_text(self.ranks[members].tolist(), 8)
        hosts = list(dict.fromkeys(self.grid.members["host"].to_numpy(object)[members]))
        device = int(self.grid.members["device"].to_numpy()[members][0])
        if (self.whole_hosts(members) == members).all():
            name = "host" if len(hosts) == 1 else "hosts"
        elif members.sum() > 1:
            name = "ranks_on" if len(hosts) == 1 and hosts[0] else "ranks"
        else:
            name = "rank" if not hosts[0] else "rank_on" if device < 0 else "card"
        who = Message(f"findings.who.{name}", ranks=ranks, hosts=names_text(hosts, 4), device=device)
        return self.in_role(who)

    def which_ranks(self, members: Mask) -> Message:
        name = "rank" if members.sum() == 1 else "ranks"
        return Message(f"findings.who.{name}", ranks=numbers_text(self.ranks[members].tolist(), 8))

    def in_role(self, text: Message) -> Message:
        return Message("findings.in_role", text=text, role=self.grid.role) if self.grid.role else text

    def marker(self, column: int | None) -> Message:
        """A column, in a sentence."""
        if column == len(self.grid.time) - 1:
            return Message("findings.marker.lead")
        name = "" if column is None else self.grid.columns.names[column]
        return Message("findings.marker.named" if name else "findings.marker.several", name=name)

    def column_means(self, cells: Mask, cube: robust.Numbers | None = None) -> Floats:
        """By member and column, over `cells`."""
        values = self.grid.time if cube is None else cube
        rows = np.flatnonzero(cells.any(1))
        sums = np.full((len(cells), len(values)), np.nan)
        sums[rows] = np.where(cells[rows], values[:, rows], 0).sum(2).T
        return robust.ratio(sums, cells.sum(1)[:, None])

    def worst_column(self, hit: Mask, columns: Mask, *, among_peers: bool = True) -> int | None:
        """The one of `columns` that is furthest above its other cells in `hit`."""
        if not columns.any():
            return None
        others = self.column_means(self.grid.valid & ~hit)
        usual = self.peers.mean(others) if among_peers else robust.mean(others, 0)
        usual = np.where(np.isnan(usual), np.nan_to_num(robust.mean(others, 0)), usual)
        gain = np.nansum((self.column_means(hit) - usual) * hit.sum(1)[:, None], 0)
        return int(np.where(columns, gain, -np.inf).argmax())

    def exposed(self, excess: Floats) -> float:
        """The share of a delay on the host that reached the step. Queued device work hid the rest."""
        hit = excess > 0
        if not self.parts.on_device or not np.nansum(self.waits) > 0:
            return 1.0
        grid = self.grid
        gaps = np.nan_to_num(grid.uncovered - grid.time[-1] - grid.duration)
        rest = self.waits + self.total(self.parts.compute) + gaps
        relief = self.peers.mean(np.where(hit, np.nan, rest)) - rest
        known = hit & ~np.isnan(relief)
        if not known.any():
            return 1.0
        share = float(relief[known].sum() / excess[known].sum())
        first = np.flatnonzero(self.parts.compute)[:1]
        had_no_queue = grid.lag[first][:, hit].sum() < 0.02 * excess[hit].sum()
        return 1.0 if share > 0.85 or (had_no_queue and share < 0.15) else max(share, 0.0)
