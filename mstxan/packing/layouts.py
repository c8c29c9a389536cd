"""Which columns of a record make a sample, and how they are measured."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mstxan.errors import MstxanError
from mstxan.packing import cells
from mstxan.read.sheets.header import column_key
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
_ROW_NUMBERS = ("id", "idx", "index", "序号", "编号")
_MASK = "attention_mask"
_CONTEXT = ("system", "system_prompt", "tools")
_ANSWERS = ("output", "response", "completion", "answer")
# Each has a kind, the columns that give it away, and all those that it counts, in the order of a prompt.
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
        text = "\n".join(pieces).encode(errors="replace").decode()
        return text or 0


def choose_layout(
    columns: Sequence[str], head: Sequence[Record], asked: Sequence[str], *, prefer_text: bool
) -> Layout:
    """The layout of the `asked` columns, or else the one that the names and the first records suggest."""
    chooser = _LayoutChooser(columns, head)
    if list(columns) == [BARE]:
        return chooser.of_column(BARE)
    return chooser.as_asked(asked) if asked else chooser.detected(prefer_text)


class _LayoutChooser:
    def __init__(self, columns: Sequence[str], head: Sequence[Record]) -> None:
        self._columns = columns
        self._head = head
        # Reversed, so that the first of two like names wins.
        self._by_key = {column_key(name): name for name in reversed(columns)}

    def as_asked(self, asked: Sequence[str]) -> Layout:
        for name in asked:
            if not self._present(name):
                raise MstxanError(
                    Message("packing.no_column", column=name, columns=names_text(self._columns))
                )
        names = self._present(*asked)
        if len(names) == 1:
            return self.of_column(names[0])
        parts = [column_key(name) if column_key(name) in _STRUCTURED else name for name in names]
        return Layout("text", dict(zip(parts, names, strict=True)))

    def detected(self, prefer_text: bool) -> Layout:
        texts, counts = self._text_layouts(), self._counted_layouts()
        by_name = texts + counts if prefer_text else counts + texts
        if by_name:
            return by_name[0]

        by_values = [self.of_column(name) for name in self._columns]
        if len(by_values) == 1 and column_key(self._columns[0]) not in _ROW_NUMBERS:
            return by_values[0]
        text_columns = [layout for layout in by_values if layout.needs_tokenizer]
        if prefer_text and len(text_columns) == 1:
            return text_columns[0]
        raise MstxanError(Message("packing.no_layout", columns=names_text(self._columns)))

    def of_column(self, name: str) -> Layout:
        """The layout that one column's values suggest."""
        kind = _kind_of([record.get(name) for record in self._head], name)
        if kind == "input_ids":
            return Layout(kind, {kind: name, _MASK: self._as_spelled(_MASK)})
        return Layout(kind, {kind: name})

    def _text_layouts(self) -> list[Layout]:
        return [
            Layout(kind, {part: self._as_spelled(part) for part in parts})
            for kind, signs, parts in _TEXT_LAYOUTS
            if self._present(*signs)
        ]

    def _counted_layouts(self) -> list[Layout]:
        """Those of columns that hold lengths or token ids, and so need no tokenizer."""
        candidates = map(self.of_column, self._present(*LENGTH_COLUMNS, *_ID_COLUMNS))
        layouts = [layout for layout in candidates if not layout.needs_tokenizer]
        if self._present(_MASK):
            # Beside padded ids, a length column tends to count the padding too.
            layouts.sort(key=lambda layout: layout.kind != "input_ids")
        return layouts

    def _present(self, *names: str) -> list[str]:
        """Those of the names that the file has, as it spells them."""
        return [self._as_spelled(name) for name in names if column_key(name) in self._by_key]

    def _as_spelled(self, name: str) -> str:
        return name if name in self._columns else self._by_key.get(column_key(name), name)


def _kind_of(values: list[Any], name: str) -> str:
    kinds = Counter(_value_kind(value) for value in values if not cells.is_missing(value))
    del kinds[None]
    is_named_as_length = column_key(name) in map(column_key, LENGTH_COLUMNS)
    if is_named_as_length and (kinds["length"] or not kinds):
        return "length"
    if column_key(name) == column_key(_ID_COLUMNS[0]):
        return "input_ids"
    if not kinds:
        return "text"
    commonest, _ = kinds.most_common(1)[0]
    return str(commonest)


def _value_kind(value: Any) -> str | None:
    if cells.is_number(value):
        return "length"
    try:
        return "input_ids" if cells.count_ids(value) else None
    except (ValueError, OverflowError):
        spells_turns = isinstance(value, str) and value.lstrip().startswith("[{")
        return "messages" if spells_turns or isinstance(value, list) else "text"
