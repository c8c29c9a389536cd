"""What a marker's raw message means."""

from __future__ import annotations

import ast
import json
import re
from functools import lru_cache
from typing import NamedTuple

from mstxan.model.table import MISSING, encodable
from mstxan.model.whole_numbers import LARGEST_ID, whole_number

_LONGEST_DICT = 65_536
"""A longer message is taken as plain text, because parsing it could use any amount of memory."""
_PROFILER_STEP = re.compile(r"ProfilerStep#([0-9]{1,18})")
_PLUGIN_STEP = re.compile(r"step ([0-9]{1,18})")
_EXPORTED_COLLECTIVE = re.compile(r"hcom_([A-Za-z]+)")
_OPERATIONS = (
    "Allreduce AllGather AllGatherV AlltoAll AlltoAllV BatchSendRecv Broadcast Recv Reduce ReduceScatter "
    "ReduceScatterV Scatter Send"
)
_SPELLINGS = {name.lower(): name for name in _OPERATIONS.split()} | {"receive": "Recv"}
SERIAL_NUMBERS = re.compile(r"(_+\d+)+$")
_ELEMENT_BITS = re.compile(r"[A-Z]+(8|16|32|64|128)(?!\d)", re.IGNORECASE)


class Meaning(NamedTuple):
    name: str
    is_collective: bool = False
    group: str = ""
    """A collective's HCCL group id."""
    elements: int = 0
    bytes: int = MISSING
    peer: int = MISSING
    """The other end of a send or receive, as a rank within the group."""


@lru_cache(maxsize=16_384)
def parse_message(message: str) -> Meaning:
    """A communication message becomes its operation, a dict its `name`, and anything else stays as it is."""
    if message.startswith("comm:Hccl") and message.count(",") >= 3:
        # This is the older form, `comm:operation,group,type,count`. The group may hold commas itself.
        operation, *group, data_type, count = message.removeprefix("comm:").split(",")
        return _collective(operation, {"groupName": ",".join(group), "dataType": data_type, "count": count})

    fields = _fields(message)
    op_name = fields.get("opName")
    if op_name and isinstance(op_name, str):
        return _collective(op_name, fields)
    name = fields.get("name")
    if isinstance(name, str | int) and name != "":
        return Meaning(encodable(str(name)))
    return Meaning(message)


def _collective(operation: str, fields: dict[str, object]) -> Meaning:
    elements = whole_number(fields.get("count"))
    bytes_each = element_size(str(fields.get("dataType")))
    size = MISSING if elements is None or bytes_each == MISSING else elements * bytes_each
    peer = whole_number(fields.get("destRank", fields.get("srcRank")), LARGEST_ID)
    return Meaning(
        name=operation,
        is_collective=True,
        group=str(fields.get("groupName", "")),
        elements=elements or 0,
        bytes=size if size < 2**63 else MISSING,
        peer=MISSING if peer is None else peer,
    )


def element_size(data_type: str) -> int:
    """The bytes in an element of HCCL's `FP32`, `bfp16`, `FP8E4M3` and so on, or MISSING."""
    bits = _ELEMENT_BITS.match(data_type)
    return int(bits[1]) // 8 if bits else MISSING


@lru_cache(maxsize=16_384)
def profiler_step(name: str) -> int:
    """The N of `ProfilerStep#N`, or MISSING."""
    return _number_after(_PROFILER_STEP, name)


@lru_cache(maxsize=16_384)
def plugin_step(name: str) -> int:
    """The N of `step N`, which dynamic profiling writes, or MISSING."""
    return _number_after(_PLUGIN_STEP, name)


def _number_after(pattern: re.Pattern[str], name: str) -> int:
    match = pattern.fullmatch(name)
    return int(match[1]) if match else MISSING


def collective_name(exported: str) -> str:
    """The name that a marker would give to `hcom_allReduce__210_0_1`: `HcclAllreduce`."""
    match = _EXPORTED_COLLECTIVE.match(exported)
    if not match:
        return SERIAL_NUMBERS.sub("", exported) or exported
    operation = match[1]
    capitalised = operation[0].upper() + operation[1:]
    return "Hccl" + _SPELLINGS.get(operation.lower(), capitalised)


def _fields(message: str) -> dict[str, object]:
    """The dict that a message spells, in JSON or in Python; empty if it spells none."""
    text = message.strip()
    # Early msServiceProfiler wrote ^ for each quote, and left out the braces.
    if text.startswith("^") and "^:" in text:
        text = "{" + text.rstrip(",") + "}"
    has_braces = text.startswith("{") and text.endswith("}")
    if not has_braces or len(text) > _LONGEST_DICT:
        return {}
    unescaped = text.replace('\\"', '"')  # torch_npu escapes every quote.
    with_quotes = text.replace("^", '"')
    for candidate in dict.fromkeys((text, unescaped, with_quotes)):
        for parse in (json.loads, ast.literal_eval):
            try:
                fields = parse(candidate)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            if isinstance(fields, dict):
                return fields
    return {}
