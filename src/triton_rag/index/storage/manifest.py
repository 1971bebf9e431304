"""A release's manifest describes it, and has the checksums that it must match before use."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import msgspec

from triton_rag.errors import RagError
from triton_rag.index.storage.disk import Corrupt, Stored, checksum, digest, read_stored, sync, write_stored
from triton_rag.models.encoder import EncoderIdentity

Kind = Literal["flat", "hnsw", "ivf"]

MANIFEST_FILE = "manifest.json"


class Tuning(msgspec.Struct, frozen=True):
    kind: Kind
    # IVF's nprobe, or HNSW's efSearch.
    effort: int = 0
    # recall@10 against exact search.
    recall: float = 1.0


class BuildInputs(msgspec.Struct, frozen=True, omit_defaults=True):
    """The inputs, besides the documents themselves, that decide what a release holds."""

    # URLs. A path is a file URI, since those can hold names in any encoding.
    sources: tuple[str, ...]
    # A fingerprint of the readers' version, the document settings and the tokenizer.
    reading: str
    kind: Kind
    min_recall: float
    # Left out when empty, since the seal of a format 1 manifest does not cover it.
    exclude: tuple[str, ...] = ()


class Manifest(Stored, kw_only=True):
    id: str
    collection: str
    created: float
    # The number of the release that this one took over from.
    previous: int | None
    documents: int
    passages: int
    encoder: EncoderIdentity
    # The stored format fixes this field's name.
    recipe: BuildInputs
    index: Tuning
    # The SHA-256 of each file, by its path within the release.
    checksums: dict[str, str] = msgspec.field(default_factory=dict)
    # A checksum of every field above.
    seal: str = ""

    def require_encoder(self, encoder: EncoderIdentity) -> None:
        if self.encoder.fingerprint == encoder.fingerprint:
            return
        ours = "other weights or settings for it" if self.encoder.name == encoder.name else encoder.name
        raise RagError(
            f"collection {self.collection!r} was indexed with the encoder {self.encoder.name}, but this "
            f"pipeline has {ours}; run `triton-rag index --collection {self.collection}` with this pipeline"
        )


def write_manifest(folder: Path, manifest: Manifest) -> Manifest:
    """Checksums the folder and writes its manifest. From here on, nothing in the folder changes."""
    paths = sorted(folder.rglob("*"))
    for path in paths:
        sync(path)
    checksums = {path.relative_to(folder).as_posix(): checksum(path) for path in paths if path.is_file()}
    manifest = msgspec.structs.replace(manifest, checksums=checksums)
    manifest.seal = _seal(manifest)
    write_stored(folder / MANIFEST_FILE, manifest)
    return manifest


def read_manifest(folder: Path) -> Manifest:
    try:
        manifest = read_stored(folder / MANIFEST_FILE, Manifest)
    except Corrupt:
        raise _corrupt(folder, MANIFEST_FILE) from None
    if manifest.seal != _seal(manifest):
        raise _corrupt(folder, MANIFEST_FILE)
    return manifest


def verify(folder: Path) -> Manifest:
    """Checks every file against its checksum, and returns the manifest."""
    manifest = read_manifest(folder)

    def check(name: str) -> None:
        if not (folder / name).is_file() or checksum(folder / name) != manifest.checksums[name]:
            raise _corrupt(folder, name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, manifest.checksums))
    return manifest


def _seal(manifest: Manifest) -> str:
    return digest(msgspec.json.encode(msgspec.structs.replace(manifest, seal=""))).hex()


def _corrupt(folder: Path, name: str) -> Corrupt:
    return Corrupt(
        f"release {folder} is corrupt: {name} is missing or fails its checksum; "
        "run `triton-rag index` or `triton-rag rollback` on that collection"
    )
