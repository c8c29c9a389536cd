"""Unpacking the useful part of a zip or tar archive, never outside the target folder."""

from __future__ import annotations

import errno
import gzip
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from mstxan.errors import MstxanError
from mstxan.text import Message, names_text

MAX_UNPACKED = 2**40
MAX_EXPANSION = 500
"""Profiles shrink 5 to 30 times. The first GiB is exempt, as tiny databases are mostly zeros."""
MAX_MEMBERS = 5_000_000
_GIB = 2**30
_BLOCK = 2**16
_MOST_PROBLEMS = 20
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
)
_UTF8_NAMES = 0x800
"""The flag by which a zip says that a member's name is in UTF-8."""
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int = 0
    open: Callable[[], IO[bytes] | None] | None = None
    """None for anything but a regular file."""
    is_link: bool = False


def is_archive(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def without_suffix(name: str) -> str:
    for suffix in _SUFFIXES:
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
    return name


def unpack(archive: Path, target: Path, wanted: Callable[[str], bool]) -> list[Message]:
    """Write the folders, and the files whose names are `wanted`. Returns what went wrong."""
    problems: list[Message] = []
    refused: list[str] = []
    unpacked = 0
    try:
        limit = min(MAX_UNPACKED, _GIB + MAX_EXPANSION * archive.stat().st_size)
        for count, member in enumerate(_members(archive)):
            path = _relative_path(member.name)
            is_wanted = wanted(path.name)
            unpacked += member.size
            if unpacked > limit or count >= MAX_MEMBERS:
                gigabytes = round(limit / _GIB)
                problems.append(Message("read.archive_too_large", gigabytes=gigabytes, members=MAX_MEMBERS))
                break
            if ".." in path.parts or (member.is_link and is_wanted):
                refused.append(member.name)
            elif member.open and is_wanted:
                problems += _extract(member, target / path)
            elif not member.is_link:
                # Even a folder with nothing wanted in it can tell what kind of capture this is.
                folder = path.parent if member.open else path
                (target / folder).mkdir(parents=True, exist_ok=True)
    except _DAMAGE as error:
        problems.append(_damage(error))
    if refused:
        problems.append(Message("read.archive_refused", names=names_text(refused, 5)))
    return problems[:_MOST_PROBLEMS]


def _relative_path(name: str) -> PurePosixPath:
    """Windows tools separate folders with backslashes, and some archives hold absolute paths."""
    return PurePosixPath(name.replace("\\", "/").lstrip("/"))


def _extract(member: _Member, file: Path) -> list[Message]:
    """A cut file is kept: its reader knows what can be saved."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if member.open and (source := member.open()):
            with source, file.open("wb") as copy:
                shutil.copyfileobj(source, copy, _BLOCK)
    except zipfile.BadZipFile as error:
        # A zip has a checksum for each file, so only this one cannot be trusted.
        file.unlink(missing_ok=True)
        return [_damage(error)]
    except (zlib.error, KeyError, RuntimeError, NotImplementedError) as error:
        return [_damage(error)]
    return []


def _damage(error: Exception) -> Message:
    """The problem that an error stands for. A full disk is no fault of the archive, and ends the work."""
    if isinstance(error, OSError) and error.errno in _DISK_FULL:
        raise MstxanError(Message("read.no_scratch_space", cause=error.strerror)) from None
    first_line = str(error).partition("\n")[0]
    cause = getattr(error, "strerror", None) or first_line
    key = "read.archive_corrupt" if _is_corruption(error) else "read.archive_damaged"
    return Message(key, cause=cause.rstrip(".:"))


def _is_corruption(error: Exception) -> bool:
    """Whether bytes were changed rather than cut off, so that even what was unpacked may be wrong."""
    if isinstance(error, gzip.BadGzipFile | zlib.error | lzma.LZMAError):
        return True
    # tarfile wraps zlib's error, and bz2 has no error of its own, so only their words tell.
    return str(error).startswith(("zlib error", "Invalid data stream"))


def _members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    return _zip_members(archive) if is_zip else _tar_members(archive)


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            unix_mode = info.external_attr >> 16
            is_link = stat.S_ISLNK(unix_mode)
            opener = None if info.is_dir() or is_link else partial(zipped.open, info)
            yield _Member(_zip_name(info), info.file_size, opener, is_link)


def _tar_members(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive) as tar:
        for entry in tar:
            extractor = partial(tar.extractfile, entry) if entry.isfile() else None
            yield _Member(entry.name, entry.size, extractor, entry.issym() or entry.islnk())
        # tarfile takes an archive that is cut between two members for a whole one.
        assert tar.fileobj is not None
        if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
            raise EOFError("unexpected end of data")
        _read_past_last_member(tar.fileobj.read)


def _read_past_last_member(read: Callable[[int], bytes]) -> None:
    """A compressed archive's checksum comes last, and is checked only if it is read.

    Only zeros should remain: tarfile also stops, without a word, at a damaged header.
    """
    has_more = False
    for _ in range(_GIB // _BLOCK):
        block = read(_BLOCK)
        if not block:
            break
        has_more |= block.count(0) < len(block)
    if has_more:
        raise tarfile.ReadError("unreadable data after the last file")


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Chinese Windows writes names in GBK, and some Linux tools in UTF-8, without saying so."""
    if not info.flag_bits & _UTF8_NAMES:
        for encoding in ("utf-8", "gb18030"):
            # zipfile has decoded the name as cp437, so encoding it that way gives its bytes back.
            with suppress(UnicodeError):
                return info.filename.encode("cp437").decode(encoding)
    return info.filename
