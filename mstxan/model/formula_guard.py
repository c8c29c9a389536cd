"""The quote mark that keeps a spreadsheet from taking a CSV's text for a formula."""

from __future__ import annotations

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def guarded(text: str) -> str:
    # Guarding text that already starts with quote marks lets a reader undo the guard exactly.
    looks_like_formula = text.lstrip("'").startswith(_FORMULA_STARTS)
    return f"'{text}" if looks_like_formula else text


def unguarded(cell: str) -> str:
    text = cell.removeprefix("'")
    return text if guarded(text) == cell else cell
