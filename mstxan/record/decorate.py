"""Running any kind of callable inside a context manager, so that the context covers its real work."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

NewContext = Callable[[], AbstractContextManager[None]]


def decorated(function: Any, context: NewContext) -> Any:
    """A coroutine is covered until it returns. A generator is covered while it runs, not while it waits."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorated(function.__func__, context))
    if inspect.isclass(function) or not callable(function):
        raise TypeError(f"span decorates functions and methods, not {function!r}")

    def call(*args: Any, **kwargs: Any) -> Any:
        with context():
            return function(*args, **kwargs)

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        with context():
            return await function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.send, None
        while True:
            try:
                with context():
                    item = resume(value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = inner.send, (yield item)
            except GeneratorExit:
                inner.close()
                raise
            except BaseException as error:
                resume, value = inner.throw, error

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.asend, None
        while True:
            try:
                with context():
                    item = await resume(value)
            except StopAsyncIteration:
                return
            try:
                resume, value = inner.asend, (yield item)
            except GeneratorExit:
                await inner.aclose()
                raise
            except BaseException as error:
                resume, value = inner.athrow, error

    if inspect.isasyncgenfunction(function):
        return wraps(function)(generate_async)
    if inspect.isgeneratorfunction(function):
        return wraps(function)(generate)
    return wraps(function)(await_call if inspect.iscoroutinefunction(function) else call)
