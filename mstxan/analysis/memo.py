"""Computing a table once per run, however many pages show it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import wraps
from typing import TypeVar, cast
from weakref import WeakKeyDictionary

from mstxan.model.run import Run

F = TypeVar("F", bound=Callable[..., object])


def once_per_run(compute: F) -> F:
    """A run's tables never change, so a result holds as long as the run lives. Callers must not edit it."""
    results: WeakKeyDictionary[Run, dict[tuple[Hashable, ...], object]] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(run: Run, *arguments: Hashable) -> object:
        known = results.setdefault(run, {})
        if arguments not in known:
            known[arguments] = compute(run, *arguments)
        return known[arguments]

    return cast(F, remembered)
