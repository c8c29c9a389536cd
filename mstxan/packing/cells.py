"""One value of a record as a length, a count of token ids, or text. Anything else raises ValueError."""

from __future__ import annotations

import ast
import json
import math
import re
import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from mstxan.packing.positions import LONGEST_SEQUENCE
from mstxan.read.sheets import number_formats
from mstxan.read.text_file import json_value
from mstxan.text import Message

UNREADABLE = -1

_LONGEST_NUMBER = 40
# Digits, with any quotes around them, marks between them and an exponent.
_NUMBER = re.compile(r"""["'=\s]*[-+]?\d+([.,]\d+|[\s'_\u2019]\d{3})*([eE][-+]?\d+)?["\s]*""")
_SPACED_IDS = re.compile(r"[-\d\s,]*", re.ASCII)
# The keys under which the common chat formats keep a turn's text.
_TURN_TEXT = (
    "reasoning_content",
    "content",
    "value",
    "text",
    "system",
    "input",
    "output",
    "human",
    "assistant",
)
_TURN_CALLS = ("tool_calls", "function_call")


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_number(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) < _LONGEST_NUMBER and _NUMBER.fullmatch(value) is not None
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def length_of(value: Any) -> int | str:
    """The length, or its spelling for `SpelledLengths` to read."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return 0
    is_in_range = is_number(value) and 0 <= value <= LONGEST_SEQUENCE
    if not is_in_range or value % 1:
        raise ValueError("not a length")
    return int(value)


class SpelledLengths:
    """Reads lengths as spreadsheets spell them. As they are whole, `1,234` and `1.234` are both thousands."""

    def __init__(self, notes: list[Message]) -> None:
        self._notes = notes
        self._decimal_mark: str | None = None

    def __call__(self, texts: list[str]) -> list[int]:
        are_short = max(map(len, texts)) < len(str(LONGEST_SEQUENCE))
        if are_short and all(map(str.isdecimal, texts)):
            return list(map(int, texts))
        written = pa.array([text.encode(errors="replace") for text in texts], pa.string())
        cells = number_formats.tidied(written, "length (tokens)")
        if self._decimal_mark is None:
            self._decimal_mark = number_formats.decimal_mark([cells]) or self._guess_decimal_mark(cells)
        numbers, is_no_number = number_formats.plain(cells, self._decimal_mark or ".")
        values = numbers.cast(pa.float64()).fill_null(0).to_numpy()
        is_out_of_range = (values < 0) | (values > LONGEST_SEQUENCE)
        has_fraction = values % 1 != 0
        is_unreadable = is_no_number | is_out_of_range | has_fraction
        lengths: list[int] = np.where(is_unreadable, UNREADABLE, values).astype(np.int64).tolist()
        return lengths

    def _guess_decimal_mark(self, cells: pa.Array) -> str | None:
        row = number_formats.first_in_doubt(cells, ".,")
        if row is None:
            return None
        example = cells[row].as_py()
        # Three decimals on every cell are likelier than lengths that are all whole thousands.
        if all(cell.endswith(".000") for cell in cells.drop_null().to_pylist()):
            return "."
        self._notes.append(Message("packing.thousands", written=example, value=re.sub(r"\D", "", example)))
        return "," if "." in example else "."


def count_ids(ids: Any, mask: Any = None) -> int:
    """How many of the ids are real: those that the attention mask keeps, or all."""
    count = len(_integers(ids))
    if is_missing(mask):
        return count
    kept = _integers(mask)
    if len(kept) != count:
        raise ValueError("the mask does not match the ids")
    if isinstance(kept, np.ndarray):
        return int(np.count_nonzero(kept))
    return count - kept.count(0)


def _integers(value: Any) -> list[int] | np.ndarray[Any, Any]:
    if is_missing(value):
        return []
    if isinstance(value, str):
        inner = value.strip().lstrip("[").rstrip("]")
        # numpy prints arrays without commas. A cell that Excel cut at its limit has no closing bracket.
        if value.count("[") == value.count("]") and _SPACED_IDS.fullmatch(inner):
            return list(map(int, inner.replace(",", " ").split()))
        value = structure(value)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]  # a batch of one
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, list):
        if set(map(type, value)) <= {int, bool}:
            return value
        if all(is_number(item) and float(item).is_integer() for item in value):
            return [int(float(item)) for item in value]
    raise ValueError("not token ids")


def structure(value: Any) -> Any:
    """A list or an object, which a CSV cell holds as JSON or as Python prints it."""
    if not isinstance(value, str) or is_missing(value):
        return value
    if (parsed := json_value(value)) is not None:
        return parsed
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # numpy puts no comma between the objects of an array.
            return ast.literal_eval(value.strip().replace("}\n {", "}, {"))
    except (SyntaxError, TypeError, MemoryError, RecursionError) as error:
        raise ValueError("not a list") from error


def pieces_of(value: Any) -> list[str]:
    """The texts in a value: its own, or those of a conversation's turns. Images and the like have none."""
    if is_missing(value):
        return []
    if isinstance(value, list):
        return [piece for item in value for piece in pieces_of(item)]
    if isinstance(value, dict):
        if not {"type", *_TURN_TEXT, *_TURN_CALLS} & value.keys():
            raise ValueError("not a turn")
        calls = [json_text(value.get(key)) for key in _TURN_CALLS]
        return pieces_of([*map(value.get, _TURN_TEXT), *calls])
    return [value.decode() if isinstance(value, bytes) else str(value)]


def json_text(value: Any) -> str:
    """Tools and calls reach a model as JSON."""
    if isinstance(value, (list, dict)):
        return json.dumps(value, ensure_ascii=False, default=str) if value else ""
    return value if isinstance(value, str) and value.strip() != "[]" else ""
