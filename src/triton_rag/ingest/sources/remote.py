"""What a bucket and a git repository have in common."""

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


class Refused(Exception):
    """One file cannot be fetched, though the others can. The message is the cause."""


class Remote(Protocol):
    def files(self) -> dict[str, RemoteFile]:
        """Lists at least the source's files and the sidecars above it, by their paths from the top."""

    def download(self, name: str, target: Path) -> None:
        """Writes a listed file, or raises Refused. Several threads call this at once."""
