"""The API keys in `$TRITON_RAG_HOME/keys.json`. Only their hashes are stored."""

import contextlib
import errno
import hashlib
import re
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from filelock import FileLock

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.store.disk import Corrupt, Stored, file_stamp, read_stored, sync, write_stored

DEFAULT_PRIORITY = 2

_NAME = re.compile(r"\w[\w.@-]{0,63}")


class Key(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A stored key. An entry that lacks a field is an error or has fewer rights, and never has more."""

    name: str
    sha256: str
    # None allows every collection.
    collections: tuple[str, ...] | None
    groups: tuple[str, ...]
    # The highest priority that the key may ask for, where 1 is the highest.
    priority: Annotated[int, msgspec.Meta(ge=1, le=3)]
    # The limit is in requests a minute. None means no limit.
    rate_limit: Annotated[int, msgspec.Meta(ge=1)] | None
    # Whether the key may change documents. A file of format 1 lacks this.
    write: bool = False
    created: str
    revoked: str | None


class _KeyFile(Stored, kw_only=True):
    format: int = 2
    keys: list[Key]


def key_file() -> Path:
    return paths.home() / "keys.json"


def hash_of(secret: str) -> str:
    """Returns the SHA-256 of a key. A key is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def read_keys() -> list[Key]:
    """Returns every key. Revoked ones are kept, so that revoking the last does not open the gateway."""
    if file_stamp(key_file()) is None:
        return []
    try:
        return read_stored(key_file(), _KeyFile).keys
    except Corrupt as error:
        raise Corrupt(f"{error}; restore it, or delete it and create the keys again") from None


def create_key(
    name: str,
    collections: tuple[str, ...] | None = None,
    groups: tuple[str, ...] = (),
    priority: int = DEFAULT_PRIORITY,
    rate_limit: int | None = None,
    write: bool = False,
) -> tuple[str, Key]:
    """Stores a new key, and returns it with its secret, which cannot be recovered later."""
    if not _NAME.fullmatch(name):
        raise RagError(f"{name[:80]!r} cannot name a key; use up to 64 letters, digits and the signs . @ _ -")
    if not all(group.strip() and group.isprintable() for group in groups):
        raise RagError("a group's name must be printable and not empty")
    if rate_limit is not None and not 1 <= rate_limit < 2**31:
        raise RagError("the rate limit is in requests a minute, from 1; leave it out for no limit")
    secret = f"trag_{secrets.token_hex(32)}"
    key = Key(
        name=name,
        sha256=hash_of(secret),
        collections=collections,
        groups=groups,
        priority=priority,
        rate_limit=rate_limit,
        write=write,
        created=timestamp(),
        revoked=None,
    )
    with _locked() as keys:
        if any(other.name == name and not other.revoked for other in keys):
            raise RagError(f"there is a key named {name!r}; revoke it first, or choose another name")
        _replace_file([*keys, key])
    return secret, key


def revoke_key(name: str) -> Key:
    with _locked() as keys:
        at = next((i for i, key in enumerate(keys) if key.name == name and not key.revoked), None)
        if at is None:
            raise RagError("no active key has that name; `triton-rag keys list` shows them")
        keys[at] = msgspec.structs.replace(keys[at], revoked=timestamp())
        try:
            _replace_file(keys)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            _overwrite_file(keys)
    return keys[at]


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@contextlib.contextmanager
def _locked() -> Iterator[list[Key]]:
    file = key_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        yield read_keys()


def _replace_file(keys: list[Key]) -> None:
    # `write_stored` fills this file and renames it, so creating it here keeps the keys private.
    key_file().with_suffix(".tmp").touch(mode=0o600)
    write_stored(key_file(), _KeyFile(keys=keys))


def _overwrite_file(keys: list[Key]) -> None:
    """Writes over the file, which needs no free space, since the JSON is shorter without its indentation."""
    with key_file().open("r+b") as stream:
        stream.write(msgspec.json.encode(_KeyFile(keys=keys)).ljust(key_file().stat().st_size))
    sync(key_file())
