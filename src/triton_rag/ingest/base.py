"""Finds what a build starts from: an earlier release, and the recorded sources."""

from contextlib import suppress

from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import Corrupt
from triton_rag.store.manifest import Manifest, read_manifest, verify
from triton_rag.store.recipe import BuildInputs


def find_base(folder: CollectionFolder) -> tuple[Manifest | None, bool]:
    """Returns the release to build on, and whether it is the live one. Corrupt ones are skipped."""
    live_id = folder.live_id_if_known()
    for release_id in folder.rank_releases(live_id):
        with suppress(Corrupt):
            return verify(folder.release(release_id)), release_id == live_id
    return None, False


def recorded_inputs(folder: CollectionFolder) -> BuildInputs | None:
    for release_id in folder.rank_releases(folder.live_id_if_known()):
        with suppress(Corrupt):
            return read_manifest(folder.release(release_id)).recipe
    return None
