"""Giving the same marker the same name in both runs, and telling which names one run could not have shown."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from mstxan.model.comparison import other_side, side_name
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import COMMUNICATION, Run
from mstxan.text import Message

GROUP_LABEL = re.compile(r"\[([^\[\]]+)\]$")
"""The end of `HcclAllreduce[dp]`."""
_VENDOR_NOTE = Message("sheet.vendor_names")
_CALL_NUMBER = re.compile(r"_\d+$")


def has_vendor_names(run: Run) -> bool:
    return _VENDOR_NOTE in run.notes


def common_names(runs: Mapping[str, Run]) -> dict[str, dict[str, str]]:
    """For each side, what each of its names becomes."""
    own_words = {label: _without_vendor_form(run, runs[other_side(label)]) for label, run in runs.items()}
    names = {}
    for label, words in own_words.items():
        others = set(own_words[other_side(label)].values())
        names[label] = {old: _labelled_like(name, others) for old, name in words.items()}
    return names


def renamed(run: Run, diagnosis: Diagnosis, names: Mapping[str, str]) -> tuple[Run, Diagnosis]:
    if all(old == name for old, name in names.items()):
        return run, diagnosis
    markers = run.markers.assign(name=[names[name] for name in run.markers["name"]])
    waiting = [names.get(name, name) for name in diagnosis.waiting]
    findings = [
        replace(finding, marker=finding.marker and names.get(finding.marker, finding.marker))
        for finding in diagnosis.findings
    ]
    return replace(run, markers=markers), replace(diagnosis, waiting=waiting, findings=findings)


def incomparable_names(runs: Mapping[str, Run]) -> dict[str, Message]:
    """The names that only one run has because the other's files could not hold them, with the reason."""
    reasons: dict[str, Message] = {}
    for label, run in runs.items():
        other, blind_side = runs[other_side(label)], side_name(other_side(label))
        own: pd.DataFrame = run.markers[~run.markers["name"].isin(other.markers["name"])]
        if other.markers.empty or (other.totals.empty and len(run.totals)):
            key, own = "no_markers", run.markers
        elif has_vendor_names(other) and not has_vendor_names(run):
            key = "vendor_layout"
        elif other.breakdown["communication"].isna().all():
            key, own = "no_collectives", own[own["domain"] == COMMUNICATION]
        else:
            continue
        reasons |= dict.fromkeys(own["name"], Message(f"compare.reason.{key}", side=blind_side))
    return reasons


def _without_vendor_form(run: Run, other: Run) -> dict[str, str]:
    """If only `run` comes from the vendor's CSV, `outer::inner_3` takes the name that `other` has for it."""
    names = run.markers["name"].tolist()
    if not has_vendor_names(run) or has_vendor_names(other):
        return {name: name for name in names}
    known = set(other.markers["name"])
    known |= {GROUP_LABEL.sub("", name) for name in known}
    return {name: _known_name(name, known) for name in names}


def _known_name(name: str, known: set[str]) -> str:
    parts = name.split("::")
    for first in range(len(parts)):
        tail = "::".join(parts[first:])
        for bare in (tail, _CALL_NUMBER.sub("", tail)):
            if bare in known:
                return bare
    return name


def _labelled_like(name: str, others: set[str]) -> str:
    """A collective loses its group's label if the other run could not tell the groups apart."""
    bare = GROUP_LABEL.sub("", name)
    return bare if name not in others and bare in others else name
