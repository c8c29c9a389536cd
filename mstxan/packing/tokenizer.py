"""Counting tokens with a `tokenizer.json`, which is data: no model code is ever fetched or run."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from mstxan.errors import MstxanError
from mstxan.text import Message

CountTokens = Callable[[list[str]], list[int]]

_FILE = "tokenizer.json"
_LONGEST_CAUSE = 200
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


class TokenizerError(MstxanError):
    """The fault is the tokenizer's, so no other file of the data set would fare better."""


def load_tokenizer(name: str) -> CountTokens:
    """`name` is a `tokenizer.json`, a folder that holds one, or a model on the Hugging Face Hub."""
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise TokenizerError(Message("packing.no_extra", package="tokenizers")) from error
    file = _locate(name)
    try:
        tokenizer = Tokenizer.from_str(file.read_text(encoding="utf-8-sig"))
    except Exception as error:  # The library raises nothing more exact.
        raise _unusable(file, error) from error
    # Many published files cut or pad every text to a fixed length.
    tokenizer.no_truncation()
    tokenizer.no_padding()

    def count(texts: list[str]) -> list[int]:
        try:
            return [len(encoding) for encoding in tokenizer.encode_batch_fast(texts)]
        except Exception as error:
            raise _unusable(file, error) from error

    return count


def _unusable(file: Path, error: Exception) -> TokenizerError:
    cause = str(error)[:_LONGEST_CAUSE]
    return TokenizerError(Message("packing.bad_tokenizer", path=file, cause=cause))


def _locate(name: str) -> Path:
    try:
        path = Path(name).expanduser()
        if path.is_file():
            return path
        if (path / _FILE).is_file():
            return path / _FILE
        if path.is_dir():
            raise TokenizerError(Message("packing.no_tokenizer_file", name=name))
    except (OSError, RuntimeError) as error:
        raise TokenizerError(Message("packing.bad_tokenizer", path=name, cause=error)) from error
    if name.endswith(".json") or not _HUB_NAME.fullmatch(name):
        raise TokenizerError(Message("packing.tokenizer_not_found", name=name))
    return _download(name)


def _download(name: str) -> Path:
    try:
        import huggingface_hub as hub
        from huggingface_hub.utils import EntryNotFoundError
    except ImportError as error:
        raise TokenizerError(Message("packing.no_extra", package="huggingface-hub")) from error
    try:
        cached = hub.try_to_load_from_cache(name, _FILE)
        if isinstance(cached, str):
            return Path(cached)
        # A download retries for a long time; this single request fails at once where there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, _FILE), timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        return Path(hub.hf_hub_download(name, _FILE))
    except Exception as error:  # The classes depend on which HTTP library this version of the client uses.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == 404 and isinstance(error, EntryNotFoundError):
            message = Message("packing.no_tokenizer_file", name=name)
        elif status in (401, 403, 404) or type(error).__name__ == "HFValidationError":
            message = Message("packing.tokenizer_not_found", name=name)
        else:
            message = Message("packing.no_hub", name=name, cause=status or type(error).__name__)
        raise TokenizerError(message) from error
