"""What the page knows of each marker name and role, to which its packed columns refer by position."""

from __future__ import annotations

import numpy as np

from mstxan.analysis.statistics import statistics
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import COMMUNICATION, LAYERS, Run
from mstxan.write.report.size_limits import brief
from mstxan.write.tone import ranks_without_data

_MOST_TELLING_FIRST = ("device", "framework", "cann")


def name_labels(run: Run, diagnosis: Diagnosis, names: list[str]) -> list[dict[str, object]]:
    """`waiting` names wait for other ranks; those that are not collectives are only `presumed` to."""
    markers = run.markers
    role_of = dict(zip(markers["name"], markers["role"], strict=True))
    collectives = set(markers["name"][markers["domain"] == COMMUNICATION])
    presumed = set(diagnosis.waiting) - collectives
    measured = {layer: set(statistics(run, layer)["name"].unique()) for layer in LAYERS}
    labels: list[dict[str, object]] = []
    for name in names:
        layers = [layer for layer in _MOST_TELLING_FIRST if name in measured[layer]]
        labels.append(
            {
                "name": brief(name),
                "role": role_of[name],
                "waiting": name in collectives or name in presumed,
                "presumed": name in presumed,
                "layers": layers,
            }
        )
    return labels


def role_facts(run: Run, role: str) -> dict[str, object]:
    """Its lowest and highest rank, counting those that gave no data, and the steps that were cut short."""
    is_own = (run.members["role"] == role).to_numpy()
    ranks = np.append(run.members["rank"][is_own], list(ranks_without_data(run).get(role, ()))).astype(
        np.int64
    )
    is_cut = run.steps["cut"].to_numpy(bool) & is_own[run.steps["member"].to_numpy(int)]
    return {"rank_extent": [ranks.min(), ranks.max()], "cut_steps": run.steps["step"][is_cut].unique()}
