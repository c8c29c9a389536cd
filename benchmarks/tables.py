"""`Run` tables built in memory, so that thousands of jobs can be diagnosed without writing captures."""

import numpy as np
import pandas as pd

from mstxan.model.run import COMMUNICATION, LAYERS, Run
from mstxan.model.table import MISSING
from mstxan.simulate.clocks import Form

_TOTALS = {
    "calls": 1,
    "framework": np.nan,
    "cann": np.nan,
    "device": np.nan,
    "lag": np.nan,
    "group": -1,
    "elements": 0.0,
}
_STEPS = {"duration": np.nan, "cut": False, "lead": np.nan, "uncovered": np.nan, "gc": np.nan}


class RunBuilder:
    """Takes arrays by member and step."""

    def __init__(self, ranks, step_numbers, ranks_per_host=8):
        self.rank, self.numbers, self.per_host = np.arange(ranks), np.asarray(step_numbers), ranks_per_host
        self.markers, self.totals, self.steps = {}, [], []

    def _rows(self, members, defaults, values):
        members = self.rank if members is None else np.asarray(members)
        columns = {"member": members[:, None], "step": self.numbers} | defaults | values
        return {k: np.broadcast_to(v, (len(members), len(self.numbers))).ravel() for k, v in columns.items()}

    def span(self, name, parent=-1, domain="default", members=None, **values):
        marker = self.markers.setdefault((name, parent, domain), len(self.markers))
        self.totals.append(self._rows(members, _TOTALS | {"marker": marker}, values))
        return marker

    def step_times(self, members=None, **values):
        self.steps.append(self._rows(members, _STEPS, values))

    def run(self, stage=-1, layout=None, groups=None):
        """`groups` gives each member's group by label."""

        def table(parts):
            return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

        hosts = [f"node{rank // self.per_host}" for rank in self.rank]
        members = {"rank": self.rank, "role": "", "host": hosts, "device": self.rank % self.per_host}
        labelled = [
            {"member": self.rank, "label": np.full(len(peers), label), "peers": peers + number * len(peers)}
            for number, (label, peers) in enumerate((groups or {}).items())
        ]
        return Run(
            members=pd.DataFrame(members | {"stage": stage}),
            markers=pd.DataFrame(list(self.markers), columns=["name", "parent", "domain"]).assign(role=""),
            totals=table(self.totals),
            steps=table(self.steps),
            groups=table(labelled) if labelled else pd.DataFrame(columns=["member", "label", "peers"]),
            lone_marks=pd.DataFrame(columns=["name", "count", "ranks"]),
            layout=layout or {},
            simulated=True,
        )


def run_of(simulation):
    """What reading the simulation's databases gives."""
    job = simulation.job
    builder = RunBuilder(job.ranks, job.first_step + np.arange(job.steps), job.ranks_per_host)
    groups = {
        label: np.array([job.group(label, rank)[0] for rank in range(job.ranks)])
        for label in ("tp", "dp", "pp")
    }
    for number, stage in enumerate(simulation.stages):
        members = np.arange(job.stage_size) + number * job.stage_size
        _add_spans(builder, job, stage, members, groups)
        _add_steps(builder, job, stage, members)
    stated = job.group_info or job.distributed_args
    layout = {"tp": job.tp, "pp": job.pp, "dp": job.dp, "world": job.ranks}
    return builder.run(
        builder.rank // job.stage_size if stated else -1,
        layout if stated else {},
        groups if job.group_info else {},
    )


def _add_spans(builder, job, stage, members, groups):
    count = len(stage.calls) // job.steps
    spans = stage.spans.reshape(*stage.spans.shape[:3], job.steps, count)
    start, end = spans[0, 0, 0, 0], spans[0, 1, 0, 0]
    sums, chains = {}, {}
    for index in np.argsort(start):
        call = stage.calls[index]
        name = f"{call.name}[{call.group}]" if call.form == Form.COLLECTIVE and job.group_info else call.name
        outer = [i for i in chains if start[i] < start[index] and end[i] > end[index]]
        chains[index] = (*(chains[outer[-1]] if outer else ()), name)
        sums.setdefault((chains[index], call.group), []).append(index)
    markers = {(): -1}
    for (chain, label), calls in sums.items():
        stamps = spans[..., calls]
        values = dict(
            zip(LAYERS, np.moveaxis((stamps[:, 1] - stamps[:, 0]).sum(-1), 1, 0).astype(float), strict=True)
        )
        values["lag"] = (stamps[:, 0, 2] - stamps[:, 0, 1]).sum(-1).astype(float)
        if stamps[0, 0, 2, 0, 0] == MISSING:
            values |= {"device": np.nan, "lag": np.nan}
        if label:
            code = 3 * groups[label][members, None] + list(groups).index(label)
            values |= {"domain": COMMUNICATION, "group": code, "elements": 1e6}
        markers[chain] = builder.span(
            chain[-1], markers[chain[:-1]], members=members, calls=len(calls), **values
        )


def _add_steps(builder, job, stage, members):
    spans = stage.spans.reshape(*stage.spans.shape[:3], job.steps, -1)
    begin, finish = stage.steps[:, 0], stage.steps[:, 1]
    starts, ends = (np.concatenate([spans[:, side, 0], spans[:, side, 2]], -1) for side in (0, 1))
    order = starts.argsort(-1)
    starts, ends = (
        np.take_along_axis(t, order, -1).clip(begin[..., None], finish[..., None]) for t in (starts, ends)
    )
    reached = np.concatenate([begin[..., None], np.maximum.accumulate(ends, -1)], -1)
    gaps = (np.concatenate([starts, finish[..., None]], -1) - reached).clip(0).sum(-1)
    builder.step_times(
        members,
        duration=(finish - begin).astype(float),
        lead=(spans[:, 0, 0].min(-1) - begin).astype(float),
        uncovered=gaps.astype(float),
        gc=(stage.collections[:, 1] - stage.collections[:, 0]).astype(float) if job.gc_records else np.nan,
    )
