"""What timeline.json holds: spans on each layer, the calls that no span lists, and kernels."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.model.breakdown import Basis
from mstxan.model.run import COMMUNICATION, LAYERS, Run
from mstxan.model.table import MISSING, Ints
from mstxan.text import Message, numbers_text

KERNELS = len(LAYERS)
"""Their `layer`, which comes after those of spans."""
_DEVICE = LAYERS.index("device")
_TEXTS = ("name", "category", "message")
_INTERVAL = ["member", "start", "end"]


def timeline_slices(run: Run) -> tuple[pd.DataFrame, Ints]:
    """The slices, and each call's row among them, which is MISSING if a filter hides it.

    A slice has member, step, layer, thread (a kernel's stream), collective (on the track of calls), start and
    end (on the member's own clock), and the categoricals name, category and message.
    """
    if run.spans is None:
        raise ValueError("a timeline needs Run.spans")
    spans = _span_slices(run, run.spans)
    slice_of_call = _listed_calls(run, spans)
    is_shown = run.markers.get("shown", pd.Series(True, run.markers.index)).to_numpy(bool)
    calls = run.calls
    unlisted = (slice_of_call == MISSING) & is_shown[calls["marker"].to_numpy()]
    unlisted &= (calls["start"].to_numpy() >= 0) & (calls["end"] >= calls["start"]).to_numpy()
    slice_of_call[unlisted] = len(spans) + np.arange(unlisted.sum())
    tables = [spans, _call_slices(run, calls[unlisted]), _kernel_slices(run.kernels)]
    slices = pd.concat([table for table in tables if len(table)] or [spans], ignore_index=True)
    return slices.astype(dict.fromkeys(_TEXTS, "category")), slice_of_call


def kernels_left_out(run: Run) -> list[Message]:
    """A worker picks kernels by its capture's own numbers, which merging may have changed since."""
    steps = run.breakdown
    computing = steps.loc[(steps["basis"] == Basis.KERNELS) & (steps["compute"] > 0), ["member", "step"]]
    kept = pd.MultiIndex.from_frame(run.kernels[["member", "step"]].drop_duplicates())
    lacking = computing["member"][~pd.MultiIndex.from_frame(computing).isin(kept)].unique()
    ranks = run.members["rank"].to_numpy()[lacking].tolist()
    return [Message("timeline.kernels_left_out", ranks=numbers_text(ranks))] if ranks else []


def _span_slices(run: Run, spans: pd.DataFrame) -> pd.DataFrame:
    """A row per span and measured layer."""
    shared = _named(run, spans).assign(
        thread=spans["thread"], message=spans["message"].astype(object).fillna("")
    )
    tables = []
    for number, layer in enumerate(LAYERS):
        start, end = (spans[f"{layer}_{side}"].to_numpy(np.int64) for side in ("start", "end"))
        # Collectives run on a stream of their own.
        collective = (shared["category"] == COMMUNICATION) & (number == _DEVICE)
        table = shared.assign(layer=number, collective=collective, start=start, end=end)
        tables.append(table[(start >= 0) & (end >= start)])
    return pd.concat(tables, ignore_index=True)


def _listed_calls(run: Run, spans: pd.DataFrame) -> Ints:
    """Each call's slice among those of spans: the one with its interval, on the lowest layer."""
    candidates = spans[spans["category"] == COMMUNICATION].drop_duplicates(_INTERVAL, keep="last")
    intervals = pd.MultiIndex.from_frame(candidates[_INTERVAL])
    found = intervals.get_indexer(pd.MultiIndex.from_frame(run.calls[_INTERVAL]))
    rows: Ints = np.append(candidates.index.to_numpy(np.int64), MISSING)[found]
    return rows


def _call_slices(run: Run, calls: pd.DataFrame) -> pd.DataFrame:
    layer = LAYERS.index("framework") if run.platform == "cpu" else _DEVICE
    place = {"layer": layer, "thread": MISSING, "collective": True}
    return _named(run, calls).assign(**place, start=calls["start"], end=calls["end"], message="")


def _kernel_slices(kernels: pd.DataFrame) -> pd.DataFrame:
    return kernels[["member", "step", "start", "end"]].assign(
        name=kernels["operator"],
        category=np.array(["kernel", "copy"], object)[kernels["is_copy"].to_numpy(np.int64)],
        message=kernels["framework_operator"],
        layer=KERNELS,
        thread=kernels["stream"],
        collective=False,
    )


def _named(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    marker = table["marker"].to_numpy(np.int64)
    name, domain = (run.markers[column].to_numpy(object)[marker] for column in ("name", "domain"))
    return table[["member", "step"]].assign(name=name, category=domain)
