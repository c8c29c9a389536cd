"""Keeping credentials out of files that get attached to tickets."""

from __future__ import annotations

import re
from functools import lru_cache

MASK = "••••••"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALWAYS = re.compile(
    r"secret|passw|passphrase|credential|webhook|(api|access|private|licen[sc]e)[-_. ]?key"
    "|密码|密钥|口令|令牌|凭证",
    re.IGNORECASE,
)
_SECRET_WORDS = {"pwd", "pass", "auth", "authorization", "cookie", "bearer", "ak", "sk", "pat", "dsn"}
# In `eos_token` or `token_count`, a token is a piece of text.
_LANGUAGE_WORDS = {"bos", "eos", "pad", "unk", "sep", "cls", "mask", "per", "count", "loss", "len", "length"}
_LANGUAGE_WORDS |= {"num", "max", "min", "dispatcher", "drop", "ids"}
_IN_TEXT = re.compile(
    r"(?P<lead>://[^/\s:@]*:)[^/\s]+(?=@)"
    r"|\b(?:hf_|ghp_|glpat-|sk-)[\w-]{16,}|(?P<scheme>\bBearer )[\w.~+/=-]+"
)
_ASSIGNMENT = re.compile(
    r"""(?P<lead>(?<![\w.-])(?P<key>[\w.-]{2,60})["']?\s?[=:]\s?["']?)(?!//)[^\s"'&,;=]+=*"""
)
_FLAG = re.compile(r"(?P<lead>(?<!\S)--(?P<key>[\w-]{2,60}) +)(?!--)\S+")


@lru_cache(maxsize=4096)
def is_secret(key: str) -> bool:
    if _ALWAYS.search(key):
        return True
    words = [word.lower() for word in _WORD.findall(key)]
    if _SECRET_WORDS.intersection(words) or words[-1:] == ["key"]:
        return True
    return any(word.endswith("token") for word in words) and not _LANGUAGE_WORDS.intersection(words)


def masked_text(value: str) -> str:
    """The text without credentials written inside it, as in a URL or a command line."""
    value = _IN_TEXT.sub(lambda match: (match["lead"] or match["scheme"] or "") + MASK, value)
    for pattern in (_ASSIGNMENT, _FLAG):
        value = pattern.sub(
            lambda match: match["lead"] + MASK if is_secret(match["key"]) else match[0], value
        )
    return value
