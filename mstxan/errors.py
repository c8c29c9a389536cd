"""The two ways in which things go wrong: an error ends the work, a problem is reported beside results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mstxan.text import Message

_MOST_PROBLEMS_SHOWN = 10
"""A thousand ranks can fail alike. `MstxanError.problems` still has them all."""


@dataclass(frozen=True)
class Problem:
    """Something that cost part of the results. `message.remedy` says what to do."""

    message: Message
    path: str = ""
    rank: int | None = None

    def as_dict(self, lang: str = "en") -> dict[str, str | int | None]:
        return {
            "path": self.path,
            "rank": self.rank,
            "reason": self.message.render(lang),
            "remedy": self.message.remedy.render(lang),
        }


class MstxanError(Exception):
    """Wrong usage or unusable input. Its text gives the cause and the remedy."""

    def __init__(self, message: Message, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message, problems)
        self.message = message
        self.problems = problems

    def __str__(self) -> str:
        lines = [f"{self.message} {self.message.remedy}"]
        for problem in self.problems[:_MOST_PROBLEMS_SHOWN]:
            lines.append(f"{problem.path}: {problem.message} {problem.message.remedy}")
        return "\n".join(lines)
