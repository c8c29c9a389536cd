"""Configuration as plain JSON values that are safe to share."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from enum import Enum
from typing import Any

from mstxan.model.secrets import MASK, is_harmless, is_harmless_key, is_secret

_DEEPEST = 12
# Credentials inside text: in a URL, with a well-known prefix, after `name=`, and after a flag.
_IN_URL_OR_PREFIXED = re.compile(
    r"(?P<lead>://[^/\s:@]*:)[^/\s]+(?=@)"
    r"|\b(?:hf_|ghp_|glpat-|sk-)[\w-]{16,}|(?P<scheme>\bBearer )[\w.~+/=-]+"
)
_AFTER_NAME = re.compile(
    r"""(?P<lead>(?<![\w.-])(?P<key>[\w.-]{2,60})["']?\s?[=:]\s?["']?)(?!//)[^\s"'&,;=]+=*"""
)
_AFTER_FLAG = re.compile(r"(?P<lead>(?<!\S)--(?P<key>[\w-]{2,60}) +)(?!--)\S+")


def shareable(metadata: Mapping[Any, object]) -> dict[str, object]:
    """Metadata that the user chose to store in a capture, less what is recognisably a secret.

    Other text is kept, so that the analysis can tell ranks apart. It masks what it does not know is harmless.
    """
    plain = _plain_mapping(metadata, depth=0, drop_secret_keys=True)
    return {key: _without_known_secrets(value) for key, value in plain.items()}


def loggable(arguments: Mapping[Any, object], *, show_secrets: bool = False) -> dict[str, object]:
    """Arguments that nobody chose to store, with every value masked that is not known to be harmless."""
    plain = _plain_mapping(arguments, depth=0, drop_secret_keys=not show_secrets)
    if show_secrets:
        return plain
    return {key: _only_harmless(key, value) for key, value in plain.items() if is_harmless_key(key)}


def _plain_mapping(settings: Mapping[Any, object], depth: int, drop_secret_keys: bool) -> dict[str, object]:
    plain = {}
    for key, value in settings.items():
        # A switch such as `use_auth` gives nothing away.
        holds_secret = is_secret(str(key)) and not isinstance(value, bool)
        if not (holds_secret and drop_secret_keys):
            plain[str(key)] = _plain(value, depth + 1, drop_secret_keys)
    return plain


def _plain(value: object, depth: int, drop_secret_keys: bool) -> object:
    """The value in JSON's types."""
    if depth > _DEEPEST:
        return "…"
    if isinstance(value, Enum):
        return _plain(value.value, depth + 1, drop_secret_keys)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return _plain_mapping(value, depth, drop_secret_keys)
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1, drop_secret_keys) for item in value]
    return str(value)


def _only_harmless(key: str, value: object) -> object:
    if isinstance(value, dict):
        return {
            name: _only_harmless(f"{key}.{name}", item)
            for name, item in value.items()
            if is_harmless_key(name)
        }
    # A list is masked whole, as one item can say what the next one is: `["--password", "abc"]`.
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if is_harmless(key, text) else MASK


def _without_known_secrets(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_known_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        after_flags = {index + 1 for index, item in enumerate(value) if _is_secret_flag(item)}
        return [_without_known_secrets(item) for index, item in enumerate(value) if index not in after_flags]
    if not isinstance(value, str):
        return value
    text = _IN_URL_OR_PREFIXED.sub(lambda match: (match["lead"] or match["scheme"] or "") + MASK, value)
    for pattern in (_AFTER_NAME, _AFTER_FLAG):
        text = pattern.sub(lambda match: match["lead"] + MASK if is_secret(match["key"]) else match[0], text)
    return text


def _is_secret_flag(item: object) -> bool:
    return isinstance(item, str) and item.startswith("--") and "=" not in item and is_secret(item)
