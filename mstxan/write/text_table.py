"""A titled table that is printed in the terminal and written to a ticket."""

from __future__ import annotations

from dataclasses import dataclass

from mstxan.text import Message, Text, rendered
from mstxan.write.markdown import table


@dataclass(frozen=True)
class TextTable:
    title: Message
    header: list[Message]
    rows: list[list[Text]]
    number_columns: range
    footer: Message | None = None

    def markdown(self, lang: str) -> str:
        header = [name.render(lang) for name in self.header]
        rows = [[rendered(cell, lang) for cell in row] for row in self.rows]
        blocks = [f"## {self.title.render(lang)}", table(header, rows, right=self.number_columns)]
        if self.footer:
            blocks.append(self.footer.render(lang))
        return "\n\n".join(blocks)
