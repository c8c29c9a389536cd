"""Wrapping the methods of single objects, and putting them back."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple


class _Patch(NamedTuple):
    owner: object
    name: str
    wrapper: object
    replaced: object
    """What the object itself held under that name. None where the method came from its class."""


class Patches:
    def __init__(self) -> None:
        self._made: list[_Patch] = []
        self._active = True

    def wrap(self, owner: object, name: str, around: Callable[..., Any]) -> None:
        """Calls of `owner.name(...)` become `around(original, ...)`. An absent method is left alone."""
        original = getattr(owner, name, None)
        if original is None:
            return

        @wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs) if self._active else original(*args, **kwargs)

        self._made.append(_Patch(owner, name, wrapper, replaced=vars(owner).get(name)))
        setattr(owner, name, wrapper)

    def undo(self) -> None:
        """A wrapper that someone else has wrapped since must stay, and only passes calls on."""
        self._active = False
        while self._made:
            patch = self._made.pop()
            if vars(patch.owner).get(patch.name) is not patch.wrapper:
                continue
            if patch.replaced is None:
                delattr(patch.owner, patch.name)
            else:
                setattr(patch.owner, patch.name, patch.replaced)


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str) -> Any:
    """One argument of a wrapped call, whether it was passed by position or by name."""
    return args[position] if len(args) > position else kwargs.get(name)
