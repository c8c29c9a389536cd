"""slow_collective: transfer in one group, or on one link, is slow against like calls elsewhere."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.findings import charts
from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.outliers import fit_peers, steadily_slow
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.thresholds import LEAST_COST, PLAIN_EXCESS
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.absent_waits import UNLIKE_CALLS, absent_counts
from mstxan.analysis.replay.schedule import Edit
from mstxan.model.calls import Operation
from mstxan.model.table import MISSING, Floats, Ints, Mask
from mstxan.text import numbers_text

_SIZES_PER_DOUBLING = 4
"""Messages within a fourth of a doubling are alike: they differ by less than PLAIN_EXCESS."""
_MOST_CHARTED = 32
_LIKENESS = ["operation", "label", "members", "crosses_hosts", "size", "calls_per_step"]
_ROUTE = ["lowest", "highest", "group"]


def slow_links(workload: Workload) -> Iterator[Cause]:
    matches = _matches(workload)
    if not len(matches):
        return
    # A route is one group, or one pair of ranks, with one kind of call.
    route = matches.groupby([*_LIKENESS, *_ROUTE], sort=False).ngroup().to_numpy().astype(np.int64)
    routes = matches.groupby(route).first()
    peers = Peers.of(routes.groupby(_LIKENESS, sort=False).ngroup().to_numpy().astype(np.int64))
    cell = route * workload.steps + matches["step"].to_numpy()
    size = len(routes) * workload.steps
    transfer = robust.ratio(np.bincount(cell, matches["transfer"], size), np.bincount(cell, minlength=size))
    transfer = transfer.reshape(-1, workload.steps)

    fit = fit_peers(transfer, peers)
    slow = steadily_slow(fit, peers, least=PLAIN_EXCESS)
    # The time of a call with an absent member may be a wait. It can only show that others could be quicker.
    slow &= matches["is_complete"].groupby(route).all().to_numpy()
    is_link = routes["operation"].to_numpy() == Operation.SEND_RECEIVE
    slow &= is_link | ~_may_be_larger(workload, routes, peers) | (fit.level > math.log(UNLIKE_CALLS))
    # Short messages differ by many times their own length at no cost, so each route must matter by itself.
    excess = np.bincount(route, matches["transfer"]) * (1 - np.exp(-fit.level)) / workload.steps
    slow &= excess > LEAST_COST * workload.typical_work
    # One finding for each kind of group, and one for the links.
    use = 2 * routes["label"].to_numpy() + is_link
    for chosen in np.unique(use[slow]):
        yield _cause(
            workload, matches["match"].to_numpy(), route, transfer, slow & (use == chosen), fit.level, peers
        )


def _may_be_larger(workload: Workload, routes: pd.DataFrame, peers: Peers) -> Mask:
    """By route: its size is unknown, and it is compared across stages, whose gradients differ."""
    stage = workload.peers.label[routes["lowest"]].astype(float)
    spans_stages = peers.largest(stage) > peers.smallest(stage)
    return spans_stages & (routes["size"].to_numpy() < 0)


def _matches(workload: Workload) -> pd.DataFrame:
    """A row for each call that was matched."""
    run, calls, memberships = workload.run, workload.calls, workload.schedule.memberships
    is_recorded = calls.row[memberships.call] >= 0
    call, match = memberships.call[is_recorded], memberships.match[is_recorded]
    is_complete = np.zeros(len(run.calls), bool)
    is_complete[run.matches["call"].to_numpy()] = run.matches["complete"].to_numpy()
    member = calls.member[call]
    columns = {
        "call": call,
        "member": member,
        "host": workload.hosts[member],
        "transfer": calls.transfer[call],
    }
    by_match = pd.DataFrame(columns).groupby(match)
    highest, lowest, members = by_match.max(), by_match.min(), by_match.size()
    any_call = highest["call"].to_numpy()
    is_pair = calls.is_message[any_call]
    group = np.where(is_pair, MISSING, calls.group[any_call])
    labels = np.append(pd.factorize(run.call_groups["label"])[0], MISSING)
    size = workload.call_bytes[any_call]
    size_class = np.round(np.log2(size.clip(min=1)) * _SIZES_PER_DOUBLING)
    table = pd.DataFrame(
        {
            "match": members.index,
            "step": calls.step[any_call],
            "transfer": highest["transfer"],
            "operation": np.where(is_pair, Operation.SEND_RECEIVE, calls.operation[any_call]),
            "label": labels[group],
            "members": members + absent_counts(run)[group],
            "is_complete": is_complete[calls.row[any_call]],
            # Links between hosts are slower than those within one, and are meant to be.
            "crosses_hosts": highest["host"] > lowest["host"],
            "size": np.where(size > 0, size_class, MISSING),
            "lowest": lowest["member"],
            "highest": highest["member"],
            "group": group,
        }
    )
    # With neither label nor size, only their number tells tensor-parallel calls from data-parallel ones.
    made = table.groupby(["operation", *_ROUTE], sort=False)["step"].transform("size")
    table["calls_per_step"] = np.where(size > 0, 0, (made / workload.steps).round())
    return table[members > 1]


def _cause(
    workload: Workload, match: Ints, route: Ints, transfer: Floats, slow: Mask, level: Floats, peers: Peers
) -> Cause:
    """`match` and `route` are by row of the matches; the others are by route."""
    calls, memberships = workload.calls, workload.schedule.memberships
    route_of_match = np.full(memberships.match.max() + 1, MISSING)
    route_of_match[match] = route
    own_route = route_of_match[memberships.match]
    is_slow = np.append(slow, False)[own_route]
    slow_calls = memberships.call[is_slow]
    factor = np.ones(len(calls.row), np.float32)
    factor[slow_calls] = np.exp(-level[own_route[is_slow]])
    saved = calls.transfer * (1 - factor)

    worst = int(np.bincount(own_route[is_slow], saved[slow_calls]).argmax())
    like = np.flatnonzero(peers.label == peers.label[worst])
    like = np.sort(like[np.argsort(-level[like])[:_MOST_CHARTED]])
    means = robust.mean(transfer, axis=1)
    names = [
        numbers_text(workload.ranks[calls.member[memberships.call[own_route == row]]].tolist(), 3)
        for row in like
    ]
    return Cause(
        kind="slow_collective",
        hit=workload.add_up_calls(saved) > 0,
        cure=Edit(transfer=factor),
        chart=charts.by_group(names, means[like], slow[like], "ranks", "transfer"),
        own=means[worst],
        usual=means[worst] * math.exp(-level[worst]),
        forms=("link",) if calls.is_message[slow_calls[0]] else (),
        marker=workload.longest_call(saved),
    )
