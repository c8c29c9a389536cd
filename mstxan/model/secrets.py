"""Keeping credentials out of files that get attached to tickets.

No list of patterns finds every credential, so a value is shown only if it is of a kind known to be harmless.
"""

from __future__ import annotations

import json
import re
from functools import lru_cache

MASK = "••••••"

# Keys. A secret key hides even a number. A doubtful one, such as `num_key_value_heads`, shows only numbers.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_TEXT = re.compile(
    r"secret|passw|passphrase|passcode|credential|webhook|jwt|(api|access|private|licen[sc]e)[-_. ]?key"
    "|密码|密钥|秘钥|口令|令牌|凭证",
    re.IGNORECASE,
)
_SECRET_WORDS = frozenset(
    {"pwd", "pw", "pass", "pin", "otp", "totp", "psk", "auth", "authorization", "cookie", "bearer"}
    | {"ak", "sk", "aksk", "pat", "dsn", "cred", "creds", "signature", "sig", "salt", "hmac"}
)
# In `eos_token` or `token_count`, a token is a piece of text.
_LANGUAGE_WORDS = frozenset(
    {"bos", "eos", "pad", "unk", "sep", "cls", "mask", "per", "count", "loss", "len", "length"}
    | {"num", "max", "min", "dispatcher", "drop", "ids"}
)
_DOUBTFUL_KEY = re.compile(
    r"keys?(?![a-z])|token(?!s_|iz|_disp)|(pass|pwd?|auth|code)$|session|login|account|cert|private"
    r"|licen[sc]e|header|hook|nonce|(^|[._])(sas|sid|value)$",
    re.IGNORECASE,
)
# The libraries' own tuning variables hold short lists, such as `level0:NA;level1:ring`.
_TUNING_KEY = re.compile(
    r"(HCCL|ASCEND|ACLNN|ACL|ATB|NPU|PYTORCH|TORCH|NCCL|GLOO|CUDA|CUBLAS|OMP|MKL|KMP|CPU_AFFINITY)_[A-Z\d_]+"
)
_LOCATION_WORDS = frozenset(
    {"model", "tokenizer", "dataset", "checkpoint", "deepspeed", "path", "dir", "file"}
)
# A mapping's key can be a URL or a token too.
_UNSAFE_KEY = re.compile(r"@|://|=\S|(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z\d]{20}|[A-Za-z\d]{34}")

# Values.
_FLAGS = frozenset({"", "true", "false", "null", "none"})
# Thirteen digits hold any size in bytes. A longer whole number is more likely an identifier.
_NUMBER = r"[-+]?(\d{1,13}(\.\d{0,20})?|\.\d{1,20})([eE][-+]?\d{1,3})?"
_NUMBERS = re.compile(rf"{_NUMBER}|\d{{1,6}}((, ?|-)\d{{1,6}})+|-?inf(inity)?|nan", re.IGNORECASE)
_VERSION = re.compile(
    r"v?\d{1,4}(\.\d{1,4}){1,3}([.+-]?(a|b|rc|t|alpha|beta|post|dev|cpu|cu|rocm|spc)?\d{0,8}){0,3}"
    r"(\+(git)?[\da-f]{7,9})?",
    re.IGNORECASE,
)
# One part of a name: a word such as `adamw`, `Ascend910B3` or `LlamaForCausalLM`; a code such as `8x7B`.
_NAME_PART = re.compile(
    r"([a-z]{1,14}|[A-Z]{1,14}|[A-Z]{0,4}([A-Z][a-z]{2,13}){1,5}[A-Z]{0,4})(\d{1,4}([A-Za-z]\d?){0,2})?"
    r"|[A-Za-z\d]{0,5}|[\u4e00-\u9fff]{1,12}\d{0,4}"
)
_TOKEN_PREFIX = re.compile(r"(hf|gh[a-z]|glpat|sk|pk|xox[a-z])[-_](?!\w{1,7}$)")
_LONGEST_NAME = 48
_MOST_DIGITS_IN_NAME = 10
_LONGEST_VERSION = 40
_DEEPEST_LIST = 4


@lru_cache(maxsize=4096)
def is_secret(key: str) -> bool:
    """Whether the key says that its value is a credential."""
    if _SECRET_TEXT.search(key):
        return True
    words = _words(key)
    if _SECRET_WORDS.intersection(words) or words[-1:] == ["key"]:
        return True
    mentions_token = any(word.endswith("token") for word in words)
    return mentions_token and not _LANGUAGE_WORDS.intersection(words)


def is_harmless_key(key: str) -> bool:
    return not _UNSAFE_KEY.search(key)


def masked_address(address: str) -> str:
    """A server's address, if it is no more than a scheme, a host and a port."""
    return address if re.fullmatch(r"(\w+://)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?/?", address) else MASK


def is_harmless(key: str, value: str, *, from_profiler: bool = False) -> bool:
    """Whether a setting's value may be shown. Lists and objects are given as JSON."""
    if value.startswith(("[", "{")):
        try:
            return _is_harmless_json(key, json.loads(value), depth=0)
        except (ValueError, RecursionError):
            return False
    return _is_harmless_text(key, value, from_profiler)


def _is_harmless_json(key: str, value: object, depth: int) -> bool:
    if depth > _DEEPEST_LIST:
        return False
    if isinstance(value, list):
        return all(_is_harmless_json(key, item, depth + 1) for item in value)
    if isinstance(value, dict):
        return all(
            is_harmless_key(name) and _is_harmless_json(f"{key}.{name}", item, depth + 1)
            for name, item in value.items()
        )
    return _is_harmless_text(key, str(value), from_profiler=False)


def _is_harmless_text(key: str, text: str, from_profiler: bool) -> bool:
    if text.lower() in _FLAGS:
        return True
    if any(is_secret(part) for part in key.split(".")):
        return False
    if _NUMBERS.fullmatch(text):
        return True
    if _DOUBTFUL_KEY.search(key):
        return False
    if "://" in text:
        return False
    if from_profiler or _TUNING_KEY.fullmatch(key.rpartition(".")[2]):
        names = re.split(r"[\s,;:=/^()\[\]]+", text)
        return all(_NUMBERS.fullmatch(name) or _is_plain_name(name) or _is_interface(name) for name in names)
    if _LOCATION_WORDS.intersection(_words(key)):
        return all(_is_plain_name(name) for name in text.split("/"))
    return _is_plain_name(text)


def _is_plain_name(text: str) -> bool:
    if len(text) <= _LONGEST_VERSION and _VERSION.fullmatch(text):
        return True
    if len(text) > _LONGEST_NAME or sum(map(str.isdigit, text)) > _MOST_DIGITS_IN_NAME:
        return False
    # In a list such as a command line, a flag or the name of a secret may come before the secret itself.
    if text.startswith("-") or _TOKEN_PREFIX.match(text) or is_secret(text):
        return False
    return all(_NAME_PART.fullmatch(part) for part in re.split(r"[-_.]", text))


def _is_interface(text: str) -> bool:
    """Whether it names a network card, as `enp189s0f0` does."""
    return bool(re.fullmatch(r"(en|ib)([a-z]{1,2}\d{1,3}){1,5}", text))


def _words(key: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(key)]
