"""Telling the user that recording went wrong, without ever ending the training job."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mstxan.text import Message, default_language


def with_remedy(message: Message) -> str:
    language = default_language()
    return f"{message.render(language)} {message.remedy.render(language)}"


def warn(message: Message) -> None:
    text = f"mstxan: {with_remedy(message)}"
    try:
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    except RuntimeWarning:  # The job turns warnings into errors.
        logging.getLogger("mstxan").warning("%s", text)


def cause_of(error: BaseException) -> str:
    """The error as a clause within a sentence."""
    return f"{type(error).__name__}: {error}".rstrip(".")


class Guard:
    """Turns the failures of one part of recording into a single warning."""

    def __init__(self, message_key: str) -> None:
        self.failed = False
        self._message_key = message_key

    @contextmanager
    def __call__(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report(error)

    def report(self, error: Exception) -> None:
        if not self.failed:
            self.failed = True
            warn(Message(self._message_key, cause=cause_of(error)))
