"""Finds what a build starts from: an earlier release, and the paths to mirror."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

from triton_rag.errors import RagError
from triton_rag.index.storage.collection import CollectionFolder
from triton_rag.index.storage.disk import Corrupt
from triton_rag.index.storage.manifest import Manifest, read_manifest, verify


def find_base(folder: CollectionFolder) -> tuple[Manifest | None, bool]:
    """Returns the release to build on, and whether it is the live one. Corrupt ones are skipped."""
    live_id = folder.live_id_if_known()
    for release_id in folder.rank_releases(live_id):
        with suppress(Corrupt):
            return verify(folder.release(release_id)), release_id == live_id
    return None, False


def resolve_sources(given: Sequence[Path] | None, folder: CollectionFolder) -> list[Path]:
    if given:
        # Links are not followed, since one may be pointed elsewhere before the next build.
        return list(dict.fromkeys(Path(os.path.abspath(path.expanduser())) for path in given))  # noqa: PTH100
    for release_id in folder.rank_releases(folder.live_id_if_known()):
        with suppress(Corrupt):
            uris = read_manifest(folder.release(release_id)).recipe.sources
            return [Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://")))) for uri in uris]
    raise RagError(
        f"collection {folder.name!r} has no recorded sources; "
        f"name them: triton-rag index FOLDER --collection {folder.name}"
    )
