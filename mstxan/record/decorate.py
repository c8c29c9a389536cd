"""Running any kind of callable inside a context manager, so that the context covers its real work."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

Function = Callable[..., Any]
NewContext = Callable[[], AbstractContextManager[None]]


def decorated(function: Any, context: NewContext) -> Any:
    """A coroutine is covered until it returns. A generator is covered while it runs, not while it waits."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorated(function.__func__, context))
    if inspect.isclass(function) or not callable(function):
        raise TypeError(f"span decorates functions and methods, not {function!r}")

    if inspect.isasyncgenfunction(function):
        wrapper = _around_async_generator(function, context)
    elif inspect.isgeneratorfunction(function):
        wrapper = _around_generator(function, context)
    elif inspect.iscoroutinefunction(function):
        wrapper = _around_coroutine(function, context)
    else:
        wrapper = _around_call(function, context)
    return wraps(function)(wrapper)


def _around_call(function: Function, context: NewContext) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with context():
            return function(*args, **kwargs)

    return wrapper


def _around_coroutine(function: Function, context: NewContext) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with context():
            return await function(*args, **kwargs)

    return wrapper


def _around_generator(function: Function, context: NewContext) -> Function:
    """This is `yield from`, spelled out so that the context can be left at each `yield`."""

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, value = generator.send, None
        while True:
            try:
                with context():
                    item = resume(value)
            except StopIteration as end:
                return end.value

            try:
                value = yield item
                resume = generator.send
            except GeneratorExit:
                generator.close()
                raise
            except BaseException as error:
                value = error
                resume = generator.throw

    return wrapper


def _around_async_generator(function: Function, context: NewContext) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        resume, value = generator.asend, None
        while True:
            try:
                with context():
                    item = await resume(value)
            except StopAsyncIteration:
                return

            try:
                value = yield item
                resume = generator.asend
            except GeneratorExit:
                await generator.aclose()
                raise
            except BaseException as error:
                value = error
                resume = generator.athrow

    return wrapper
