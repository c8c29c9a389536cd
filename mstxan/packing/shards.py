"""Which files of a folder hold its data set, and in what order."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from mstxan.errors import MstxanError, Problem
from mstxan.text import Message, names_text

_DATA_SUFFIX = re.compile(r"\.(parquet|arrow|jsonl?|ndjson|csv|tsv|txt)(\.gz)?$", re.IGNORECASE)
# Spark and `split` number their files, and give them no suffix.
_NUMBERED = re.compile(r"[^.]*\d(\.gz)?")
# What the hub, `save_to_disk` and other tools put beside the data.
_ABOUT_THE_DATA = re.compile(
    r"readme.*|licen[sc]e.*|notice|requirements|(md5|sha\d*|check)sums?|dataset_(infos?|dict)|state|config"
    r"|meta(data)?|manifest|index|stat(istic)?s|tokenizer(_config)?|vocab|merges|special_tokens_map",
    re.IGNORECASE,
)
_OWN_OUTPUT = ("packing.html", "packing.json", "packing.csv", "packing_plan.jsonl")
_TRAINING_SPLIT = frozenset({"train", "training"})
_OTHER_SPLITS = frozenset({"test", "validation", "valid", "val", "dev", "eval"})
_MOST_NAMED = 8


@dataclass(frozen=True)
class ShardListing:
    names: list[str]
    """Paths from the folder, in reading order."""
    notes: list[Message]
    problems: list[Problem]


def list_shards(folder: Path) -> ShardListing:
    """The data files at any depth, in the order of their names. The notes name every other file."""
    problems: list[Problem] = []
    names = sorted(_files_under(folder, problems), key=_natural_order)
    data = [name for name in names if _is_data(name)]
    training = _without_other_splits(data)
    shards = _one_per_stem(training)
    if not shards:
        raise MstxanError(Message("packing.no_shards", path=folder), problems)

    notes = []
    for reason, before, after in (
        ("not_data", names, data),
        ("split", data, training),
        ("twin", training, shards),
    ):
        if skipped := sorted(set(before) - set(after), key=_natural_order):
            notes.append(Message(f"packing.skipped_{reason}", files=names_text(skipped, _MOST_NAMED)))
    return ShardListing(shards, notes, problems)


def _files_under(folder: Path, problems: list[Problem]) -> Iterator[str]:
    def report(error: OSError) -> None:
        name = os.path.relpath(error.filename, folder)
        problems.append(Problem(Message("sheet.unreadable", file=name, cause=error.strerror), name))

    visited = set()
    for parent, subfolders, files in os.walk(folder, onerror=report, followlinks=True):
        visited.add(os.path.realpath(parent))
        # Two links may lead to one folder, or in a circle.
        targets = {os.path.realpath(Path(parent, name)): name for name in sorted(subfolders, reverse=True)}
        subfolders[:] = sorted(
            name for real, name in targets.items() if real not in visited and _is_visible(name)
        )
        visited.update(os.path.realpath(Path(parent, name)) for name in subfolders)

        own_output = _OWN_OUTPUT if "packing.html" in files else ()
        for name in files:
            if _is_visible(name) and name not in own_output:
                yield Path(parent, name).relative_to(folder).as_posix()


def _is_visible(name: str) -> bool:
    """Tools hide their own files with a dot or an underscore: `.cache`, `_SUCCESS`, `__MACOSX`."""
    return not name.startswith((".", "_"))


def _is_data(name: str) -> bool:
    file = PurePath(name).name
    if _ABOUT_THE_DATA.fullmatch(_DATA_SUFFIX.sub("", file)) or file.startswith("cache-"):
        return False
    return bool(_DATA_SUFFIX.search(file) or _NUMBERED.fullmatch(file))


def _without_other_splits(names: list[str]) -> list[str]:
    """Beside a training split, test and validation data are not trained on."""
    words = {name: set(re.findall("[a-z]+", name.lower())) for name in names}
    if not any(found & _TRAINING_SPLIT for found in words.values()):
        return names
    return [name for name in names if words[name] & _TRAINING_SPLIT or not words[name] & _OTHER_SPLITS]


def _one_per_stem(names: list[str]) -> list[str]:
    """`a.jsonl`, `a.jsonl.gz` and `a.parquet` are the same data."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(_DATA_SUFFIX.sub("", name), name)
    return list(first.values())


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """So that `part-2` comes before `part-10`."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name
