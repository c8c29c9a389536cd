"""The tree of nested markers, with each one's total and self time."""

from __future__ import annotations

from collections import Counter

import numpy as np

from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.model.table import Floats, Ints, Mask
from mstxan.write.report.limits import Section, brief, most_that_fit

_MOST_NODES, _BYTES = 5000, 400_000


def tree_section(run: Run, diagnosis: Diagnosis) -> Section:
    """Time within steps per rank and step, and time outside them per rank. A rank counts within its role."""
    outside = run.totals["step"].to_numpy() == NO_STEP
    roles, member_roles = run.markers["role"].tolist(), run.members["role"].to_numpy(object)
    ranks = Counter(member_roles.tolist())
    steps = Counter(member_roles[run.steps["member"].to_numpy(int)].tolist())
    return Section(
        {
            scope: _tree(run, rows, np.array([counts.get(role, 1) for role in roles], float))
            for scope, rows, counts in (("within", ~outside, steps), ("outside", outside, ranks))
            if rows.any()
        }
    )


def _tree(run: Run, rows: Mask, divisors: Floats) -> dict[str, object]:
    """Columns with a row per node, parents first."""
    count = len(run.markers)
    marker = run.totals["marker"].to_numpy()[rows]
    present = np.bincount(marker, minlength=count)
    parent = _nearest_shown(run.markers["parent"].to_numpy(), present > 0)
    columns = {
        "calls": np.round(np.bincount(marker, run.totals["calls"].to_numpy()[rows], count) / divisors, 2)
    }
    for layer in LAYERS:
        values = run.totals[layer].to_numpy()[rows]
        blank = np.isnan(values)
        values[blank] = 0
        measured = present - np.bincount(marker[blank], minlength=count)
        # Rows that lack the layer count at the others' mean, as zero would make the marker look cheap.
        total = np.bincount(marker, values, count) / np.where(measured, measured, np.nan) * present / divisors
        nested = np.bincount(parent + 1, np.nan_to_num(total), count + 1)[1:]
        columns[layer], columns[f"{layer}_self"] = np.rint(total), np.rint(np.maximum(total - nested, 0))

    cost = np.nan_to_num(np.fmax.reduce([columns[layer] for layer in LAYERS]))
    ranked = np.argsort(-cost, kind="stable")
    ranked = ranked[present[ranked] > 0]
    names = run.markers["name"].to_numpy()

    def costliest(most: int) -> dict[str, object]:
        kept = np.sort(ranked[:most])
        position = np.full(count + 1, -1)
        position[kept] = np.arange(len(kept))
        return {
            "name": [brief(name) for name in names[kept]],
            "parent": position[_nearest_shown(parent, position[:-1] >= 0)[kept]],
            "omitted": len(ranked) - len(kept),
            **{name: values[kept] for name, values in columns.items()},
        }

    return costliest(most_that_fit(min(len(ranked), _MOST_NODES), costliest, _BYTES))


def _nearest_shown(parents: Ints, shown: Mask) -> Ints:
    """Each marker's closest ancestor that is shown, or -1."""
    parents = parents.astype(np.int64)
    while (hidden := (parents >= 0) & ~shown[parents]).any():
        parents[hidden] = parents[parents[hidden]]
    return parents
