"""What `DocumentService` takes, returns and raises."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from triton_rag.documents.model import Problem
from triton_rag.errors import AccessDenied, InvalidRequest, Unavailable

MAX_ID_BYTES = 1024
MAX_METADATA_BYTES = 64 << 10
MAX_PAGE = 1000


@dataclass(frozen=True)
class Upload:
    # Its extension gives the format.
    id: str
    # The bytes. The caller removes this file afterwards.
    path: Path
    # JSON values. They win over the file's own metadata, and may hold `groups`.
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DocumentInfo:
    id: str
    title: str
    metadata: dict[str, Any]
    passages: int
    # False for a document that `index` mirrors from a source.
    uploaded: bool


@dataclass(frozen=True)
class PutResult:
    # The ids of an upload's documents: its own id, or one for each record of a JSON Lines file.
    documents: list[str]
    # The records of the earlier version that this one lacks.
    removed: list[str]
    # Parts that could not be read, such as scanned pages.
    warnings: list[Problem]


@dataclass(frozen=True)
class DocumentPage:
    documents: list[DocumentInfo]
    # The `after` that gives the next page, or None if this is the last.
    next: str | None


@dataclass(frozen=True)
class Original:
    """An upload's bytes. The stream outlives any later write, and the caller closes it."""

    stream: BinaryIO
    size: int


class UnknownDocument(InvalidRequest):
    """There is no such document, or the caller may not see it."""

    code, status = "document_not_found", 404


class NoOriginal(InvalidRequest):
    """The document comes from a source, so only its extracted text is stored."""

    code, status = "no_original", 404


class OwnedBySource(InvalidRequest):
    code, status = "owned_by_source", 409


class CollectionBusy(InvalidRequest):
    code, status = "collection_busy", 409


class UnsupportedFormat(InvalidRequest):
    code, status = "unsupported_format", 415


class UnreadableUpload(InvalidRequest):
    code, status = "unreadable_document", 422


class GroupsDenied(AccessDenied):
    code = "groups_denied"


class CannotWrite(Unavailable):
    """Nothing was changed, because the disk or the shared store refused the write."""

    code = "cannot_write"
