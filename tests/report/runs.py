"""Runs made directly as tables, in shapes and sizes that would take too long to write as captures."""

import numpy as np
import pandas as pd

from mstxan.analysis.findings.diagnosis import diagnose
from mstxan.breakdown.from_marker_totals import with_breakdown_of_totals
from mstxan.model.run import Run
from mstxan.write.report.page import write_report


def made_run(
    ranks=4, steps=3, names=("forward", "backward"), *, roles=("",), parents=None, slow=(), **extras
):
    """Name number n takes about 100/(n+1) ms, and half as long again on the `slow` ranks."""
    ranks, steps = (
        np.arange(given) if isinstance(given, int) else np.array(given) for given in (ranks, steps)
    )
    members = pd.DataFrame([(rank, role) for role in roles for rank in ranks], columns=["rank", "role"])
    members = members.assign(
        host=[f"node{rank // 8}" for rank in members["rank"]],
        device=members["rank"] % 8,
        stage=-1,
        replica=0,
        own_rank=members["rank"],
        clock_offset=0,
    )
    markers = pd.DataFrame(
        {
            "name": [f"{role}/{name}" if role else name for role in roles for name in names],
            "parent": parents or -1,
            "domain": "default",
            "role": np.repeat(roles, len(names)),
        }
    )
    member, step, name = (
        axis.ravel() for axis in np.meshgrid(members.index, steps, range(len(names)), indexing="ij")
    )
    random = np.random.default_rng(0)
    typical = 1e8 / (name + 1) * np.where(members["rank"].isin(slow).to_numpy()[member], 1.5, 1)
    totals = pd.DataFrame(
        {
            "member": member,
            "step": step,
            "marker": name + member // len(ranks) * len(names),
            "calls": 1,
            **{
                layer: np.rint(typical * random.normal(1, 0.02, len(name)))
                for layer in ("framework", "cann", "device")
            },
            "lag": 1e7,
            "group": -1,
            "elements": 0.0,
        }
    )
    times = totals[totals["step"] >= 0].groupby(["member", "step"], as_index=False)["device"].sum()
    duration = times.groupby("step")["device"].transform("max") + 1e6 + times["member"]
    times = times[["member", "step"]].assign(duration=duration, cut=False, lead=0.0, uncovered=1e6, gc=np.nan)
    groups = pd.DataFrame({"member": [], "label": [], "peers": []})
    lone_marks = extras.pop("lone_marks", pd.DataFrame({"name": [], "count": [], "ranks": []}))
    return Run(members, markers, totals, times, groups, lone_marks, **extras)


def report_of(run, folder, lang="en"):
    path = folder / "report.html"
    run = with_breakdown_of_totals(run)
    write_report(path, run, diagnose(run), lang)
    return path
