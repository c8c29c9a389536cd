"""`span`: one named stretch of a training step, for whichever profiler is recording."""

from __future__ import annotations

import sys
from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeVar

from mstxan.record import ascend, kineto
from mstxan.record.decorate import decorated
from mstxan.record.notice import Guard

F = TypeVar("F", bound=Callable[..., Any])
_Opened = tuple[Callable[[Any], None], Any] | None
"""How to close a span and what with; None when nothing recorded its start."""
_guard = Guard("record.span_failed")


class span:
    """Mark a block or a function, as `with span("forward"):` or `@span("forward")`.

    On Ascend this is an MSTX range on the current stream, and elsewhere a `record_function`. One object may
    be nested in itself and shared between threads.
    """

    __slots__ = ("_name", "_opened")

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'span needs a name, as in span("forward"), not a {type(name).__name__}')
        self._name = name
        self._opened: dict[int, list[_Opened]] = {}

    def __enter__(self) -> None:
        torch = sys.modules.get("torch")
        if not _is_compiling(torch):
            self._opened.setdefault(get_ident(), []).append(_open(self._name, torch))

    def __exit__(self, *exception: object) -> None:
        if not self._opened:
            return
        thread = get_ident()
        if thread not in self._opened:  # A generator was resumed on another thread.
            thread = next(iter(self._opened))
        stack = self._opened[thread]
        opened = stack.pop()
        if not stack:
            del self._opened[thread]
        if opened is not None:
            try:
                opened[0](opened[1])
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


def _open(name: str, torch: Any) -> _Opened:
    # A process that has loaded neither package has nothing that could record, and is spared their import.
    if torch is None and "torch_npu" not in sys.modules:
        return None
    try:
        if ascend.torch_npu() is not None:
            range_id = ascend.start_range(name)
            return (ascend.end_range, range_id) if range_id else None
        if torch is not None and kineto.is_recording(torch):
            return kineto.end_annotation, kineto.start_annotation(torch, name)
    except Exception as error:
        _guard.report(error)
    return None
