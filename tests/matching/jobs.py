"""Simulated jobs as matching sees them, ways to damage them, and the answer that must survive."""

from dataclasses import replace

import numpy as np

from mstxan.analysis.filters import Filters, narrow_ranks_and_steps
from mstxan.api.arguments import as_numbers
from mstxan.collect.load import Source, load_run
from mstxan.collect.outcome import Request
from mstxan.model.calls import NO_GROUP, Operation

MOMENTS = ("ready", "start", "end")


def loaded(folder):
    """Each call gets an `id`, which follows it through any damage."""
    run = load_run(Source([folder], 1, None, [], False), Request(), lambda done, total: None)
    return with_calls(run, id=np.arange(len(run.calls)))


def with_calls(run, **columns):
    return replace(run, calls=run.calls.assign(**columns))


def keeping(run, kept):
    return replace(run, calls=run.calls[kept].reset_index(drop=True))


def only_ranks(run, ranks):
    return narrow_ranks_and_steps(run, Filters(ranks=as_numbers(sorted(ranks), "--ranks")))


def skewed(run, offset, drift=None):
    """With each member's clock that far ahead, and gaining `drift` ns per ns."""
    member, origin = run.calls["member"].to_numpy(), run.calls["start"].min()
    rate = 0 if drift is None else np.asarray(drift)[member]
    moved = {}
    for name in MOMENTS:
        moment = run.calls[name].to_numpy()
        moved[name] = moment + np.asarray(offset)[member] + (rate * (moment - origin)).astype(np.int64)
    return with_calls(run, **moved)


def with_hosts(run, hosts):
    return replace(run, members=run.members.assign(host=hosts))


def without_group_names(run):
    is_collective = run.calls["operation"] < Operation.SEND
    return with_calls(run, group=run.calls["group"].where(~is_collective, NO_GROUP))


def match_sets(run):
    ids = run.calls["id"].to_numpy()[run.matches["call"].to_numpy()]
    firsts = np.flatnonzero(np.diff(run.matches["match"].to_numpy(), prepend=-1))
    return [frozenset(part.tolist()) for part in np.split(ids, firsts)[1:]]


def judged(matched, whole):
    """The matches that join different calls of the undamaged run, and the share of its pairs that remain."""
    truth = match_sets(whole)
    containing = {}
    for match in truth:
        for call in match:
            containing.setdefault(call, []).append(match)
    found = match_sets(matched)
    wrong = [match for match in found if not any(match <= true for true in containing.get(min(match), ()))]
    present = set(matched.calls["id"].tolist())
    possible = sum(max(len(match & present) - 1, 0) for match in truth)
    return wrong, sum(len(match) - 1 for match in found) / possible if possible else 1.0
