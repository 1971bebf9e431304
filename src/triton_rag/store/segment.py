"""Seals a segment's folder with checksums, and checks it against them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from triton_rag.store.disk import Corrupt, checksum, is_tiny, sync, write_stored
from triton_rag.store.tables import STORE_FILE
from triton_rag.store.upgrade import SegmentManifest, read_segment_manifest, seal_of

# In a segment of uploads, the folder with their own bytes. Each file is named by its SHA-256.
ORIGINALS = "originals"
_MANIFEST_FILE = "manifest.json"


def table_file(segment: Path, name: str) -> Path:
    """The rows of one document's tables. The name is their digest."""
    return segment / "tables" / f"{bytes.fromhex(name).hex()}.sqlite"


def seal_segment(folder: Path, first_key: int) -> str:
    """Checksums the folder, writes its manifest and returns the seal. From here on, nothing in it changes."""
    paths = sorted(folder.rglob("*"))
    files = [path for path in paths if path.is_file() and path.parent != folder / ORIGINALS]
    done = _side_by_side(folder, [*(partial(checksum, f) for f in files), *(partial(sync, p) for p in paths)])
    checksums = {file.relative_to(folder).as_posix(): each for file, each in zip(files, done, strict=False)}
    manifest = SegmentManifest(first_key=first_key, checksums=checksums)
    write_stored(folder / _MANIFEST_FILE, replace(manifest, seal=(seal := seal_of(manifest))))
    return seal


def verify_segment(folder: Path, *, tables_only: bool = False) -> SegmentManifest:
    """Checks every file that a search uses against its checksum, and returns the manifest."""
    try:
        manifest = read_segment_manifest(folder / _MANIFEST_FILE)
    except (Corrupt, FileNotFoundError):
        raise _corrupt(folder, _MANIFEST_FILE) from None

    names = [STORE_FILE] if tables_only else dict.fromkeys([STORE_FILE, *manifest.checksums])
    _side_by_side(folder, [partial(_verify_file, folder, name, manifest.checksums[name]) for name in names])
    return manifest


def verify_original(original: Path) -> None:
    _verify_file(original.parent.parent, f"{ORIGINALS}/{original.name}", original.name)


def _side_by_side(folder: Path, calls: list[Callable[[], Any]]) -> list[Any]:
    with ThreadPoolExecutor(4) as pool:
        # Starting threads takes longer than going through a small segment.
        is_small = not (folder / STORE_FILE).is_file() or is_tiny(folder / STORE_FILE)
        return list((map if is_small else pool.map)(call, calls))


def _verify_file(folder: Path, name: str, expected: str) -> None:
    if not (folder / name).is_file() or checksum(folder / name) != expected:
        raise _corrupt(folder, name)


def _corrupt(folder: Path, name: str) -> Corrupt:
    return Corrupt(
        f"{folder} is corrupt: {name} is missing or fails its checksum; "
        "run `triton-rag index` or `triton-rag rollback` on that collection"
    )
