"""The short form of a comparison, which the terminal and ticket.md both show."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from mstxan.model.comparison import Difference, percent_text
from mstxan.model.run import LAYERS, layer_name
from mstxan.text import Message, catalog, duration_text
from mstxan.write.compare.tables import LAYER_NAMES
from mstxan.write.markdown import bullets, code_block, escape, table

Text = Message | str
_LEAST_SHARE = 0.01
"""Of the largest part of the change; smaller parts are not worth a line."""
_LONGEST_VALUE = 120
_MOST_ROWS = 10


@dataclass(frozen=True)
class Section:
    title: Message
    header: list[Message]
    rows: list[list[Text]]
    right: range
    """The columns that hold numbers."""
    left_out: int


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


def finding_lines(difference: Difference) -> list[Message]:
    return [
        _say("side_note", side=_say(f"status.{change.status}"), text=change.finding.title)
        for change in difference.findings
    ]


def sections(difference: Difference, most: int = _MOST_ROWS) -> list[Section]:
    """The tables that have rows, each cut to `most`."""
    tables = {
        "account": ("marker kind base new change", _account(difference), range(2, 5)),
        "changed": ("marker layer kind base new change interval verdict", _changed(difference), range(3, 7)),
        "settings": ("section key base new", _settings(difference), range(0)),
    }
    return [
        Section(
            _say(name),
            [
                _say(column if column in difference.sides else f"column.{column}")
                for column in columns.split()
            ],
            rows[:most],
            right,
            max(len(rows) - most, 0),
        )
        for name, (columns, rows, right) in tables.items()
        if rows
    ]


def write_ticket(path: Path, difference: Difference, command: str, lang: str) -> None:
    def text(item: Text) -> str:
        return item.render(lang) if isinstance(item, Message) else item

    blocks = [f"# mstxan: {text(_say('title'))}"]
    blocks += [f"> {text(Message('page.simulated'))}"] * difference.simulated
    blocks.append(f"**{escape(text(difference.headline))}**")
    blocks += [escape(text(difference.gate.reason))] if difference.gate else []
    blocks.append(bullets(map(text, side_lines(difference) + finding_lines(difference))))
    for section in sections(difference):
        rows = [list(map(text, row)) for row in section.rows]
        blocks += [
            f"## {text(section.title)}",
            table(list(map(text, section.header)), rows, right=section.right),
        ]
        blocks += [text(_say("more", count=section.left_out))] if section.left_out else []
    problems = [f"{p.path}: {text(p.message)} {text(p.message.remedy)}" for p in difference.problems]
    if len(problems) > _MOST_ROWS:
        problems[_MOST_ROWS:] = [text(_say("more", count=len(problems) - _MOST_ROWS))]
    closing = {
        "advice": bullets(map(text, difference.advice)),
        "notes": bullets(map(text, difference.notes)),
        "problems": bullets(problems),
        "reproduce": code_block(command) if command else "",
    }
    blocks += [f"## {text(_say(name))}\n\n{body}" for name, body in closing.items() if body]
    path.write_bytes(("\n\n".join(blocks) + "\n").encode(errors="backslashreplace"))


def _account(difference: Difference) -> list[list[Text]]:
    parts = difference.account
    if (
        difference.step_time.verdict == "same"
        and difference.markers["verdict"].isin(["same", "inconclusive"]).all()
    ):
        return []
    parts = parts[parts["change"].abs() > _LEAST_SHARE * parts["change"].abs().max()]
    return [
        [
            *((_say("rest"), "") if row["kind"] == "rest" else (row["name"], _say(f"kind.{row['kind']}"))),
            duration_text(row["base"]),
            duration_text(row["new"]),
            "+" * (row["change"] > 0) + duration_text(row["change"]),
        ]
        for row in parts.to_dict("records")
    ]


def _changed(difference: Difference) -> list[list[Text]]:
    """A row per marker, for the layer in which it changed most. Work leads, as waiting follows from it."""
    rows = difference.markers[~difference.markers["verdict"].isin(["same", "inconclusive"])]
    layers = shown_layers(difference)
    return [
        [
            row["name"],
            layers[row["layer"]],
            _say("kind.waiting" if row["waiting"] else "kind.work"),
            duration_text(row["base"]),
            duration_text(row["new"]),
            percent_text(row["percent"]),
            percent_text(row["low"])
            and _say("interval", low=percent_text(row["low"]), high=percent_text(row["high"])),
            _say(f"verdict.{row['verdict']}"),
        ]
        for row in rows.drop_duplicates("name").sort_values("waiting", kind="stable").to_dict("records")
    ]


def _settings(difference: Difference) -> list[list[Text]]:
    def shown(value: str | None) -> Text:
        if value is None:
            return _say("absent")
        return value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}…"

    rows = difference.settings.itertuples(index=False)
    return [[_section_name(section), *map(shown, rest)] for section, *rest in rows]


def _section_name(section: str) -> Text:
    return Message(f"page.section_{section}") if f"section_{section}" in catalog("page") else section


def _say(name: str, /, **values: object) -> Message:
    return Message(f"compare.{name}", **values)
