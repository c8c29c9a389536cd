"""Telling mstxan's earlier output from a user's file of the same name.

It goes by what a file starts with, so it holds for every release, and for folders that were copied or moved.
"""

from __future__ import annotations

import codecs
import json
import re
from pathlib import Path

_HEAD_BYTES = 4_096
# A table with fewer columns in common could be anyone's.
_FEWEST_SHARED_COLUMNS = 4
_JSON_KEYS_COMPARED = 3
_JSON_KEY = re.compile(rb'"([^"]*)"\s*:')
_TICKET_TITLE = "# (mstxan: .*|Training performance report|训练性能问题报告)"
_SIGNATURES = {
    ".html": re.compile("(?s).*<title>[^<]* · mstxan</title>".encode()),
    ".md": re.compile(rf"{_TICKET_TITLE}\r?\n\r?\n(\*\*|> )".encode()),
    ".json": re.compile(
        rb'\{\s*"format": \d+,\s*"(version|headline)": ".*",\s*"(simulated|input)":'
        rb'|\{\s*"format": \d+,\s*"checksums": \['
        rb'|\{"displayTimeUnit":"ns","otherData":\{"clocks":'
    ),
    ".jsonl": re.compile(rb'\{"pack":0,'),
}
# These start alike whoever wrote them, so they count only for a file that mstxan is known to have written.
_WEAK_SIGNATURES = {".csv": codecs.BOM_UTF8, ".parquet": b"PAR1"}


def is_earlier_version(old: Path, new: Path, *, listed: bool) -> bool:
    """Whether `old` is mstxan's own, given the file that would replace it.

    `listed` says that an earlier output names it among its files.
    """
    old_head, new_head = _head(old), _head(new)
    if not old_head or has_signature(old):
        return True
    if new.suffix == ".csv":
        return _has_same_columns(old_head, new_head)
    if new.suffix in (".json", ".jsonl"):
        return _first_keys(old_head) == _first_keys(new_head)
    return old_head == new_head or (listed and is_left_over(old))


def is_left_over(file: Path) -> bool:
    """Whether a file that an earlier run may have written still looks like mstxan's own."""
    start = _WEAK_SIGNATURES.get(file.suffix)
    return has_signature(file) if start is None else _head(file).startswith(start)


def has_signature(file: Path) -> bool:
    signature = _SIGNATURES.get(file.suffix)
    return bool(signature and signature.match(_head(file)))


def listed_files(index: Path) -> set[str]:
    """The names under `files` in a JSON file of mstxan's, such as `summary.json`."""
    try:
        names = json.loads(index.read_bytes())["files"] if has_signature(index) else []
        return {name for name in names if isinstance(name, str)}
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return set()


def _has_same_columns(old_head: bytes, new_head: bytes) -> bool:
    """Releases add columns, and never rename or remove one."""
    if old_head.startswith(codecs.BOM_UTF8) != new_head.startswith(codecs.BOM_UTF8):
        return False
    old, new = _columns(old_head), _columns(new_head)
    return old == new or (old < new and len(old) >= _FEWEST_SHARED_COLUMNS)


def _columns(head: bytes) -> set[bytes]:
    header = head.removeprefix(codecs.BOM_UTF8).partition(b"\n")[0]
    return set(header.rstrip(b"\r").split(b","))


def _first_keys(head: bytes) -> list[bytes]:
    return _JSON_KEY.findall(head)[:_JSON_KEYS_COMPARED]


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)
