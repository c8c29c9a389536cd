"""What the host's rows say about a launch or an idle device, in any format."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mstxan.model.events import Events, Kind
from mstxan.model.intervals import innermost, outermost, pick
from mstxan.model.table import MISSING, Ints, Mask, Strings

SHORTEST_HOST_CALL_NS = 2_000
"""Shorter calls are most of a capture's rows, yet explain next to none of its idle time."""

_DISPATCHED_OPERATOR = re.compile(r"[a-z_]\w*::\w+")
"""`aten::mm` or `npu::npu_rms_norm`, but not autograd's `autograd::engine::evaluate_function: ...`."""
_ENCLOSING_OPERATOR = re.compile(rf"{_DISPATCHED_OPERATOR.pattern}|autograd::engine::evaluate_function.*")
_ALWAYS_KEPT = re.compile(r"ProfilerStep#|mstx_|Hccl|c10d::|autograd::engine::")
_RUNTIME_HELPER = re.compile(
    r"ProfilerStep#|(wait|record|destroy|reset)_event$|mstx_|aclnn|acl_|aclrt|Hccl|empty_tensor$"
)


def named(strings: Strings, codes: Ints, test: Callable[[str], object]) -> Mask:
    """Whether each code's text passes the test, which runs once per distinct text. MISSING never does."""
    answers = np.zeros(len(strings.texts) + 1, bool)
    distinct = _distinct(strings, codes)
    answers[distinct] = [bool(test(strings.texts[code])) for code in distinct.tolist()]
    passed: Mask = answers[codes]
    return passed


def converted(strings: Strings, codes: Ints, convert: Callable[[str], int]) -> Ints:
    """`convert(text)` for each code, worked out once per distinct text. MISSING stays MISSING."""
    answers = np.full(len(strings.texts) + 1, MISSING)
    distinct = _distinct(strings, codes)
    answers[distinct] = [convert(strings.texts[code]) for code in distinct.tolist()]
    values: Ints = answers[codes]
    return values


def renamed(strings: Strings, codes: Ints, rename: Callable[[str], str]) -> Ints:
    """The code of `rename(text)` for each code."""
    return converted(strings, codes, lambda text: strings.code(rename(text)))


def _distinct(strings: Strings, codes: Ints) -> Ints:
    # MISSING indexes the extra last place.
    used = np.zeros(len(strings.texts) + 1, bool)
    used[codes] = True
    return np.flatnonzero(used[:-1])


def notable_calls(thread: Ints, start: Ints, end: Ints) -> Ints:
    """The rows, among calls into CANN or a GPU runtime, that become `Kind.HOST_CALL` events."""
    long_enough = np.flatnonzero((end - start >= SHORTEST_HOST_CALL_NS) & (start >= 0))
    return long_enough[outermost(thread[long_enough], start[long_enough], end[long_enough])]


def framework_operators(strings: Strings, operators: Events, thread: Ints, called: Ints) -> Ints:
    """The name of the outermost `aten::` or like operator around each call, else of the innermost row."""
    if not len(called):
        return called
    rows = np.flatnonzero(named(strings, operators.name, _DISPATCHED_OPERATOR.fullmatch))
    rows = rows[outermost(operators.thread[rows], operators.start[rows], operators.end[rows])]
    around = innermost(operators.thread[rows], operators.start[rows], operators.end[rows], thread, called)
    names = pick(operators.name[rows], around)

    # A custom autograd function or a compiled graph launches kernels with no such operator around them.
    bare = np.flatnonzero((names == MISSING) & (called != MISSING))
    if not len(bare):
        return names
    is_step = named(strings, operators.name, lambda name: name.startswith("ProfilerStep#"))
    rows = np.flatnonzero((operators.kind == Kind.OPERATOR) & ~is_step)
    around = innermost(
        operators.thread[rows], operators.start[rows], operators.end[rows], thread[bare], called[bare]
    )
    names[bare] = pick(operators.name[rows], around)
    return names


def without_inner_operators(strings: Strings, rows: Events) -> Events:
    """The framework's rows, less those within an `aten::` or like operator or within a step of autograd.

    They are most of the rows, and a capture with kernels needs them only to name the kernels' operators.
    """
    outer = np.flatnonzero(
        named(strings, rows.name, _ENCLOSING_OPERATOR.fullmatch) & (rows.kind == Kind.OPERATOR)
    )
    outer = outer[outermost(rows.thread[outer], rows.start[outer], rows.end[outer])]
    around = innermost(rows.thread[outer], rows.start[outer], rows.end[outer], rows.thread, rows.start)
    kept = (around == MISSING) | (pick(rows.end[outer], around) < rows.end)
    kept |= (rows.kind != Kind.OPERATOR) | named(strings, rows.name, _ALWAYS_KEPT.match)
    kept[outer] = True
    return rows.take(kept)


def with_annotations(strings: Strings, rows: Events) -> Events:
    """torch_npu's operator rows, with the `record_function` ranges among them made `Kind.ANNOTATION`.

    No field tells them apart, but an operator has `::` in its own name or in an enclosing one. Each row
    comes with autograd's sequence number as its `value`.
    """
    qualified = named(strings, rows.name, lambda name: "::" in name)
    helper = named(strings, rows.name, _RUNTIME_HELPER.match)
    plain = np.flatnonzero(~qualified & ~helper & ~_custom_functions(strings, rows))
    operators = np.flatnonzero(qualified)
    operator_ends = rows.end[operators]
    around = innermost(
        rows.thread[operators], rows.start[operators], operator_ends, rows.thread[plain], rows.start[plain]
    )
    # An annotation can start in the very nanosecond of its first operator, yet outlasts it.
    inside = (around != MISSING) & (pick(operator_ends, around) >= rows.end[plain])
    kind = np.full(len(rows), Kind.OPERATOR.value)
    kind[plain[~inside]] = Kind.ANNOTATION
    return replace(rows, kind=kind, value=np.full(len(rows), MISSING))


def _custom_functions(strings: Strings, rows: Events) -> Mask:
    """An `autograd.Function` is named after its class. It has a sequence number, and a backward twin."""
    names = {strings.texts[code].rpartition(" ")[2] for code in _distinct(strings, rows.name).tolist()}
    has_twin = named(strings, rows.name, lambda name: f"{name}Backward" in names)
    return has_twin | (rows.value > 0)
