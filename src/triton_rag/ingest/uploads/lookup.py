"""Reads documents for a caller: their list, their extracted text, and an upload's own bytes."""

import io
import tempfile
from itertools import islice, takewhile

import msgspec

from triton_rag.errors import InvalidRequest
from triton_rag.ingest.segments import write_records
from triton_rag.ingest.uploads import rules
from triton_rag.ingest.uploads.model import (
    MAX_PAGE,
    DocumentInfo,
    DocumentPage,
    NoOriginal,
    Original,
    UnknownDocument,
)
from triton_rag.ingest.uploads.snapshot import Snapshot, spellings
from triton_rag.store.segment import verify_original
from triton_rag.store.tables import DocumentRecord


def list_documents(
    snapshot: Snapshot, after: str | None, limit: int, prefix: str, containing: str
) -> DocumentPage:
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidRequest(f"limit must be from 1 to {MAX_PAGE}")
    if not rules.is_storable(f"{after}{prefix}"):
        raise InvalidRequest("after and prefix must be valid text")
    in_order, part = snapshot.documents_from(max(after or "", prefix)), containing.casefold()
    below = takewhile(lambda each: each.id.startswith(prefix), in_order)
    matching = (each for each in below if part in each.id.casefold() or part in each.title.casefold())
    visible = (_info(snapshot, each) for each in matching if each.id != after and snapshot.is_visible(each))
    page = list(islice(visible, limit))
    return DocumentPage(page, page[-1].id if any(visible) else None)


def text(snapshot: Snapshot, doc_id: str) -> tuple[DocumentInfo, str]:
    """Joins the passages, which cover all of the text that is not blank."""
    if (document := rules.readable(snapshot, doc_id)[0]).id not in spellings(doc_id):
        raise UnknownDocument(f"{doc_id[:200]!r} is a file of records; ask for a record by its own id")
    whole = io.StringIO()
    for _, part, start, *_, gap, _ in snapshot.passages(document):
        if (missing := start - whole.tell()) > 0:
            whole.write(gap or "\n" * missing)
        whole.write(part[max(0, -missing) :])
    return _info(snapshot, document), whole.getvalue()


def original(snapshot: Snapshot, name: str) -> Original:
    found = rules.readable(snapshot, name)
    if not snapshot.is_uploaded(found[0]):
        raise NoOriginal(f"{name[:200]!r} comes from a source, so only its extracted text is stored")
    verify_original(path := snapshot.original(file := snapshot.file_of(found[0])))
    if file.id in spellings(name) and snapshot.is_whole(file):
        size = path.stat().st_size
        return Original(path.open("rb"), size)
    stream = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    write_records(path, {each.id for each in found if snapshot.file_of(each) == file}, stream)
    size = stream.tell()
    stream.seek(0)
    return Original(stream, size)


def _info(snapshot: Snapshot, document: DocumentRecord) -> DocumentInfo:
    metadata, uploaded = msgspec.json.decode(document.metadata), snapshot.is_uploaded(document)
    return DocumentInfo(document.id, document.title, metadata, document.row_count, uploaded)
