"""An output folder whose files appear together and whole, or not at all."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from mstxan.errors import MstxanError
from mstxan.text import Message


@contextmanager
def staged(out: Path, replaces: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder to write files in, then move them all into `out`.

    Files named in `replaces` that were not written this time are removed, as they would be stale.
    """
    try:
        out.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".mstxan-", dir=out))
        try:
            yield scratch
            written = {file.name for file in scratch.iterdir()}
            for name in written:
                if (out / name).is_dir():
                    raise IsADirectoryError(f"{name} is a folder")
            for name in written:
                (scratch / name).replace(out / name)
            for name in set(replaces) - written:
                (out / name).unlink(missing_ok=True)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise MstxanError(Message("write.failed", out=out, cause=error.strerror or error)) from error
