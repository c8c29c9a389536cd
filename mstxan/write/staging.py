"""An output folder whose files appear together and whole, or not at all, and never over a user's own."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mstxan.errors import MstxanError
from mstxan.scratch import scratch_folder
from mstxan.signals import stop_signals_held
from mstxan.text import Message, names_text
from mstxan.write.ownership import is_earlier_version, is_left_over, listed_files


@contextmanager
def staged(out: Path, replaces: Collection[str] = (), inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder to write files in, then move them all into `out`.

    Nothing is moved if that would replace one of the `inputs`, or a file that mstxan did not write.
    An earlier run's files that were not written this time are removed, as they would be stale: those that a
    replaced JSON file lists under `files`, and those named in `replaces`.
    """
    try:
        out.mkdir(parents=True, exist_ok=True)
        with scratch_folder(out) as scratch:
            yield scratch
            _publish(scratch, out, replaces, inputs)
    except OSError as error:
        raise MstxanError(Message("write.failed", out=out, cause=error.strerror or error)) from error


def _publish(scratch: Path, out: Path, replaces: Collection[str], inputs: Iterable[Path]) -> None:
    written = sorted(file.name for file in scratch.iterdir())
    # Asking for each name, rather than listing the folder, also suits filesystems that ignore case.
    replaced = [out / name for name in written if os.path.lexists(out / name)]

    earlier = set(replaces)
    for file in replaced:
        if file.suffix == ".json" and file.is_file():
            earlier |= listed_files(file)
    unwritten = earlier.difference(written)
    stale = [
        file for file in out.iterdir() if file.name in unwritten and file.is_file() and is_left_over(file)
    ]

    _refuse_inputs(out, [*replaced, *stale], inputs)
    foreign = [
        file.name
        for file in replaced
        if not (file.is_file() and is_earlier_version(file, scratch / file.name, listed=file.name in earlier))
    ]
    if foreign:
        raise MstxanError(Message("write.foreign", out=out, names=names_text(foreign)))

    with stop_signals_held():
        for name in written:
            (scratch / name).replace(out / name)
        for file in stale:
            file.unlink(missing_ok=True)


def _refuse_inputs(out: Path, doomed: Collection[Path], inputs: Iterable[Path]) -> None:
    if not doomed:
        return
    names = {file.name for file in doomed}
    for path in inputs:
        with suppress(OSError):
            real = path.resolve() if path.is_symlink() else path
            if real.name in names and real.samefile(out / real.name):
                raise MstxanError(Message("write.into_input", out=out, path=path))
