"""A comparison for programs: its tables under their public column names, and compare.json."""

from __future__ import annotations

from dataclasses import asdict, astuple

import pandas as pd

from mstxan.analysis.comparison.marker_changes import ONE_SIDED
from mstxan.model.comparison import UNTESTED, Change, Difference, FindingChange, Side
from mstxan.model.diagnosis import Finding
from mstxan.text import Message, names_text
from mstxan.write.json_file import json_number

LAYER_NAMES = {"framework": "Framework", "cann": "CANN", "device": "Device", "": ""}
_FORMAT = 1
_NS_PER_US = 1e3
_MOST_OPERATORS = 20
_MOST_KERNELS = 5


def marker_table(difference: Difference) -> pd.DataFrame:
    rows = difference.markers
    columns = {
        "Name": rows["name"],
        "Layer": rows["layer"].map(LAYER_NAMES),
        "Base(Us)": rows["base"] / _NS_PER_US,
        "New(Us)": rows["new"] / _NS_PER_US,
        "Change(%)": rows["percent"],
        "ChangeLow(%)": rows["low"],
        "ChangeHigh(%)": rows["high"],
        "Verdict": pd.Series(map(_released_verdict, rows["verdict"], rows["reason"]), dtype=object),
        "BaseMedianRank(Us)": rows["base_median"] / _NS_PER_US,
        "NewMedianRank(Us)": rows["new_median"] / _NS_PER_US,
        "BaseSteps": rows["base_steps"],
        "NewSteps": rows["new_steps"],
        "Kind": rows["waiting"].map({False: "work", True: "waiting"}),
        "Reason": _reasons(rows),
    }
    return pd.DataFrame(columns)


def operator_table(difference: Difference) -> pd.DataFrame:
    rows = difference.operators
    columns = {
        "Operator": rows["operator"],
        "Base(Us)": rows["base"] / _NS_PER_US,
        "New(Us)": rows["new"] / _NS_PER_US,
        "Change(%)": rows["percent"],
        "BaseCalls": rows["base_calls"],
        "NewCalls": rows["new_calls"],
        "Verdict": rows["verdict"],
        "Cause": rows["cause"],
        "Change(Us)": rows["change"] / _NS_PER_US,
        "FromCalls(Us)": rows["from_calls"] / _NS_PER_US,
        "FromCallTime(Us)": rows["from_call_time"] / _NS_PER_US,
        "BasePerCall(Us)": rows["base_per_call"] / _NS_PER_US,
        "NewPerCall(Us)": rows["new_per_call"] / _NS_PER_US,
        "ChangeLow(%)": rows["low"],
        "ChangeHigh(%)": rows["high"],
        "BaseSlowestRank(Us)": rows["base_slowest"] / _NS_PER_US,
        "NewSlowestRank(Us)": rows["new_slowest"] / _NS_PER_US,
        "Marker": rows["marker"],
        "Role": rows["role"],
        "BaseKernels": rows["base_kernels"].map(_kernels_text),
        "NewKernels": rows["new_kernels"].map(_kernels_text),
        "Reason": _reasons(rows),
    }
    return pd.DataFrame(columns)


def part_table(difference: Difference) -> pd.DataFrame:
    rows = difference.account.parts
    return pd.DataFrame({"Part": rows["part"], **_time_columns(rows)})


def account_table(difference: Difference) -> pd.DataFrame:
    rows = difference.account.markers
    labels = {"Name": rows["name"], "Layer": rows["layer"].map(LAYER_NAMES), "Kind": rows["kind"]}
    return pd.DataFrame({**labels, **_time_columns(rows), "Part": rows["part"]})


def settings_table(difference: Difference) -> pd.DataFrame:
    rows = [astuple(change) for change in difference.settings]
    return pd.DataFrame(rows, columns=["Section", "Key", "Base", "New"], dtype=object)


def summary(difference: Difference, lang: str) -> dict[str, object]:
    gate, tokens, account = difference.gate, difference.tokens, difference.account
    return {
        "format": _FORMAT,
        "headline": difference.headline.render(lang),
        "simulated": difference.simulated,
        **{label: _side(side) for label, side in difference.sides.items()},
        "min_effect_percent": difference.min_effect,
        "step_time_us": _step_time(difference.step_time),
        "jobs": [{"roles": job.roles, "step_time_us": _step_time(job.step_time)} for job in difference.jobs],
        "tokens_per_second": tokens and _change(tokens, 1),
        "gate": gate
        and {"fail_above": gate.threshold, "outcome": gate.outcome, "text": gate.reason.render(lang)},
        "account_method": account.method,
        "breakdown": [{"part": row["part"], **_times(row)} for _, row in account.parts.iterrows()],
        "account": [
            {"name": row["name"] or None, "kind": row["kind"], "part": row["part"], **_times(row)}
            for _, row in account.markers.iterrows()
        ],
        "operators": [_operator(row) for _, row in difference.operators.head(_MOST_OPERATORS).iterrows()],
        "findings": [_finding_change(change, lang) for change in difference.findings],
        "settings": [asdict(change) for change in difference.settings],
        "all_settings_compared": not difference.uncompared_settings,
        "advice": [message.render(lang) for message in difference.advice],
        "notes": [message.render(lang) for message in difference.notes],
        "problems": [problem.as_dict(lang) for problem in difference.problems],
    }


def finding_facts(finding: Finding, lang: str) -> dict[str, object]:
    facts = {key: getattr(finding, key) for key in ("kind", "ranks", "hosts", "marker", "cost_percent")}
    return {**facts, "role": finding.role, "text": finding.title.render(lang)}


def _released_verdict(verdict: str, reason: Message | None = None) -> str:
    """Programs know too few steps, and a layer that one run lacks, as `inconclusive`."""
    lacks_layer = reason is not None and reason.key == ONE_SIDED
    return "inconclusive" if verdict == UNTESTED or lacks_layer else verdict


def _reasons(rows: pd.DataFrame) -> pd.Series:
    texts = [
        str(Message("compare.with_reason", verdict=verdict, reason=reason)) if reason else ""
        for verdict, reason in zip(rows["verdict"], rows["reason"], strict=True)
    ]
    return pd.Series(texts, dtype=object)


def _kernels_text(names: object) -> str:
    return names_text(names, _MOST_KERNELS) if isinstance(names, list) else ""


def _time_columns(rows: pd.DataFrame) -> dict[str, pd.Series]:
    return {f"{key.title()}(Us)": rows[key] / _NS_PER_US for key in ("base", "new", "change")}


def _times(row: pd.Series) -> dict[str, float | None]:
    return {f"{key}_us": json_number(row[key] / _NS_PER_US) for key in ("base", "new", "change")}


def _operator(row: pd.Series) -> dict[str, object]:
    return {
        "operator": row["operator"],
        "role": row["role"],
        "marker": row["marker"] or None,
        **_times(row),
        "change_percent": json_number(row["percent"]),
        "base_calls": json_number(row["base_calls"]),
        "new_calls": json_number(row["new_calls"]),
        "verdict": row["verdict"],
        "cause": row["cause"] or None,
    }


def _side(side: Side) -> dict[str, object]:
    ranks, steps = side.run.members["rank"], side.steps["step"]
    return {"path": side.path, "ranks": sorted(set(ranks.tolist())), "steps": sorted(set(steps.tolist()))}


def _step_time(change: Change) -> dict[str, object]:
    return {**_change(change, _NS_PER_US), "speedup": json_number(change.speedup)}


def _change(change: Change, unit: float) -> dict[str, object]:
    return {
        "base": json_number(change.base / unit),
        "new": json_number(change.new / unit),
        "change_percent": json_number(change.percent),
        "low_percent": json_number(change.low),
        "high_percent": json_number(change.high),
        "base_steps": change.base_steps,
        "new_steps": change.new_steps,
        "verdict": _released_verdict(change.verdict),
        "untested": change.verdict == UNTESTED,
    }


def _finding_change(change: FindingChange, lang: str) -> dict[str, object]:
    reason = change.reason and change.reason.render(lang)
    return {"status": change.status, **finding_facts(change.finding, lang), "reason": reason}
