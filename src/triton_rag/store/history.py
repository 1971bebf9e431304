"""Lists a collection's releases."""

from contextlib import suppress
from dataclasses import dataclass

from triton_rag.errors import RagError
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import Manifest, read_manifest


@dataclass(frozen=True)
class ListedRelease:
    collection: str
    id: str
    live: bool
    # With the uploads. None if the manifest is corrupt, or has a newer format.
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
            manifest = folder.uploads().added_to(read_manifest(folder.release(release_id)))
        listed.append(ListedRelease(folder.name, release_id, release_id == live_id, manifest))
    return listed
