"""Matching the vendor's names, `outer::inner_3`, with those of a run that mstxan named."""

from __future__ import annotations

import re
from dataclasses import replace

from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.text import Message

_VENDOR_NOTE = Message("sheet.vendor_names")
_CALL_NUMBER = re.compile(r"_\d+$")


def named_like(other: Run, run: Run, diagnosis: Diagnosis) -> tuple[Run, Diagnosis]:
    """If only `run` comes from the vendor's CSV, give its markers the names that `other` has for them."""
    if _VENDOR_NOTE not in run.notes or _VENDOR_NOTE in other.notes:
        return run, diagnosis
    known = set(other.markers["name"])
    names = {name: _known_name(name, known) for name in run.markers["name"]}
    notes = [Message("compare.vendor_names") if note == _VENDOR_NOTE else note for note in run.notes]
    markers = run.markers.assign(name=run.markers["name"].map(names))
    waiting = [names.get(name, name) for name in diagnosis.waiting]
    return replace(run, markers=markers, notes=notes), replace(diagnosis, waiting=waiting)


def _known_name(name: str, known: set[str]) -> str:
    parts = name.split("::")
    for first in range(len(parts)):
        tail = "::".join(parts[first:])
        for bare in (tail, _CALL_NUMBER.sub("", tail)):
            if bare in known:
                return bare
    # The vendor's CSV names no parallel groups, so a collective matches only if it ran in one kind.
    bare = _CALL_NUMBER.sub("", parts[-1])
    labelled = [other for other in known if other.startswith(f"{bare}[")]
    return labelled[0] if len(labelled) == 1 else name
