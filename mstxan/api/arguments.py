"""Checking arguments, and spelling them as a command line."""

from __future__ import annotations

import math
import os
import re
import shlex
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import SupportsInt

from mstxan.errors import MstxanError
from mstxan.model.selection import Numbers
from mstxan.model.table import encodable
from mstxan.text import Message, numbers_text

PathLike = str | os.PathLike[str]
Text = str | re.Pattern[str]
Several = Text | Iterable[Text] | None
Selection = str | int | Iterable[int | str] | None


def as_paths(given: PathLike | Iterable[PathLike] | None) -> list[Path]:
    paths = []
    for item in _items(given):
        if not isinstance(item, str | bytes | os.PathLike):
            raise MstxanError(Message("options.not_a_path", given=repr(item)))
        paths.append(Path(os.path.expanduser(os.fsdecode(item))))  # noqa: PTH111 (never raises)
    return paths


def as_texts(given: Several) -> list[str]:
    texts = []
    for item in _items(given):
        if isinstance(item, re.Pattern):
            texts.append(_source_of(item))
        elif isinstance(item, str):
            texts.append(str(item))
        else:
            raise MstxanError(Message("options.not_text", given=repr(item)))
    return texts


def _items(given: object) -> list[object]:
    """The values in a list, an array, a Series or the like, at any depth; or else the one value given."""
    if hasattr(given, "tolist"):
        given = given.tolist()
    if given is None:
        return []
    if isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable):
        return [given]
    return [item for part in given for item in _items(part)]


def _whole(value: object) -> int | None:
    """The value as a Python int, if it is a whole number of any type or the text of one."""
    try:
        number = int(value) if isinstance(value, str | SupportsInt) else None
    except (TypeError, ValueError, OverflowError):
        return None
    return number if isinstance(value, str) or number == value else None


def _source_of(pattern: re.Pattern[str]) -> str:
    flags = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
    letters = "".join(letter for letter, flag in flags.items() if pattern.flags & flag)
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern


def as_numbers(given: Selection, option: str) -> Numbers | None:
    if given is None:
        return None
    numbers, texts = [], []
    for item in _items(given):
        if isinstance(item, str) or (number := _whole(item)) is None:
            texts.append(str(item))
        else:
            numbers.append(number)
    if numbers:
        texts.append(numbers_text(numbers, most=None))
    return Numbers.parse(",".join(texts), option)


def as_pattern(text: Text, option: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, RecursionError, OverflowError, TypeError) as error:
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


def what_if_texts(given: Several | Mapping[str, float]) -> list[str]:
    """Each as `REGEX=FACTOR`, which may also be given as a mapping from the one to the other."""
    if isinstance(given, Mapping):
        return [f"{text}={factor}" for pattern, factor in given.items() for text in as_texts(pattern)]
    return as_texts(given)


def as_what_if(change: str) -> tuple[str, re.Pattern[str], float]:
    """`REGEX=FACTOR` as it was given, its pattern and its factor."""
    # A Chinese keyboard types a full-width sign and digits.
    split = max(change.rfind("="), change.rfind("＝"))
    try:
        factor = float(unicodedata.normalize("NFKC", change[split + 1 :]))
    except ValueError:
        factor = math.nan
    if split < 1 or not 0 <= factor < math.inf:
        raise MstxanError(Message("options.what_if", given=change))
    return change, as_pattern(change[:split], "--what-if"), factor


def one_of(value: str, choices: Sequence[str], option: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise MstxanError(Message("options.choice", option=option, given=value, choices=", ".join(choices)))
    return str(value)


def positive(value: int | None, option: str) -> int | None:
    if value is None:
        return None
    number = _whole(value)
    if number is None or number < 1:
        raise MstxanError(Message("options.positive", option=option, given=value))
    return number


def command_line(command: str, paths: Sequence[Path], options: Mapping[str, object]) -> str:
    """An option that is false or empty is left out, and a list repeats its flag."""
    words = ["mstxan", command]
    words += [f"./{path}" if str(path).startswith("-") else str(path) for path in paths]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for item in _items(value):
            if item is True:
                words.append(flag)
            elif isinstance(item, re.Pattern):
                words += [flag, _source_of(item)]
            elif item:
                words += [flag, str(item)]
    return encodable(shlex.join(words))
