"""Reads the manifest of format 1, in which a release was one folder with everything in it."""

from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.store.disk import Stored, read_stored
from triton_rag.store.recipe import BuildInputs, Tuning
from triton_rag.store.sealing import MANIFEST_FILE, corrupt, seal_of


class Format1Manifest(Stored, kw_only=True):
    """The seal covers these fields in this order, so they never change."""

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


def read_format_1(folder: Path) -> Format1Manifest | None:
    """Returns None if the folder's manifest does not have this format."""
    try:
        manifest = read_stored(folder / MANIFEST_FILE, Format1Manifest)
    except RagError:
        return None
    if manifest.seal != seal_of(manifest):
        raise corrupt(folder)
    return manifest
