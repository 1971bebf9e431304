"""Reads the metadata that sidecar files give to a place, from the top of the file system down."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from triton_rag.documents.cleaning import decode
from triton_rag.documents.formats import extension
from triton_rag.documents.metadata import GROUPS, BadMetadata, parse_json, parse_yaml
from triton_rag.documents.model import UnreadableFile

_SIDECAR = re.compile(r"(?:(.+)\.|[._])meta(?:data)?\.(?:json|ya?ml)", re.IGNORECASE | re.DOTALL)
_ENDINGS = [".".join(parts) for parts in product(("meta", "metadata"), ("json", "yaml", "yml"))]
_MAX_BYTES = 1 << 20

# A folder's sidecars, by the name that they describe in lower case. "" is the folder itself.
Listing = dict[str, list[str]]


class Inherited(NamedTuple):
    """The metadata from the sidecars so far. One broken sidecar hides everything below it."""

    metadata: dict[str, Any]
    broken: bool = False

    @property
    def groups(self) -> list[str] | None:
        return [] if self.broken else self.metadata.get(GROUPS)


def is_sidecar(name: str) -> bool:
    return _SIDECAR.fullmatch(name) is not None


def listing_of(names: Iterable[str]) -> Listing:
    listing = defaultdict(list)
    for name in sorted(names):
        if sidecar := _SIDECAR.fullmatch(name):
            listing[(sidecar[1] or "").lower()].append(name)
    return listing


def described_as(name: str) -> list[str]:
    """Returns the keys of a `Listing` that apply to this file or folder, the nearest last."""
    return [target for target in (name.rpartition(".")[0], name) if target]


class Sidecars:
    """Reads each sidecar once. `refusal` says why one may not be read, and nothing above `tops` is."""

    def __init__(self, refusal: Callable[[Path], str | None], tops: Collection[Path]) -> None:
        # The cause, for each sidecar that could not be used.
        self.broken: dict[Path, str] = {}
        self._refusal, self._tops = refusal, tops
        self._read: dict[Path, dict[str, Any]] = {}
        self._listings: dict[Path, Listing | None] = {}
        self._inside: dict[Path, Inherited] = {}

    def at(self, path: Path) -> Inherited:
        """Returns what the sidecars beside and above a file or folder say of it."""
        if path in self._tops or path == path.parent:
            return Inherited({})
        if (folder := path.parent) not in self._inside:
            self._inside[folder] = self.apply(folder, self._naming(folder, [""]), self.at(folder))
        return self.apply(folder, self._naming(folder, described_as(path.name)), self._inside[folder])

    def apply(self, folder: Path, names: Iterable[str], inherited: Inherited) -> Inherited:
        for path in (folder / name for name in names):
            if path not in self._read:
                try:
                    self._read[path] = self._parse(path)
                except BadMetadata as error:
                    self._read[path], self.broken[path] = {}, str(error)
            inherited = Inherited(
                inherited.metadata | self._read[path], inherited.broken or path in self.broken
            )
        return inherited

    def _naming(self, folder: Path, targets: list[str]) -> list[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = listing_of(os.listdir(folder))  # noqa: PTH208
            except OSError:
                self._listings[folder] = None
        if (listing := self._listings[folder]) is not None:
            return [name for target in targets for name in listing.get(target.lower(), ())]
        # A folder is often shared out of one that may be passed through, but not listed.
        starts = [start for target in targets for start in ([f"{target}."] if target else [".", "_"])]
        return [name for name in map("".join, product(starts, _ENDINGS)) if os.path.lexists(folder / name)]

    def _parse(self, path: Path) -> dict[str, Any]:
        try:
            if cause := self._refusal(path):
                raise BadMetadata(cause)
            if not path.is_file() or path.stat().st_size > _MAX_BYTES:
                raise BadMetadata("a sidecar must be a file of at most 1 MB")
            text = decode(path.read_bytes())
        except OSError as error:
            raise BadMetadata(f"cannot be opened: {error.strerror}") from None
        except UnreadableFile as error:
            raise BadMetadata(str(error)) from None
        return parse_json(text) if extension(path.name) == "json" else parse_yaml(text)
