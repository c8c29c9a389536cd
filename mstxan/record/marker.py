"""`span`: one named stretch of a training step, for whichever profiler is recording."""

from __future__ import annotations

import sys
from collections.abc import Callable
from threading import get_ident
from typing import Any, NamedTuple, TypeVar

from mstxan.record import ascend, torch_profiler
from mstxan.record.decorate import decorated
from mstxan.record.notice import Guard

F = TypeVar("F", bound=Callable[..., Any])
_guard = Guard("record.span_failed")


class _OpenSpan(NamedTuple):
    """A span whose start was recorded. `close(handle)` ends it."""

    close: Callable[[Any], None]
    handle: Any


class span:
    """Mark a block or a function, as `with span("forward"):` or `@span("forward")`.

    On Ascend this is an MSTX range on the current stream, and elsewhere a `record_function`. One object may
    be nested in itself and shared between threads.
    """

    __slots__ = ("_name", "_stacks")

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'span needs a name, as in span("forward"), not a {type(name).__name__}')
        self._name = name
        # For each thread, the entries that it has not left yet. None is one that nothing recorded.
        self._stacks: dict[int, list[_OpenSpan | None]] = {}

    def __enter__(self) -> None:
        torch = sys.modules.get("torch")
        if not _is_compiling(torch):
            opened = _open(self._name, torch)
            self._stacks.setdefault(get_ident(), []).append(opened)

    def __exit__(self, *exception: object) -> None:
        if not self._stacks:
            return
        thread = get_ident()
        if thread not in self._stacks:  # A generator was resumed on another thread.
            thread = next(iter(self._stacks))
        stack = self._stacks[thread]
        opened = stack.pop()
        if not stack:
            del self._stacks[thread]

        if opened is not None:
            try:
                opened.close(opened.handle)
            except Exception as error:
                _guard.report(error)

    def __call__(self, function: F) -> F:
        name = self._name
        wrapper: F = decorated(function, lambda: span(name))
        return wrapper


def _is_compiling(torch: Any) -> bool:
    """A span does nothing in code that `torch.compile` traces, rather than split its graph."""
    try:
        return torch is not None and torch.compiler.is_dynamo_compiling()
    except AttributeError:  # Before PyTorch 2.3.
        return False


def _open(name: str, torch: Any) -> _OpenSpan | None:
    # A process that has loaded neither package has nothing that could record, and is spared their import.
    if torch is None and "torch_npu" not in sys.modules:
        return None
    # A plain `try` costs nothing, whereas the guard's context manager would double an idle span's cost.
    try:
        npu_ranges = ascend.ranges()
        npu_profiler_is_open = False
        if npu_ranges is not None:
            range_id = npu_ranges.start(name)
            if range_id:
                return _OpenSpan(npu_ranges.end, range_id)
            npu_profiler_is_open = npu_ranges.is_profiler_open()

        # Annotations also show under a torch_npu profiler that was started without markers.
        if torch is not None and (npu_profiler_is_open or torch_profiler.is_recording(torch)):
            return _OpenSpan(torch_profiler.end_annotation, torch_profiler.start_annotation(torch, name))
    except Exception as error:
        _guard.report(error)
    return None
