"""Sentences for people, kept as a key and its values until a language is chosen."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from functools import cache, reduce
from pathlib import Path

LANGUAGES = ("en", "zh")
_INSTALLED = Path(__file__).with_name("templates")
TEMPLATES = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[1] / "templates"
"""Inside the package once installed, and beside it in a checkout, which may shadow an installed copy."""


@cache
def catalog(topic: str) -> dict[str, dict[str, str]]:
    """The entries of `templates/text/<topic>.json`: name -> language -> sentence."""
    path = TEMPLATES / "text" / f"{topic}.json"
    entries: dict[str, dict[str, str]] = json.loads(path.read_bytes())
    return entries


class Message:
    """The sentence `topic.name` with the values for its `{placeholders}`, which may be messages too."""

    def __init__(self, key: str, /, **values: object) -> None:
        self.key = key
        self.values = values

    def render(self, lang: str = "en") -> str:
        topic, name = self.key.split(".", 1)
        sentence = catalog(topic)[name][lang]
        values = {
            placeholder: value.render(lang) if isinstance(value, Message) else value
            for placeholder, value in self.values.items()
        }
        return sentence.format_map(values)

    def translations(self) -> dict[str, str]:
        return {lang: self.render(lang) for lang in LANGUAGES}

    @property
    def remedy(self) -> Message:
        """What to do about it: the entry `<key>.remedy`, with the same values."""
        return Message(f"{self.key}.remedy", **self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.key, self.values) == (other.key, other.values)

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"Message({self.key!r}, {self.values!r})"


Text = Message | str
"""A sentence, or what reads the same in every language, such as a name or a number."""


def rendered(text: Text, lang: str) -> str:
    return text.render(lang) if isinstance(text, Message) else text


def paragraph(*sentences: Message | None) -> Message:
    """The sentences in a row, spaced as each language does it. None is skipped."""
    return reduce(
        lambda first, second: Message("findings.sentences", first=first, second=second),
        filter(None, sentences),
    )


def default_language() -> str:
    locale = os.environ.get("LC_ALL") or os.environ.get("LC_MESSAGES") or os.environ.get("LANG", "")
    return "zh" if locale.startswith("zh") else "en"


def duration_text(nanoseconds: float) -> str:
    """A duration in the unit that suits it; empty when unmeasured."""
    if math.isnan(nanoseconds):
        return ""
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(nanoseconds) >= size:
            value = nanoseconds / size
            decimals = 2 if abs(value) < 10 else 1
            return f"{value:.{decimals}f} {unit}"
    return f"{nanoseconds:.0f} ns"


def numbers_text(numbers: Iterable[int], most: int | None = 12) -> str:
    """Whole numbers the way `--ranks` takes them, `0-7,12`, cut after `most` runs."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        # A negative number starts no run, since `-1-3` would be hard to read.
        if runs and number == runs[-1][1] + 1 and number > 0:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:most]]
    if len(shown) < len(runs):
        shown.append("…")
    return ",".join(shown)


def names_text(names: Iterable[str], most: int = 20) -> str:
    """Names in the order given, without repeats, cut after `most`."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(distinct[:most])
    left_out = len(distinct) - most
    return f"{shown}, … (+{left_out})" if left_out > 0 else shown
