"""Telling the user that recording went wrong, without ever ending the training job."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mstxan.text import Message, default_language


def warn(message: Message) -> None:
    lang = default_language()
    text = f"mstxan: {message.render(lang)} {message.remedy.render(lang)}"
    try:
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    except RuntimeWarning:  # The job turns warnings into errors.
        logging.getLogger("mstxan").warning("%s", text)


class Guard:
    """Turns the failures of one part of recording into a single warning."""

    def __init__(self, key: str) -> None:
        self.failed = False
        self._key = key

    @contextmanager
    def __call__(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report(error)

    def report(self, error: Exception) -> None:
        if not self.failed:
            self.failed = True
            warn(Message(self._key, cause=f"{type(error).__name__}: {error}".rstrip(".")))
