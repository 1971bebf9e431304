"""Writes files so that they survive a crash, and reads and writes JSON that states its format version."""

import hashlib
import os
import shutil
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from triton_rag.errors import RagError

_TINY_BYTES = 256 << 10


class Corrupt(RagError):
    """Stored files are missing or differ from what was written."""


class Stored(msgspec.Struct, kw_only=True):
    """The default of `format` is the version that is written, and the newest that can be read."""

    format: int = 1


_S = TypeVar("_S", bound=Stored)


def read_stored(file: Path, shape: type[_S]) -> _S:
    try:
        return decode_stored(file.read_bytes(), shape, file)
    except FileNotFoundError:
        raise Corrupt(f"{file} is missing") from None


def decode_stored(data: bytes, shape: type[_S], origin: object, *, any_format: bool = False) -> _S:
    newest = _newest_format(shape)
    try:
        if not any_format and (found := msgspec.json.decode(data, type=Stored).format) > newest:
            raise RagError(
                f"{origin} has format {found}, and this version reads {newest}; upgrade triton-rag"
            )
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Corrupt(f"{origin} is corrupt ({error})") from None


@cache
def _newest_format(shape: type[Stored]) -> int:
    return next(field.default for field in msgspec.structs.fields(shape) if field.name == "format")


def write_stored(file: Path, value: Stored) -> None:
    replace_file(file, msgspec.json.format(msgspec.json.encode(value)))


def replace_file(file: Path, data: bytes, through: Path | None = None) -> None:
    """Replaces a file atomically, for one writer at a time. `through` is a file whose blocks it may use."""
    unfinished = through or file.with_suffix(".tmp")
    with unfinished.open("r+b" if through else "wb") as stream:
        stream.write(data)
        stream.truncate()
    sync(unfinished)
    unfinished.replace(file)
    sync(file.parent)


def file_stamp(file: Path) -> tuple[int, int, int] | None:
    """Returns a value that changes whenever the file does, or None if there is no such file."""
    try:
        status = file.stat()
    except FileNotFoundError:
        # A link that leads nowhere must not pass for a file that never was.
        if file.is_symlink():
            raise
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def is_tiny(file: Path) -> bool:
    """Whether to read a file whole. Left open or mapped, it would take up a file descriptor."""
    return file.stat().st_size <= _TINY_BYTES


def link_or_copy(source: Path | str, target: Path | str) -> None:
    """Gives a file that never changes a second name. Some network drives have no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
        sync(Path(target))


def remove_tree(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
