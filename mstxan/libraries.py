"""Explaining an installation whose libraries do not load."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from mstxan.errors import MstxanError
from mstxan.text import Message


def require_pyarrow() -> None:
    """Raise an `MstxanError` with the command that repairs pyarrow, unless it loads."""
    try:
        import_module("pyarrow")
    except (ImportError, OSError) as error:
        cause = f"{type(error).__name__}: {error}".rstrip(".")
        raise MstxanError(Message("install.pyarrow", cause=cause, command=_repair_command())) from None


@contextmanager
def explaining_import_errors() -> Iterator[None]:
    """For commands, which import their libraries only as they need them."""
    try:
        yield
    except ImportError:
        require_pyarrow()
        raise


def _repair_command() -> str:
    # Without --no-deps, a reinstall could replace the numpy that CANN needs.
    pip = [sys.executable, "-m", "pip", "install", "--force-reinstall", "--no-deps"]
    return shlex.join([*pip, _suitable_pyarrow()])


def _suitable_pyarrow() -> str:
    """pyarrow 26 and later refuse numpy 1, and 15 cannot load beside numpy 2."""
    has_numpy_1 = import_module("numpy").__version__.startswith("1.")
    return "pyarrow>=15,<26" if has_numpy_1 else "pyarrow>=16"
