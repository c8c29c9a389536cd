"""Checking arguments, and spelling them as a command line."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mstxan.errors import MstxanError
from mstxan.model.selection import Numbers
from mstxan.model.table import encodable
from mstxan.text import Message

PathLike = str | os.PathLike[str]
Text = str | re.Pattern[str]
Several = Text | Iterable[Text] | None
Selection = str | int | Iterable[int] | None


def as_paths(given: PathLike | Iterable[PathLike] | None) -> list[Path]:
    one_or_more = [given] if isinstance(given, str | os.PathLike) else given or ()
    return [Path(os.path.expanduser(path)) for path in one_or_more]  # noqa: PTH111 (never raises)


def as_texts(given: Several) -> list[str]:
    one_or_more = [given] if isinstance(given, str | re.Pattern) else given or ()
    return [text if isinstance(text, str) else _source_of(text) for text in one_or_more]


def _source_of(pattern: re.Pattern[str]) -> str:
    flags = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
    letters = "".join(letter for letter, flag in flags.items() if pattern.flags & flag)
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern


def as_numbers(given: Selection, option: str) -> Numbers | None:
    return None if given is None else Numbers.parse(given, option)


def as_pattern(text: str, option: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise MstxanError(Message("options.regex", option=option, given=text, cause=error)) from None


def as_one_pattern(texts: Sequence[str], option: str) -> re.Pattern[str] | None:
    """A pattern that matches wherever any of them does."""
    patterns = [as_pattern(text, option) for text in texts]
    if len(patterns) > 1:
        # A leading (?i) may not stand in the middle of a pattern, so it becomes (?i:…).
        scoped = (re.sub(r"^(?:\(\?([aimsx]+)\))?", r"(?\1:", text, count=1) + ")" for text in texts)
        return as_pattern("|".join(scoped), option)
    return patterns[0] if patterns else None


def as_rename(rule: str) -> tuple[re.Pattern[str], str]:
    regex, _, name = rule.rpartition("=")
    if not regex or not name:
        raise MstxanError(Message("options.rename", given=rule))
    pattern = as_pattern(regex, "--rename")
    try:
        pattern.sub(name, "")
    except (re.error, IndexError):
        raise MstxanError(Message("options.rename", given=rule)) from None
    return pattern, name


def one_of(value: str, choices: Sequence[str], option: str) -> str:
    if value not in choices:
        raise MstxanError(Message("options.choice", option=option, given=value, choices=", ".join(choices)))
    return value


def positive(value: int | None, option: str) -> int | None:
    if value is not None and value < 1:
        raise MstxanError(Message("options.positive", option=option, given=value))
    return value


def command_line(command: str, paths: Sequence[Path], options: Mapping[str, object]) -> str:
    words = [
        "mstxan",
        command,
        *(f"./{path}" if str(path).startswith("-") else str(path) for path in paths),
    ]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value:
            words += [
                word for item in (value if isinstance(value, list) else [value]) for word in (flag, str(item))
            ]
    return encodable(shlex.join(words))
