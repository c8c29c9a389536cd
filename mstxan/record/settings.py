"""Configuration as plain JSON values that are safe to share."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

from mstxan.model.secrets import is_secret, masked_text

_DEEPEST = 12


def shareable(settings: Mapping[Any, object], depth: int = 0) -> dict[str, object]:
    """Without the keys that look secret, at any depth, and with credentials inside text masked."""
    # A switch such as `use_auth` gives nothing away.
    kept = ((str(k), v) for k, v in settings.items() if isinstance(v, bool) or not is_secret(str(k)))
    return {key: _plain(value, depth + 1) for key, value in kept}


def _plain(value: object, depth: int) -> object:
    if depth > _DEEPEST:
        return "…"
    if isinstance(value, Enum):
        return _plain(value.value, depth + 1)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping):
        return shareable(value, depth)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return shareable({f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}, depth)
    if isinstance(value, list | tuple | set | frozenset):
        items = list(value) if isinstance(value, list | tuple) else sorted(value, key=str)
        # In a command line such as `sys.argv`, a secret is the item after its flag.
        hidden = {i + 1 for i, item in enumerate(items) if _is_secret_flag(item)}
        return [_plain(item, depth + 1) for i, item in enumerate(items) if i not in hidden]
    return masked_text(str(value))


def _is_secret_flag(item: object) -> bool:
    return isinstance(item, str) and item.startswith("--") and "=" not in item and is_secret(item)
