"""Wrapping the methods of single objects, and putting them back."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[object, str, object, object]] = []
        self._active = True

    def wrap(self, owner: object, name: str, around: Callable[..., Any]) -> None:
        """Calls of `owner.name(...)` become `around(original, ...)`. An absent method is left alone."""
        original = getattr(owner, name, None)
        if original is None:
            return

        @wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs) if self._active else original(*args, **kwargs)

        self._made.append((owner, name, wrapper, vars(owner).get(name)))
        setattr(owner, name, wrapper)

    def undo(self) -> None:
        """A wrapper that someone else has wrapped since must stay, and only passes calls on."""
        self._active = False
        while self._made:
            owner, name, wrapper, previous = self._made.pop()
            if vars(owner).get(name) is not wrapper:
                continue
            if previous is None:
                delattr(owner, name)
            else:
                setattr(owner, name, previous)


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], place: int, name: str) -> Any:
    return args[place] if len(args) > place else kwargs.get(name)
