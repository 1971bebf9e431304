"""Reads documents for a caller: their list, their extracted text, and an upload's own bytes."""

import io
import tempfile
from itertools import islice, takewhile

import msgspec

from triton_rag.errors import InvalidRequest
from triton_rag.ingest.uploads import rules
from triton_rag.ingest.uploads.model import (
    MAX_PAGE,
    DocumentInfo,
    DocumentPage,
    NoOriginal,
    Original,
    UnknownDocument,
)
from triton_rag.ingest.uploads.originals import verify_original, write_records
from triton_rag.ingest.uploads.snapshot import Found, Snapshot


def list_documents(snapshot: Snapshot, after: str | None, limit: int, prefix: str) -> DocumentPage:
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidRequest(f"limit must be from 1 to {MAX_PAGE}")
    if not rules.is_storable(f"{after}{prefix}"):
        raise InvalidRequest("after and prefix must be valid text")
    in_order = snapshot.documents_from(max(after or "", prefix))
    matching = takewhile(lambda found: found.record.id.startswith(prefix), in_order)
    visible = (found for found in matching if found.record.id != after and snapshot.is_visible(found))
    page = list(map(_info, islice(visible, limit)))
    return DocumentPage(page, page[-1].id if any(visible) else None)


def text(snapshot: Snapshot, doc_id: str) -> tuple[DocumentInfo, str]:
    """Joins the passages, which cover all of the text that is not blank."""
    found = _one_document(snapshot, doc_id)
    record, whole = found.record, io.StringIO()
    store = snapshot.contents_of(found).stores[record.segment]
    sql = (
        f"SELECT start, text, {store.structure_columns} FROM passages WHERE row >= ? AND row < ? ORDER BY row"
    )
    for start, part, gap, _ in store.stream(sql, [record.first_row, record.first_row + record.row_count]):
        if (missing := start - whole.tell()) > 0:
            whole.write(gap or "\n" * missing)
        whole.write(part[max(0, -missing) :])
    return _info(found), whole.getvalue()


def original(snapshot: Snapshot, name: str) -> Original:
    first, *_ = found = rules.readable(snapshot, name)
    if not first.uploaded:
        raise NoOriginal(f"{name[:200]!r} comes from a source, so only its extracted text is stored")
    contents = snapshot.uploaded
    path = contents.original(file := contents.file_of(first.record))
    verify_original(path)
    if file.id == name and contents.is_whole(file):
        size = path.stat().st_size
        return Original(path.open("rb"), size)
    stream = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    records = (each.record for each in found if each.uploaded)
    write_records(path, {each.id for each in records if contents.file_of(each) == file}, stream)
    size = stream.tell()
    stream.seek(0)
    return Original(stream, size)


def _one_document(snapshot: Snapshot, doc_id: str) -> Found:
    if (first := rules.readable(snapshot, doc_id)[0]).record.id != doc_id:
        raise UnknownDocument(f"{doc_id[:200]!r} is a file of records; ask for a record by its own id")
    return first


def _info(found: Found) -> DocumentInfo:
    record = found.record
    return DocumentInfo(
        record.id, record.title, msgspec.json.decode(record.metadata), record.row_count, found.uploaded
    )
