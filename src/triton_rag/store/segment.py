"""A segment is a folder of documents and their indexes that never changes. Deletions are marked outside."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from triton_rag.store.disk import checksum, is_tiny, sync
from triton_rag.store.format1 import read_format_1
from triton_rag.store.recipe import Tuning
from triton_rag.store.sealing import Sealed, corrupt, read_sealed, write_sealed
from triton_rag.store.tables import STORE_FILE

# The folders of a collection that hold the segments of its sources, and those of its uploads.
SOURCES, UPLOADS = "segments", "uploads"
# In a segment of uploads, the folder with their own bytes. Each file is named by its SHA-256.
ORIGINALS = "originals"
# A segment of up to this many passages loads in milliseconds, and is scanned on the CPU.
SMALL_ROWS = 5000

# A release of format 1 is its own segment.
SegmentPath = Annotated[str, msgspec.Meta(pattern=r"\A(segments|uploads|releases)/[0-9a-f][0-9a-f-]*\Z")]


class Segment(msgspec.Struct, frozen=True, kw_only=True):
    """Names a segment, and marks those of its documents that no longer count."""

    # Below the collection's folder.
    path: SegmentPath
    # The seal of its manifest, which identifies its content.
    seal: str
    # The fingerprint of the readers and the encoder that made its passages. Empty if there were several.
    reading: str
    index: Tuning
    # How many passages it stores.
    rows: int
    # These two leave out what is deleted.
    documents: int
    passages: int
    # The numbers of the deleted documents, in order.
    deleted: tuple[int, ...] = ()

    @property
    def holds_uploads(self) -> bool:
        return self.path.startswith(f"{UPLOADS}/")

    def without(self, numbers: Collection[int], passages: int) -> "Segment":
        return replace(
            self,
            documents=self.documents - len(numbers),
            passages=self.passages - passages,
            deleted=tuple(sorted({*self.deleted, *numbers})),
        )

    def emptied(self) -> "Segment":
        everything = tuple(range(self.documents + len(self.deleted)))
        return replace(self, documents=0, passages=0, deleted=everything)


class SegmentManifest(Sealed, kw_only=True):
    # What the keyword index adds to each row, so that its keys differ from those of other segments.
    first_key: int
    # The SHA-256 of each file but the originals, by its path within the segment.
    checksums: dict[str, str]


def seal_segment(folder: Path, first_key: int) -> str:
    """Checksums the folder, writes its manifest and returns the seal. From here on, nothing in it changes."""
    paths = sorted(folder.rglob("*"))
    for path in paths:
        sync(path)
    files = (path for path in paths if path.is_file() and path.parent != folder / ORIGINALS)
    checksums = {file.relative_to(folder).as_posix(): checksum(file) for file in files}
    return write_sealed(folder, SegmentManifest(first_key=first_key, checksums=checksums)).seal


def read_segment(folder: Path) -> SegmentManifest:
    if old := read_format_1(folder):
        return SegmentManifest(first_key=0, checksums=old.checksums, seal=old.seal)
    return read_sealed(folder, SegmentManifest)


def verify_segment(folder: Path) -> SegmentManifest:
    """Checks every file that a search uses against its checksum, and returns the manifest."""
    manifest = read_segment(folder)

    def check(name: str) -> None:
        verify_file(folder, name, manifest.checksums[name])

    check(STORE_FILE)
    with ThreadPoolExecutor(4) as pool:
        # Starting threads takes longer than checking a small segment.
        each = map if is_tiny(folder / STORE_FILE) else pool.map
        list(each(check, manifest.checksums.keys() - {STORE_FILE}))
    return manifest


def verify_file(folder: Path, name: str, expected: str) -> None:
    if not (folder / name).is_file() or checksum(folder / name) != expected:
        raise corrupt(folder, name)
