"""Which columns of a record make a sample, and how they are measured."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mstxan.errors import MstxanError
from mstxan.packing import cells
from mstxan.read.sheet_header import column_key
from mstxan.text import Message, names_text

Record = Mapping[str, Any]

BARE = ""
"""The column of a record that is a bare value."""
LENGTH_COLUMNS = (
    *("num_tokens", "n_tokens", "token_count", "token_length", "token_len", "total_tokens", "token数"),
    *("length", "lengths", "len", "seq_len", "seq_length", "sequence_length", "input_length", "input_len"),
    *("长度", "序列长度"),
)
_ID_COLUMNS = ("input_ids", "token_ids", "tokens")
_MASK = "attention_mask"
_CONTEXT = ("system", "system_prompt", "tools")
_ANSWERS = ("output", "response", "completion", "answer")
# A kind, the columns that give it away, and all that it counts, in the order of a prompt.
_TEXT_LAYOUTS = (
    ("sharegpt", ("conversations", "conversation"), (*_CONTEXT, "conversations", "conversation")),
    ("messages", ("messages",), (*_CONTEXT, "messages")),
    ("alpaca", ("instruction",), (*_CONTEXT, "history", "instruction", "input", "context", *_ANSWERS)),
    ("text", ("text",), ("text",)),
    (
        "text",
        ("prompt", "question", "query", "input"),
        (*_CONTEXT, "history", "context", "prompt", "question", "query", "input", *_ANSWERS),
    ),
    *(("text", (name,), (name,)) for name in ("content", "document", "sentence", "文本", "内容")),
)
_STRUCTURED = ("history", "messages", "conversations", "conversation")
KNOWN_COLUMNS = (*LENGTH_COLUMNS, *_ID_COLUMNS, *(name for _, signs, _ in _TEXT_LAYOUTS for name in signs))


@dataclass(frozen=True)
class Layout:
    kind: str
    columns: dict[str, str]
    """From the part that a column plays to its name in the file, where some may be absent."""

    @property
    def needs_tokenizer(self) -> bool:
        return self.kind not in ("length", "input_ids")

    def extract(self, record: Record) -> int | str:
        """A record's length, or the text that gives it. Raises ValueError if it has neither."""
        if record and record.keys().isdisjoint(self.columns.values()):
            if record.keys() == {BARE} and cells.is_missing(record[BARE]):
                return 0
            raise ValueError("none of the columns")
        if self.kind == "length":
            return cells.length_of(record.get(self.columns["length"]))
        if self.kind == "input_ids":
            return cells.count_ids(*map(record.get, self.columns.values()))
        pieces = []
        for part, name in self.columns.items():
            value = record.get(name)
            if part in _STRUCTURED:
                value = cells.structure(value)
            pieces += cells.pieces_of(cells.json_text(value) if part == "tools" else value)
        # Half an emoji, as JSON can spell it, is more than a tokenizer takes.
        return "\n".join(pieces).encode(errors="replace").decode() or 0


def choose_layout(
    columns: Sequence[str], head: Sequence[Record], asked: Sequence[str], *, prefer_text: bool
) -> Layout:
    """The layout of the `asked` columns, or else the one that the names and the first records suggest."""
    names = {column_key(name): name for name in reversed(columns)}

    def find(*wanted: str) -> list[str]:
        return [
            name if name in columns else names[column_key(name)]
            for name in wanted
            if column_key(name) in names
        ]

    def by_values(name: str) -> Layout:
        kind = _kind_of([record.get(name) for record in head], name)
        return Layout(kind, {kind: name} | ({_MASK: (*find(_MASK), _MASK)[0]} if kind == "input_ids" else {}))

    known = [
        Layout(kind, {part: (*find(part), part)[0] for part in parts})
        for kind, signs, parts in _TEXT_LAYOUTS
        if find(*signs)
    ]
    if list(columns) == [BARE]:
        return by_values(BARE)
    if absent := [name for name in asked if not find(name)]:
        raise MstxanError(Message("packing.no_column", column=absent[0], columns=names_text(columns)))
    if len(asked) > 1:
        return Layout(
            "text",
            {column_key(name) if column_key(name) in _STRUCTURED else name: name for name in find(*asked)},
        )
    if asked:
        return by_values(find(*asked)[0])

    counted = [
        layout for layout in map(by_values, find(*LENGTH_COLUMNS, *_ID_COLUMNS)) if not layout.needs_tokenizer
    ]
    if find(_MASK):
        # Beside padded ids, a length column tends to count the padding too.
        counted.sort(key=lambda layout: layout.kind != "input_ids")
    if layouts := (known + counted if prefer_text else counted + known):
        return layouts[0]
    if len(columns) == 1:
        return by_values(columns[0])
    texts = [layout for layout in map(by_values, columns) if layout.needs_tokenizer]
    if prefer_text and len(texts) == 1:
        return texts[0]
    raise MstxanError(Message("packing.no_layout", columns=names_text(columns)))


def _kind_of(values: list[Any], name: str) -> str:
    kinds = Counter(_value_kind(value) for value in values if not cells.is_missing(value))
    del kinds[None]
    if column_key(name) in map(column_key, LENGTH_COLUMNS) and (kinds["length"] or not kinds):
        return "length"
    if column_key(name) == column_key(_ID_COLUMNS[0]):
        return "input_ids"
    return str(kinds.most_common(1)[0][0]) if kinds else "text"


def _value_kind(value: Any) -> str | None:
    if cells.is_number(value):
        return "length"
    try:
        return "input_ids" if cells.count_ids(value) else None
    except (ValueError, OverflowError):
        turns = isinstance(value, list) or (isinstance(value, str) and value.lstrip().startswith("[{"))
        return "messages" if turns else "text"
