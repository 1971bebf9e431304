"""Lists a collection's releases, and goes back to an earlier one."""

from contextlib import suppress
from dataclasses import dataclass

from triton_rag.errors import RagError
from triton_rag.index.storage.collection import CollectionFolder
from triton_rag.index.storage.disk import Corrupt
from triton_rag.index.storage.manifest import Manifest, read_manifest, verify


@dataclass(frozen=True)
class ListedRelease:
    collection: str
    id: str
    live: bool
    # None if the manifest is corrupt, or has a newer format.
    manifest: Manifest | None


def list_releases(folder: CollectionFolder) -> list[ListedRelease]:
    """Lists the releases, newest first.

    Only their manifests are checked, since checking a whole release reads all of it.
    """
    live_id = folder.live_id_if_known()
    listed = []
    for release_id in folder.release_ids():
        manifest = None
        with suppress(RagError):
            manifest = read_manifest(folder.release(release_id))
        listed.append(ListedRelease(folder.name, release_id, release_id == live_id, manifest))
    return listed


def roll_back(folder: CollectionFolder) -> Manifest:
    """Makes the previous release live again, passing over any that are corrupt."""
    with folder.writing():
        live_id = folder.live_id()
        earlier = folder.lineage(live_id)[1:] if live_id else []
        for release_id in earlier:
            with suppress(Corrupt):
                manifest = verify(folder.release(release_id))
                folder.make_live(release_id)
                return manifest
    if earlier:
        raise RagError(
            f"every earlier release of collection {folder.name!r} is corrupt ({', '.join(earlier)}), "
            "so the live one stays; restore the documents and run `triton-rag index`"
        )
    raise RagError(
        f"collection {folder.name!r} has no earlier release to go back to; "
        "index.keep_releases sets how many are kept"
    )
