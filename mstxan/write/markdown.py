"""Markdown in which users' text stays text."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")
"""Control characters, line separators, and the marks that reverse the direction of text."""
_MARKUP = re.compile(
    r"""[\\`*\[\]|~$]             # markup anywhere
    | (?<![^\W_])_ | _(?![^\W_])  # inside a word an underscore is no emphasis
    | ^[-+=\#] | (?<=\s)\#        # lists, headings and references
    | :(?=//) | (?<=www)\.        # bare links
    """,
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")
# Trackers turn `@name` into a mention that notifies someone; a word joiner after the sign prevents it.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u2060"})


def write_markdown(path: Path, blocks: Iterable[str]) -> None:
    text = "\n\n".join(blocks) + "\n"
    path.write_bytes(text.encode(errors="backslashreplace"))


def escape(text: object) -> str:
    """One line that shows `text` as it is, in a paragraph, a heading, a list or a table cell."""
    line = _CONTROLS.sub(" ", str(text)).strip()
    line = _MARKUP.sub(r"\\\g<0>", line)
    line = _LIST_NUMBER.sub(r"\1\\\2", line)
    return line.translate(_ENTITIES)


def code_block(text: str) -> str:
    """`text` in a fence longer than any that it holds."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}\n{text}\n{fence}"


def bullets(items: Iterable[object]) -> str:
    return "\n".join(f"- {escape(item)}" for item in items)


def table(header: Sequence[object], rows: Iterable[Sequence[object]], *, right: Collection[int] = ()) -> str:
    """A table of escaped cells. `right` numbers the columns to align right."""
    rule = ["---:" if column in right else "---" for column in range(len(header))]
    lines = [map(escape, header), rule, *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
