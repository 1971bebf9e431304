"""Reads and writes the manifest of a release or a segment, which holds a checksum of its own fields."""

from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from triton_rag.store.disk import Corrupt, Stored, digest, read_stored, write_stored

MANIFEST_FILE = "manifest.json"


class Sealed(Stored, kw_only=True):
    format: int = 2
    seal: str = ""


_S = TypeVar("_S", bound=Sealed)


def write_sealed(folder: Path, manifest: _S) -> _S:
    sealed = replace(manifest, seal=seal_of(manifest))
    write_stored(folder / MANIFEST_FILE, sealed)
    return sealed


def read_sealed(folder: Path, shape: type[_S]) -> _S:
    try:
        manifest = read_stored(folder / MANIFEST_FILE, shape)
    except Corrupt:
        raise corrupt(folder) from None
    if manifest.seal != seal_of(manifest):
        raise corrupt(folder)
    return manifest


def seal_of(manifest: Stored) -> str:
    return digest(msgspec.json.encode(replace(manifest, seal=""))).hex()


def corrupt(folder: Path, name: str = MANIFEST_FILE) -> Corrupt:
    return Corrupt(
        f"{folder} is corrupt: {name} is missing or fails its checksum; "
        "run `triton-rag index` or `triton-rag rollback` on that collection"
    )
