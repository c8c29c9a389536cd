"""A comparison for programs: its tables under their public column names, and compare.json."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from mstxan.model.comparison import Change, Difference, FindingChange, Side
from mstxan.write.csv_file import write_csv

LAYER_NAMES = {"framework": "Framework", "cann": "CANN", "device": "Device", "": ""}
_FORMAT = 1


def marker_table(difference: Difference) -> pd.DataFrame:
    rows = difference.markers
    columns = {
        "Name": rows["name"],
        "Layer": rows["layer"].map(LAYER_NAMES),
        "Base(Us)": rows["base"] / 1e3,
        "New(Us)": rows["new"] / 1e3,
        "Change(%)": rows["percent"],
        "ChangeLow(%)": rows["low"],
        "ChangeHigh(%)": rows["high"],
        "Verdict": rows["verdict"],
        "BaseMedianRank(Us)": rows["base_median"] / 1e3,
        "NewMedianRank(Us)": rows["new_median"] / 1e3,
        "BaseSteps": rows["base_steps"],
        "NewSteps": rows["new_steps"],
        "Kind": rows["waiting"].map({False: "work", True: "waiting"}),
    }
    return pd.DataFrame(columns)


def account_table(difference: Difference) -> pd.DataFrame:
    rows = difference.account
    labels = {"Name": rows["name"], "Layer": rows["layer"].map(LAYER_NAMES), "Kind": rows["kind"]}
    return pd.DataFrame(labels | {f"{key.title()}(Us)": rows[key] / 1e3 for key in ("base", "new", "change")})


def settings_table(difference: Difference) -> pd.DataFrame:
    return difference.settings.rename(columns=str.title)


def summary(difference: Difference, lang: str) -> dict[str, object]:
    gate, step_time, tokens = difference.gate, difference.step_time, difference.tokens
    speedup = {"speedup": _number(step_time.speedup)}
    return {
        "format": _FORMAT,
        "headline": difference.headline.render(lang),
        "simulated": difference.simulated,
        **{label: _side(side) for label, side in difference.sides.items()},
        "min_effect_percent": difference.min_effect,
        "step_time_us": _change(step_time, 1e3) | speedup,
        "tokens_per_second": tokens and _change(tokens, 1),
        "gate": gate
        and {"fail_above": gate.threshold, "outcome": gate.outcome, "text": gate.reason.render(lang)},
        "account": [
            {"name": row["name"] or None, "kind": row["kind"], "change_us": _number(row["change"] / 1e3)}
            for row in difference.account.to_dict("records")
        ],
        "findings": [_finding(change, lang) for change in difference.findings],
        "settings": difference.settings.to_dict("records"),
        "advice": [message.render(lang) for message in difference.advice],
        "notes": [message.render(lang) for message in difference.notes],
        "problems": [problem.as_dict(lang) for problem in difference.problems],
    }


def write_tables(folder: Path, difference: Difference, lang: str) -> None:
    write_csv(marker_table(difference), folder / "compare.csv")
    text = json.dumps(summary(difference, lang), ensure_ascii=False, indent=1, allow_nan=False)
    (folder / "compare.json").write_bytes(text.encode(errors="backslashreplace") + b"\n")


def _side(side: Side) -> dict[str, object]:
    ranks, steps = side.run.members["rank"], side.steps["step"]
    return {"path": side.path, "ranks": sorted(set(ranks.tolist())), "steps": sorted(set(steps.tolist()))}


def _change(change: Change, unit: float) -> dict[str, object]:
    figures = {"base": change.base / unit, "new": change.new / unit, "change_percent": change.percent}
    figures |= {"low_percent": change.low, "high_percent": change.high}
    counts = {key: value for key, value in asdict(change).items() if key.endswith("_steps")}
    return {**{key: _number(value) for key, value in figures.items()}, **counts, "verdict": change.verdict}


def _finding(change: FindingChange, lang: str) -> dict[str, object]:
    finding = change.finding
    facts = {key: getattr(finding, key) for key in ("kind", "ranks", "hosts", "marker", "cost_percent")}
    return {"status": change.status, **facts, "text": finding.title.render(lang)}


def _number(value: float) -> float | None:
    return round(value, 3) if math.isfinite(value) else None
