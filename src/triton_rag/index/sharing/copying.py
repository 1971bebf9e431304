"""Brings a collection's folder in line with the shared store. The caller holds the folder's lock."""

from contextlib import suppress

from triton_rag.errors import RagError
from triton_rag.index.access.permissions import NOBODY, PermissionLedger, read_ledger
from triton_rag.index.sharing.store import SharedStore, State
from triton_rag.index.storage.collection import CollectionFolder, Origin
from triton_rag.index.storage.disk import Corrupt, write_stored
from triton_rag.index.storage.manifest import verify


class NameTaken(RagError):
    """The store and this home each have a collection of their own under one name."""


def require_replaceable(folder: CollectionFolder, store: SharedStore, state: State) -> None:
    """Raises if copying from the store would replace local releases that exist nowhere else."""
    if folder.copied_from() is None and set(folder.release_ids()) - set(state.release_ids):
        raise NameTaken(
            f"{store.location} holds a collection {folder.name!r}, which would replace the unshared one "
            f"in {folder.path}; move or delete that folder, or set TRITON_RAG_HOME to another home"
        )


def mark_as_copy(folder: CollectionFolder, store: SharedStore) -> None:
    write_stored(folder.origin, Origin(store.location))


def copy_permissions(folder: CollectionFolder, state: State) -> None:
    known = PermissionLedger()
    with suppress(Corrupt):
        if (known := read_ledger(folder.permissions)) == state.permissions:
            return
    write_stored(folder.permissions, state.permissions)
    # A document was purged on another machine, so drop the embeddings that an unfinished build saved here.
    if any(access == NOBODY for _, access in state.permissions.documents.items() - known.documents.items()):
        folder.forget_embeddings()


def copy_release(folder: CollectionFolder, store: SharedStore, release_id: str) -> None:
    """Downloads a release, unless an intact copy is here already. The caller verifies the download."""
    if folder.release(release_id).exists():
        with suppress(Corrupt):
            verify(folder.release(release_id))
            return
        folder.remove(release_id)
    store.download(folder.name, release_id, scratch := folder.new_scratch())
    folder.add(scratch, release_id)


def drop_other_releases(folder: CollectionFolder, state: State) -> None:
    for release_id in set(folder.release_ids()) - {*state.release_ids, folder.live_id_if_known()}:
        folder.remove(release_id)
