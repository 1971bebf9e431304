"""A release's manifest describes it, and lists the segments that hold the documents of its sources."""

from pathlib import Path

import msgspec

from triton_rag.errors import RagError
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.store.format1 import read_format_1
from triton_rag.store.recipe import BuildInputs, Tuning
from triton_rag.store.sealing import Sealed, read_sealed
from triton_rag.store.segment import SMALL_ROWS, Segment, verify_segment


class Manifest(Sealed, kw_only=True):
    id: str
    collection: str
    created: float
    # The number of the release that this one took over from.
    previous: int | None
    encoder: EncoderIdentity
    recipe: BuildInputs
    segments: tuple[Segment, ...]

    @property
    def documents(self) -> int:
        return sum(segment.documents for segment in self.segments)

    @property
    def passages(self) -> int:
        return sum(segment.passages for segment in self.segments)

    @property
    def index(self) -> Tuning:
        """The tuning of the largest segment."""
        return max(self.segments, key=lambda each: each.rows).index if self.segments else Tuning("flat")

    @property
    def gpu_segments(self) -> list[Segment]:
        """The segments that a GPU holds, if one is used. A small one would only wait there for the LLM."""
        return [segment for segment in self.segments if segment.rows > SMALL_ROWS]

    def with_segments(self, segments: tuple[Segment, ...]) -> "Manifest":
        return msgspec.structs.replace(self, segments=segments)

    def require_encoder(self, encoder: EncoderIdentity) -> None:
        if self.encoder.fingerprint == encoder.fingerprint:
            return
        ours = "other weights or settings for it" if self.encoder.name == encoder.name else encoder.name
        raise RagError(
            f"collection {self.collection!r} was indexed with the encoder {self.encoder.name}, but this "
            f"pipeline has {ours}; run `triton-rag index --collection {self.collection}` with this pipeline"
        )


def read_manifest(folder: Path) -> Manifest:
    if (old := read_format_1(folder)) is None:
        return read_sealed(folder, Manifest)
    itself = Segment(
        path=f"releases/{old.id}",
        seal=old.seal,
        reading=old.recipe.reading,
        index=old.index,
        rows=old.passages,
        documents=old.documents,
        passages=old.passages,
    )
    return Manifest(
        id=old.id,
        collection=old.collection,
        created=old.created,
        previous=old.previous,
        encoder=old.encoder,
        recipe=old.recipe,
        segments=(itself,) if old.passages else (),
    )


def verify(folder: Path) -> Manifest:
    """Checks every segment of the release in this folder against its checksums, and returns the manifest."""
    manifest = read_manifest(folder)
    for segment in manifest.segments:
        verify_segment(folder.parent.parent / segment.path)
    return manifest
