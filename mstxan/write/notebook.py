"""A result as a notebook shows it: the verdict and the main chart, in HTML with no script and no request."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from mstxan.analysis.time_shares import mean_step
from mstxan.model.comparison import Difference
from mstxan.model.diagnosis import Bottleneck, Diagnosis, Finding
from mstxan.model.run import Run
from mstxan.model.table import encodable
from mstxan.text import TEMPLATES, Message, duration_text, paragraph
from mstxan.write.cause_order import ranked_causes
from mstxan.write.compare import digest
from mstxan.write.report.rank_steps import drawn_parts
from mstxan.write.tone import verdict_tone

# As in templates/page/theme.css. They read well on a light and on a dark background.
_TONE_COLOURS = {"warning": "#d55e00", "good": "#00855f", "info": "#0b6bb0"}
_PART_COLOURS = {
    "compute": "#0072b2",
    "other": "#7cc0e8",
    "input": "#cc79a7",
    "idle": "#aab4c0",
    "transfer": "#00855f",
    "waiting": "#e69f00",
}
_MOST_POINTS = 5
_MOST_BARS = 8


@dataclass(frozen=True)
class Bar:
    label: str
    value: str
    colour: str
    width: float
    """A share of the chart's width, as is `start`."""
    start: float = 0


@dataclass(frozen=True)
class Bars:
    title: str
    bars: list[Bar]


@dataclass(frozen=True)
class Card:
    verdict: str
    colour: str
    simulated: str
    points: Sequence[str]
    remarks: Sequence[str]
    stacks: Sequence[Bars] = ()
    changes: Bars | None = None


def analysis_html(run: Run, diagnosis: Diagnosis, lang: str) -> str:
    remarks = [Message("report.rough.meaning")] if diagnosis.rough else []
    if run.problems:
        remarks.append(Message("report.problem_alert", count=len(run.problems)))
    card = Card(
        verdict=diagnosis.verdict.render(lang),
        colour=_TONE_COLOURS[verdict_tone(run, diagnosis)],
        simulated=Message("page.simulated").render(lang) if run.simulated else "",
        points=_first_few([_in_brief(cause) for cause in ranked_causes(run, diagnosis)], lang),
        remarks=_first_few([*remarks, *diagnosis.unjudged], lang),
        stacks=_step_bars(run, lang),
    )
    return _rendered(card)


def comparison_html(difference: Difference, lang: str) -> str:
    lines = digest.other_job_lines(difference) + digest.finding_lines(difference)
    gate = [difference.gate.reason] if difference.gate else []
    card = Card(
        verdict=difference.headline.render(lang),
        colour=_TONE_COLOURS[digest.tone(difference)],
        simulated=Message("page.simulated").render(lang) if difference.simulated else "",
        points=_first_few([*gate, *lines], lang),
        remarks=_first_few(difference.advice, lang),
        changes=_change_bars(difference, lang),
    )
    return _rendered(card)


def _in_brief(cause: Finding | Bottleneck) -> Message:
    """A bottleneck goes without its evidence, as the chart shows that."""
    if isinstance(cause, Finding):
        return cause.text
    return paragraph(cause.title, cause.advice)


def _first_few(messages: Sequence[Message], lang: str) -> list[str]:
    shown = list(messages[:_MOST_POINTS])
    if len(messages) > len(shown):
        shown.append(Message("report.more", count=len(messages) - len(shown)))
    return [message.render(lang) for message in shown]


def _step_bars(run: Run, lang: str) -> list[Bars]:
    """Each role's mean step."""
    stacks = []
    for role, parts in drawn_parts(mean_step(run)).iterrows():
        whole = parts.sum()
        is_split = not math.isnan(parts["waiting"])
        bars = []
        for part, time in parts[parts > 0].items():
            name = "communication" if part == "transfer" and not is_split else part
            value = f"{time / whole:.1%} ({duration_text(time)})"
            bars.append(
                Bar(Message(f"page.part_{name}").render(lang), value, _PART_COLOURS[str(part)], time / whole)
            )
        title = Message(
            "report.mean_step_of" if role else "report.mean_step", role=role, time=duration_text(whole)
        )
        stacks.append(Bars(title.render(lang), bars))
    return [stack for stack in stacks if stack.bars]


def _change_bars(difference: Difference, lang: str) -> Bars | None:
    """The largest changes in the parts of a step, to the right of zero if slower."""
    if not difference.has_change:
        return None
    markers = difference.account.markers
    account = markers[markers["change"].abs() > 0]
    changes = [
        (name or Message("compare.rest").render(lang), change)
        for name, change in zip(account["name"], account["change"], strict=True)
    ]
    if not changes:
        return None
    if len(changes) > _MOST_BARS:
        others = sum(change for _, change in changes[_MOST_BARS:])
        changes = [*changes[:_MOST_BARS], (Message("compare.account.others").render(lang), others)]
    lowest = min(0, *(change for _, change in changes))
    extent = max(0, *(change for _, change in changes)) - lowest
    bars = [
        Bar(
            label=name,
            value=("+" if change > 0 else "") + duration_text(change),
            colour=_TONE_COLOURS["warning" if change > 0 else "good"],
            width=abs(change) / extent,
            start=(min(change, 0) - lowest) / extent,
        )
        for name, change in changes
    ]
    return Bars(Message("compare.account").render(lang), bars)


def _rendered(card: Card) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string((TEMPLATES / "notebook" / "card.html.j2").read_text("utf-8"))
    return encodable(template.render(card=card))
