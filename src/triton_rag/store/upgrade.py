"""Reads what is stored, in today's format or any released one. No other module knows an older format.

Nothing is rewritten to be read. The next commit stores the state in today's format, and segments stay as they
are until they are merged.
"""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import asdict, replace

from triton_rag.models.encoder import EncoderIdentity
from triton_rag.store.disk import Corrupt, Stored, decode_stored, digest
from triton_rag.store.manifest import SOURCES, UPLOADS, BuildInputs, Manifest, Segment, Tuning
from triton_rag.store.permissions import Ledger
from triton_rag.store.state import State, StateFile, Sync, Uploads, decode_state

# Formats 1 and 2 kept a folder for each release, and in format 1 that folder was its only segment.
PLACES = (SOURCES, UPLOADS, "releases")
_S = TypeVar("_S", bound=Stored)


class SegmentManifest(Stored, kw_only=True):
    format: int = 2
    seal: str = ""
    # What the keyword index adds to each row, so that its keys differ from those of other segments.
    first_key: int
    # The SHA-256 of each file but the originals, by its path within the segment.
    checksums: dict[str, str]


class _Release1(Stored, kw_only=True):
    """A seal covers the fields in this order, so they never change."""

    id: str
    collection: str
    created: float
    previous: int | None
    documents: int
    passages: int
    encoder: EncoderIdentity
    recipe: BuildInputs
    index: Tuning
    checksums: dict[str, str]
    seal: str


class _Release2(Stored, kw_only=True):
    format: int = 2
    seal: str
    id: str
    collection: str
    created: float
    previous: int | None
    encoder: EncoderIdentity
    recipe: BuildInputs
    segments: tuple[Segment, ...]


class _Uploads2(Uploads, frozen=True, kw_only=True):
    collection_id: str = ""


class _Ledger1(Stored):
    documents: Ledger = msgspec.field(default_factory=dict)


class _Pointer2(Stored, kw_only=True):
    format: int = 2
    release: str
    uploads: _Uploads2 = _Uploads2()


class _Named(msgspec.Struct):
    id: str


class _SharedState2(Stored, kw_only=True):
    format: int = 2
    number: int
    releases: list[_Named]
    permissions: _Ledger1
    uploads: _Uploads2 = _Uploads2()


def seal_of(manifest: Stored) -> str:
    return digest(msgspec.json.encode(replace(manifest, seal=""))).hex()


def read_folder_state(file: Path) -> State:
    if state := _current(data := file.read_bytes(), file):
        return state
    pointer, ledger = decode_stored(data, _Pointer2, file), _Ledger1()
    if (permissions := file.with_name("permissions.json")).exists():
        ledger = decode_stored(permissions.read_bytes(), _Ledger1, permissions)
    others = [path.name for path in file.parent.glob("releases/[0-9]*-*") if path.name != pointer.release]
    return _joined(
        State(permissions=ledger.documents),
        pointer.uploads,
        [pointer.release, *others],
        lambda name: (file.parent / name).read_bytes(),
    )


def read_shared_state(data: bytes, origin: str, read: Callable[[str], bytes]) -> State:
    """`read` takes a path within the collection."""
    if state := _current(data, origin):
        return state
    old = decode_stored(data, _SharedState2, origin)
    state = State(number=old.number, permissions=old.permissions.documents)
    return _joined(state, old.uploads, [each.id for each in old.releases], read) if old.releases else state


def read_segment_manifest(file: Path) -> SegmentManifest:
    if _format(data := file.read_bytes(), file) > 1:
        return _sealed(data, SegmentManifest, file)
    old = _sealed(data, _Release1, file)
    return SegmentManifest(first_key=0, checksums=old.checksums, seal=old.seal)


def upgrade_tables(db: sqlite3.Connection) -> None:
    """Gives a segment's read-only database the tables of today, as temporary views."""
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) < 3:
        db.execute("CREATE TEMP VIEW data (document, file, tables) AS SELECT 0, '', '' WHERE 0")
    if version < 2:
        db.execute("CREATE TEMP VIEW passages AS SELECT *, NULL AS gap, 0 AS continues FROM main.passages")


def _format(data: bytes, origin: object) -> int:
    return decode_stored(data, Stored, origin, any_format=True).format


def _current(data: bytes, origin: object) -> State | None:
    if _format(data, origin) < 3:
        return None
    file = decode_stored(data, StateFile, origin)
    if digest(bytes(file.state)).hex() != file.checksum:
        raise Corrupt(f"{origin} is corrupt")
    return decode_state(file.state)


def _sealed(data: bytes, shape: type[_S], origin: object) -> _S:
    manifest = decode_stored(data, shape, origin)
    if asdict(manifest)["seal"] != seal_of(manifest):
        raise Corrupt(f"{origin} is corrupt")
    return manifest


def _joined(state: State, uploads: _Uploads2, ids: Sequence[str], read: Callable[[str], bytes]) -> State:
    """Makes one state of what formats 1 and 2 kept in several files. The first id is the live release's."""
    whole = {}
    for release_id in ids:
        with suppress(Corrupt, FileNotFoundError):
            whole[release_id] = _release(read(name := f"releases/{release_id}/manifest.json"), name)
    if not whole:
        raise Corrupt(f"the manifest of release {ids[0]} is corrupt")
    releases = [whole.get(each) or _unreadable(each, list(whole.values())) for each in ids]
    live = releases[0]
    return replace(
        replace(state, releases=tuple(releases)).with_live(live),
        collection_id=uploads.collection_id,
        uploads=Uploads(
            encoder=uploads.encoder if uploads.segments else live.encoder.fingerprint,
            segments=uploads.segments,
            removals=uploads.removals,
        ),
        sync=Sync(live.created if live.recipe.sources else None),
    )


def _release(data: bytes, origin: str) -> Manifest:
    old: _Release1 | _Release2
    if _format(data, origin) > 1:
        segments = (old := _sealed(data, _Release2, origin)).segments
    else:
        old = _sealed(data, _Release1, origin)
        itself = Segment(
            path=f"releases/{old.id}", rows=old.passages, passages=old.passages, documents=old.documents
        )
        itself = replace(itself, seal=old.seal, reading=old.recipe.reading, index=old.index)
        segments = (itself,) if old.passages else ()
    return msgspec.convert(msgspec.to_builtins(asdict(old) | {"segments": segments}), Manifest)


def _unreadable(release_id: str, whole: Sequence[Manifest]) -> Manifest:
    """Stands for a corrupt release with a segment that fails its check, so `index` or `rollback` mends it."""
    segment = Segment(path=f"releases/{release_id}", rows=1, documents=1, passages=1)
    release = replace(max(whole, key=lambda each: each.number), id=release_id, segments=(segment,))
    earlier = (each.number for each in whole if each.number < release.number)
    return replace(release, previous=max(earlier, default=None))
