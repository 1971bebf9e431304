"""Brings a collection's folder in line with the shared store.

Releases are copied under the folder's build lock, and everything else under its commit lock.
"""

from contextlib import suppress

from triton_rag.errors import RagError
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import Corrupt, remove_tree, write_stored
from triton_rag.store.layout import Origin
from triton_rag.store.manifest import verify
from triton_rag.store.permissions import NOBODY, PermissionLedger, read_ledger
from triton_rag.store.pointer import Pointer, Uploads
from triton_rag.store.segment import verify_segment
from triton_rag.store.sharing.state import SharedRelease, State
from triton_rag.store.sharing.store import SharedStore


class NameTaken(RagError):
    """The store and this home each have a collection of their own under one name."""


def require_replaceable(folder: CollectionFolder, store: SharedStore, state: State) -> None:
    """Raises if copying from the store would replace local releases or writes that exist nowhere else."""
    # Without a pointer, they are only what is left of a first write that the store did not take.
    if not folder.pointer_file.exists() or folder.copied_from():
        return
    uploads = folder.uploads()
    has_own_writes = (uploads.segments or uploads.removals) and uploads.segments != state.uploads.segments
    if has_own_writes or set(folder.release_ids()) - set(state.release_ids):
        raise NameTaken(
            f"{store.location} holds a collection {folder.name!r}, which would replace the unshared one "
            f"in {folder.path}; move or delete that folder, or set TRITON_RAG_HOME to another home"
        )


def mark_as_copy(folder: CollectionFolder, store: SharedStore) -> None:
    if folder.copied_from() != store.location:
        write_stored(folder.origin, Origin(store.location))


def drop_if_deleted(folder: CollectionFolder, store: SharedStore, state: State) -> None:
    """Erases the copy of a collection that was deleted, even if another has its name by now."""
    pointer = folder.pointer_if_known() if folder.copied_from() == store.location else None
    if pointer and (not state.releases or state.uploads.collection_id != pointer.uploads.collection_id):
        folder.erase()


def copy_permissions(folder: CollectionFolder, state: State) -> None:
    known = PermissionLedger()
    with suppress(Corrupt):
        if (known := read_ledger(folder.permissions)) == state.permissions:
            return
    write_stored(folder.permissions, state.permissions)
    # A document was purged on another machine, so drop the embeddings that an unfinished build saved here.
    if any(access == NOBODY for _, access in state.permissions.documents.items() - known.documents.items()):
        folder.forget_embeddings()


def copy_release(folder: CollectionFolder, store: SharedStore, release: SharedRelease) -> None:
    """Downloads what this folder lacks of a release, or all of it if the copy here is corrupt.

    The caller verifies the download.
    """
    if folder.release(release.id).exists():
        with suppress(Corrupt):
            verify(folder.release(release.id))
            return
        discard_release(folder, release)
    for part in release.parts:
        if not (folder.path / part).exists():
            store.download(folder.name, part, scratch := folder.new_scratch())
            folder.add(scratch, part)


def discard_release(folder: CollectionFolder, release: SharedRelease) -> None:
    """Removes a corrupt release, with those of its segments that are corrupt."""
    folder.remove(release.id)
    for part in release.segments:
        try:
            verify_segment(folder.path / part)
        except Corrupt:
            remove_tree(folder.path / part)


def copy_pointer(folder: CollectionFolder, store: SharedStore, release_id: str, uploads: Uploads) -> None:
    """Downloads the uploads' new segments, and then makes them live beside this release."""
    for segment in uploads.segments:
        if not (folder.path / segment.path).exists():
            store.download(folder.name, segment.path, scratch := folder.new_commit_scratch())
            verify_segment(scratch)
            folder.add(scratch, segment.path)
    if (pointer := Pointer(release=release_id, uploads=uploads)) != folder.pointer_if_known():
        folder.point(pointer)


def drop_other_releases(folder: CollectionFolder, state: State) -> None:
    for release_id in set(folder.release_ids()) - {*state.release_ids, folder.live_id_if_known()}:
        folder.remove(release_id)
