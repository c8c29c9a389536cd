"""A merged trace as one capture for each of its ranks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mstxan.collect.outcome import Outcome
from mstxan.model.events import Recording
from mstxan.read.captures import Capture, Export
from mstxan.read.formats import Format, Reader


@dataclass(frozen=True)
class _AlreadyRead(Format):
    """Stands in for a format's reader, so that each rank goes the way of any other capture."""

    recording: Recording = field(default_factory=Recording, compare=False)

    @property
    def reader(self) -> Reader:
        return self

    def read(self, files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
        return self.recording

    def recognises(self, head: bytes) -> bool:
        return False


def already_read(export: Export, recording: Recording) -> Export:
    """An export with nothing left to read."""
    return replace(export, format=_AlreadyRead(**vars(export.format), recording=recording), size=0)


def summarise_merged(
    merged: Capture, files: tuple[Path, ...], summarise: Callable[[Capture], Outcome]
) -> list[Outcome]:
    # Imported late, as the formats' readers are.
    from mstxan.read.timeline.merged_trace import split_ascend, split_kineto

    export = next(export for export in merged.exports if export.files == files)
    split = split_kineto if export.format.module == "timeline.kineto" else split_ascend
    outcomes = []
    for recording in split(files):
        capture = replace(merged, rank=recording.rank, alone=False, merged=True)
        outcome = summarise(replace(capture, exports=(already_read(export, recording),)))
        # The recording stays behind in the worker.
        outcomes.append(replace(outcome, capture=capture))
    return outcomes
