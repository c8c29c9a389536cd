"""What is asked of a worker, and what it sends back."""

from __future__ import annotations

from dataclasses import dataclass, field

from mstxan.collect.blank_columns import for_pickling
from mstxan.collect.configuration import Entry
from mstxan.collect.parallel import Parallel
from mstxan.errors import Problem
from mstxan.model.calls import StatedGroup
from mstxan.model.selection import Numbers
from mstxan.read.captures import Capture
from mstxan.spans.nesting import Node
from mstxan.spans.span_table import SpanOptions
from mstxan.spans.steps import Numbering
from mstxan.spans.totals import Columns
from mstxan.text import Message


@dataclass(frozen=True)
class Request:
    options: SpanOptions = field(default_factory=SpanOptions)
    ranks: Numbers | None = None
    """Captures that are known to hold another rank are not read."""
    keep_spans: bool = False
    quick: bool = False
    """Leave out the search for stand-ins and kernels in very large files."""
    kernels: bool = True
    keep_kernels: bool = False
    """Send back every single kernel of the chosen `ranks` and `steps`."""
    steps: Numbers | None = None
    processes: int = 1
    """How many may share the parsing of one long timeline."""


@dataclass
class Part:
    """One rank's share of a capture: all of it, unless one process drove several devices."""

    rank: int | None
    device: int | None
    markers: int
    """How many of its spans are markers rather than stand-ins."""
    totals: Columns
    steps: Columns
    spans: Columns | None
    peak_memory: tuple[int | None, int | None] = (None, None)
    """Allocated and reserved bytes."""
    details: dict[str, Columns] = field(default_factory=dict)
    """Its rows of the tables in `model.breakdown.COLUMNS`, by their names. Some may be absent."""

    def step_tables(self) -> list[Columns]:
        """Every table that has a `step` column."""
        tables = (self.totals, self.steps, self.spans, *self.details.values())
        return [table for table in tables if table is not None]

    def __getstate__(self) -> dict[str, object]:
        """The main process holds every worker's parts at once, so blank columns arrive without memory."""
        return vars(self) | {"details": {name: for_pickling(table) for name, table in self.details.items()}}


@dataclass
class Outcome:
    capture: Capture
    rank: int | None = None
    path: str = ""
    """The export that was used."""
    format: str = ""
    parts: list[Part] = field(default_factory=list)
    """Empty if the capture was unreadable or not asked for."""
    within: list[Outcome] = field(default_factory=list)
    """For a merged trace or summary tables, an outcome for each rank. These take its place."""
    skipped: bool = False
    host: str = ""
    host_id: str = ""
    process: int | None = None
    platform: str = "ascend"
    simulated: bool = False
    started: str = ""
    """The time in its folder's name, which is known even if it is unreadable."""
    extent: tuple[int, int] = (0, 0)
    """When its first span starts and its last one ends."""
    fingerprint: tuple[int, ...] = ()
    """Equal for two copies or exports of one capture."""
    numbering: Numbering = Numbering.NONE
    used_step_marker: bool = False
    iteration_name: str = ""
    """The repeating span that was taken for the step, if one was."""
    has_own_markers: bool = False
    from_summaries: bool = False
    """It was read from the profiler's summary tables, and so has no markers and no stand-ins."""
    from_cluster: bool = False
    """Those tables are msprof-analyze's, which describe all ranks."""
    has_unread_kernels: bool = False
    """The file has kernels, but the request was for a quick look or for none."""
    layers: tuple[str, ...] = ()
    """Those that it measures. A host-only span's Framework time counts only if there is no other kind."""
    nodes: tuple[Node, ...] = ()
    groups: list[str] = field(default_factory=list)
    """The texts of the `group` codes in its totals."""
    messages: list[str] = field(default_factory=list)
    """The texts of the `message` codes in its spans."""
    lone_marks: dict[str, int] = field(default_factory=dict)
    parallel: Parallel = field(default_factory=Parallel)
    stated_groups: list[StatedGroup] = field(default_factory=list)
    settings: tuple[Entry, ...] = ()
    problems: list[Problem] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)
    advice: list[Message] = field(default_factory=list)
    """What it lacks; each `remedy` says how to capture that."""

    def report(self, message: Message, path: str = "") -> None:
        self.problems.append(Problem(message, path or self.path or self.capture.shown, self.rank))
