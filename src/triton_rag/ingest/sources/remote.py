"""What buckets, git repositories and drives have in common."""

import errno
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, Protocol


class RemoteFile(NamedTuple):
    # This changes whenever the content does.
    version: str
    size: int
    # Seconds since the epoch.
    modified: float
    # Why it cannot be fetched, if the listing shows that.
    refusal: str = ""
    # Who may read it, if the remote limits that, and why nobody may, if that is so.
    groups: list[str] | None = None
    closed: str = ""
    # The file that it is a link to.
    target: str = ""


class Refused(Exception):
    """One file cannot be fetched, though the others can. The message is the cause."""


class Remote(Protocol):
    def files(self) -> dict[str, RemoteFile]:
        """Lists at least the source's files and the sidecars above it, by their paths from the top."""

    def prefetch(self, names: Collection[str]) -> None:
        """Is told what will be downloaded, in case that is quicker all at once."""
        return

    def download(self, name: str, target: Path) -> None:
        """Writes a listed file, or raises Refused. Several threads call this at once."""


def is_out_of_room(error: OSError, folder: Path) -> bool:
    """git and rclone give no error number, and git does not always name the cause."""
    is_named = error.errno in (errno.ENOSPC, errno.EDQUOT) or "no space left" in str(error).lower()
    return is_named or shutil.disk_usage(folder).free < 64 << 10


def folders_above(name: str) -> list[str]:
    """Returns "", "a" and "a/b" for "a/b/c"."""
    return ["", *(name[: slash.start()] for slash in re.finditer("/", name))] if name else []
