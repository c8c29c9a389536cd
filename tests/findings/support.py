import dataclasses

import numpy as np

from mstxan.analysis.findings.diagnosis import diagnose


def found(run, **options):
    """Kinds and ranks, costliest first. Every sentence must render in both languages on the way."""
    diagnosis = diagnose(run, **options)
    for message in (
        diagnosis.verdict,
        *diagnosis.unjudged,
        *(finding.text for finding in diagnosis.findings),
    ):
        assert all(message.translations().values())
    return [(finding.kind, finding.ranks) for finding in diagnosis.findings]


def limits(run):
    return [message.key.rpartition(".")[2] for message in diagnose(run).unjudged]


def rows(run, name, ranks=None, steps=None):
    """A mask of `run.totals`. Steps are counted from the first."""
    totals = run.totals
    mask = totals["marker"].isin(run.markers.index[run.markers["name"] == name])
    if ranks is not None:
        mask &= totals["member"].isin(ranks)
    if steps is not None:
        mask &= (totals["step"] - totals["step"].min()).isin(steps)
    return mask


def as_vendor_csv(run):
    """No step times, Framework, lag, domains or layout, and nesting only in the names."""
    names = []
    for name, parent in zip(run.markers["name"], run.markers["parent"], strict=True):
        names.append(f"{names[parent]}::{name}" if parent >= 0 else name)
    return dataclasses.replace(
        run,
        members=run.members.assign(host="", device=-1, stage=-1),
        markers=run.markers.assign(name=names, parent=-1, domain=""),
        totals=run.totals.assign(framework=np.nan, lag=np.nan, group=-1),
        steps=run.steps.assign(duration=np.nan, lead=np.nan, uncovered=np.nan, gc=np.nan),
        groups=run.groups[:0],
        layout={},
    )


def without_layout(run):
    return dataclasses.replace(run, members=run.members.assign(stage=-1), groups=run.groups[:0], layout={})
