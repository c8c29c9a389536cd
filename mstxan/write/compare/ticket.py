"""ticket.md of a comparison: the verdict and what changed, ready to paste."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from mstxan.model.comparison import Difference
from mstxan.text import Message
from mstxan.write.compare.digest import digest_tables, finding_lines, other_job_lines, side_lines
from mstxan.write.markdown import bullets, code_block, escape, write_markdown

_MOST_ROWS = 10
_MOST_PROBLEMS = 10


def write_ticket(path: Path, difference: Difference, command: str, lang: str) -> None:
    write_markdown(path, _blocks(difference, command, lang))


def _blocks(difference: Difference, command: str, lang: str) -> Iterator[str]:
    yield f"# mstxan: {Message('compare.title').render(lang)}"
    if difference.simulated:
        yield f"> {Message('page.simulated').render(lang)}"
    yield f"**{escape(difference.headline.render(lang))}**"
    if difference.gate:
        yield escape(difference.gate.reason.render(lang))
    lines = other_job_lines(difference) + side_lines(difference) + finding_lines(difference)
    yield bullets(line.render(lang) for line in lines)
    for table in digest_tables(difference, _MOST_ROWS):
        yield table.markdown(lang)
    sections = {
        "advice": bullets(advice.render(lang) for advice in difference.advice),
        "notes": bullets(note.render(lang) for note in difference.notes),
        "problems": bullets(_problems(difference, lang)),
        "reproduce": code_block(command) if command else "",
    }
    for name, body in sections.items():
        if body:
            title = Message(f"compare.{name}").render(lang)
            yield f"## {title}\n\n{body}"


def _problems(difference: Difference, lang: str) -> Iterator[str]:
    for problem in difference.problems[:_MOST_PROBLEMS]:
        yield f"{problem.path}: {problem.message.render(lang)} {problem.message.remedy.render(lang)}"
    left_out = len(difference.problems) - _MOST_PROBLEMS
    if left_out > 0:
        yield Message("compare.more", count=left_out).render(lang)
