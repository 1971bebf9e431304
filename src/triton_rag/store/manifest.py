"""A release's manifest describes it, and lists the segments that hold the documents of its sources."""

from collections.abc import Collection
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from triton_rag.errors import RagError
from triton_rag.models.encoder import EncoderIdentity

# The folders of a collection that hold the segments of its sources, and those of its uploads.
SOURCES, UPLOADS = "segments", "uploads"
# A segment of up to this many passages loads in milliseconds, and is scanned on the CPU.
SMALL_ROWS = 5000
Kind = Literal["flat", "hnsw", "ivf"]
SegmentPath = Annotated[str, msgspec.Meta(pattern=r"\A[a-z]+/[0-9a-f][0-9a-f-]*\Z")]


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
    exclude: tuple[str, ...] = ()
    # The names of the document settings that differed from their defaults.
    customised: tuple[str, ...] = ()


class Segment(msgspec.Struct, frozen=True, kw_only=True):
    """Names a folder of documents that never changes, and marks those of them that no longer count."""

    # Below the collection's folder.
    path: SegmentPath
    # Identifies its content.
    seal: str = ""
    # The fingerprint of the readers and the encoder that made its passages. Empty if there were several.
    reading: str = ""
    index: Tuning = Tuning("flat")
    # How many passages it stores.
    rows: int
    # These two leave out what is deleted.
    documents: int
    passages: int
    # The numbers of the deleted documents, in order.
    deleted: tuple[int, ...] = ()

    @property
    def holds_uploads(self) -> bool:
        return self.path.startswith(f"{UPLOADS}/")

    def without(self, numbers: Collection[int], passages: int) -> "Segment":
        return replace(
            self,
            documents=self.documents - len(numbers),
            passages=self.passages - passages,
            deleted=tuple(sorted({*self.deleted, *numbers})),
        )

    def emptied(self) -> "Segment":
        return self.without({*range(self.documents + len(self.deleted))} - {*self.deleted}, self.passages)


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    collection: str
    created: float
    # The number of the release that this one took over from.
    previous: int | None
    encoder: EncoderIdentity
    recipe: BuildInputs
    segments: tuple[Segment, ...]

    @property
    def number(self) -> int:
        return int(self.id.partition("-")[0])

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

    def require_encoder(self, encoder: EncoderIdentity, cure: str = "") -> None:
        if self.encoder.fingerprint == encoder.fingerprint:
            return
        ours = "other weights or settings for it" if self.encoder.name == encoder.name else encoder.name
        cure = cure or f"run `triton-rag index --collection {self.collection}` with this --pipeline"
        raise RagError(
            f"collection {self.collection!r} was indexed with the encoder {self.encoder.name}, but this "
            f"pipeline has {ours}; {cure}"
        )
