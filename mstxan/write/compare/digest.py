"""The short form of a comparison, which the terminal and ticket.md both show."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import pandas as pd

from mstxan.analysis.comparison.sentences import job_sentence
from mstxan.model.comparison import CHANGED, SIDES, UNTESTED, Difference, percent_text
from mstxan.model.run import LAYERS, layer_name
from mstxan.text import Message, Text, catalog, duration_text
from mstxan.write.compare.tables import LAYER_NAMES
from mstxan.write.text_table import TextTable

Row = dict[Hashable, Any]
_LEAST_SHARE = 0.01
"""Of the largest part of the change; smaller parts are not worth a line."""
_LONGEST_VALUE = 120


def tone(difference: Difference) -> str:
    """Green only if nothing got worse. Longer steps that train more tokens a second are neither."""
    steps = difference.step_time.verdict
    tokens = difference.tokens.verdict if difference.tokens else None
    has_new_finding = any(change.status == "came" for change in difference.findings)
    failed = difference.gate is not None and difference.gate.outcome == "fail"
    if has_new_finding or failed or tokens == "slower" or (steps == "slower" and tokens != "faster"):
        return "warning"
    return "good" if steps in ("faster", "same") else "info"


def side_lines(difference: Difference) -> list[Message]:
    return [
        _say(
            "side_line",
            side=_say(label),
            path=side.path,
            ranks=side.run.members["rank"].nunique(),
            steps=side.steps["step"].nunique(),
        )
        for label, side in difference.sides.items()
    ]


def shown_layers(difference: Difference) -> dict[str, str]:
    """Off Ascend the middle layer holds the runtime's launch calls; only the CSV keeps CANN's name."""
    middle = {layer_name("cann", side.run.platform) for side in difference.sides.values()}
    return {layer: LAYER_NAMES[layer] for layer in LAYERS} | {"cann": " / ".join(sorted(middle))}


def other_job_lines(difference: Difference) -> list[Message]:
    """For the roles that ran beside those of the headline."""
    return [job_sentence(job, difference.min_effect, named=True) for job in difference.jobs[1:]]


def finding_lines(difference: Difference) -> list[Message]:
    lines = []
    for change in difference.findings:
        text = change.finding.title
        if change.reason:
            text = _say("finding_with_reason", title=text, reason=change.reason)
        lines.append(_say("side_note", side=_say(f"status.{change.status}"), text=text))
    return lines


def changed_operators(difference: Difference) -> pd.DataFrame:
    """Those shown to have changed and, where there was no test, those that differ by the minimum effect."""
    rows = difference.operators
    return rows[rows["verdict"].isin(CHANGED) | (rows["cause"] != "")]


def digest_tables(difference: Difference, most: int) -> list[TextTable]:
    """The tables that have rows, each cut to `most`."""
    tables = {
        "parts": ("part base new change", _parts(difference), range(1, 4)),
        "account": ("marker mostly base new change", _account(difference), range(2, 5)),
        "operators": (
            "operator in_marker base new change calls verdict cause",
            _operators(difference),
            range(2, 6),
        ),
        "changed": ("marker layer kind base new change interval verdict", _changed(difference), range(3, 7)),
        "settings": ("section key base new", _settings(difference), range(0)),
    }
    found = []
    for name, (columns, rows, number_columns) in tables.items():
        header = [_say(column if column in SIDES else f"column.{column}") for column in columns.split()]
        footer = _say("more", count=len(rows) - most) if len(rows) > most else None
        if rows:
            found.append(TextTable(_say(name), header, rows[:most], number_columns, footer))
    return found


def _parts(difference: Difference) -> list[list[Text]]:
    rows = _sizeable(difference, difference.account.parts)
    return [[_say(f"part.{row['part']}"), *_times(row)] for row in rows]


def _account(difference: Difference) -> list[list[Text]]:
    markers = difference.account.markers
    if (markers["name"] == "").all():
        return []
    rows = _sizeable(difference, markers)
    return [[row["name"] or _say("rest"), _say(f"part.{row['part']}"), *_times(row)] for row in rows]


def _sizeable(difference: Difference, table: pd.DataFrame) -> list[Row]:
    sizes = table["change"].abs()
    return table[sizes > _LEAST_SHARE * sizes.max()].to_dict("records") if difference.has_change else []


def _times(row: Row) -> list[Text]:
    return [duration_text(row["base"]), duration_text(row["new"]), signed_duration(row["change"])]


def signed_duration(change: float) -> str:
    return ("+" if change > 0 else "") + duration_text(change)


def _operators(difference: Difference) -> list[list[Text]]:
    return [
        [
            f"{row['role']}/{row['operator']}" if row["role"] else row["operator"],
            row["marker"],
            duration_text(row["base"]),
            duration_text(row["new"]),
            percent_text(row["percent"]),
            f"{_calls(row['base_calls'])} → {_calls(row['new_calls'])}",
            _say(f"verdict.{row['verdict']}"),
            row["cause"] and _say(f"cause.{row['cause']}"),
        ]
        for row in changed_operators(difference).to_dict("records")
    ]


def _calls(mean: float) -> str:
    return "0" if math.isnan(mean) else f"{round(mean, 1):g}"


def _changed(difference: Difference) -> list[list[Text]]:
    """A row per marker, for the layer in which it changed most. Work leads, as waiting follows from it."""
    rows = changed_markers(difference).sort_values("waiting", kind="stable")
    layers = shown_layers(difference)
    return [
        [
            row["name"],
            layers[row["layer"]],
            _say("kind.waiting" if row["waiting"] else "kind.work"),
            duration_text(row["base"]),
            duration_text(row["new"]),
            percent_text(row["percent"]),
            _interval(row),
            _say(f"verdict.{row['verdict']}"),
        ]
        for row in rows.to_dict("records")
    ]


def changed_markers(difference: Difference) -> pd.DataFrame:
    """As `changed_operators`, each name in the layer where it changed most."""
    rows = difference.markers
    differs_untested = (rows["verdict"] == UNTESTED) & (rows["percent"].abs() >= difference.min_effect)
    return rows[rows["verdict"].isin(CHANGED) | differs_untested].drop_duplicates("name")


def _interval(row: Row) -> Text:
    if math.isnan(row["low"]):
        return ""
    return _say("interval", low=percent_text(row["low"]), high=percent_text(row["high"]))


def _settings(difference: Difference) -> list[list[Text]]:
    return [
        [_section_name(change.section), change.key, setting_text(change.base), setting_text(change.new)]
        for change in difference.settings
    ]


def setting_text(value: str | None) -> Text:
    if not value:
        return _say("absent")
    return value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}…"


def _section_name(section: str) -> Text:
    return Message(f"page.section_{section}") if f"section_{section}" in catalog("page") else section


def _say(name: str, /, **values: object) -> Message:
    return Message(f"compare.{name}", **values)
