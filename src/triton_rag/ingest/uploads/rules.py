"""Decides what a caller may put, replace and delete, and which groups an upload gets."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from triton_rag.documents.formats import extension, readable_extensions
from triton_rag.documents.metadata import BadMetadata, checked
from triton_rag.errors import AccessDenied, InvalidRequest
from triton_rag.ingest.uploads.model import (
    MAX_ID_BYTES,
    MAX_METADATA_BYTES,
    GroupsDenied,
    OwnedBySource,
    UnknownDocument,
    UnsupportedFormat,
    Upload,
)
from triton_rag.ingest.uploads.snapshot import Snapshot
from triton_rag.search.visibility import Viewer
from triton_rag.settings.documents import DocumentSettings
from triton_rag.store.permissions import Label, decode_access, label_of
from triton_rag.store.tables import DocumentRecord

# Control codes, and the halves of surrogate pairs.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def checked_upload(upload: Upload, viewer: Viewer, settings: DocumentSettings) -> Upload:
    """Checks what needs no look at the collection, and returns the upload with its id and metadata tidied."""
    check_id(upload.id)
    # HTTP clients would rewrite the URL of such a document.
    if {"", ".", ".."} & set(upload.id.split("/")):
        raise InvalidRequest(f"the id {upload.id!r} has a part between slashes that is empty, '.' or '..'")
    if extension(upload.id) not in (readable := readable_extensions(settings)):
        raise UnsupportedFormat(
            f"the extension of {upload.id!r} must be that of its format: {', '.join(sorted(readable))}"
        )
    try:
        metadata = checked(upload.metadata)
    except BadMetadata as error:
        raise InvalidRequest(f"the metadata of {upload.id!r} cannot be used: {error.args[0]}") from None
    if len(msgspec.json.encode(metadata)) > MAX_METADATA_BYTES:
        raise InvalidRequest(f"the metadata of {upload.id!r} is over the limit of {MAX_METADATA_BYTES} bytes")
    if (label := label_of(metadata)) is not None:
        _require_own(label, upload.id, viewer)
    return replace(upload, id=unicodedata.normalize("NFC", upload.id), metadata=metadata)


def check_id(doc_id: str) -> None:
    """Applies to records too, whose ids also go into URLs, as the `after` of a list."""
    if _NOT_TEXT.search(doc_id) or len(doc_id.encode()) > MAX_ID_BYTES:
        raise InvalidRequest(
            f"an id is text of at most {MAX_ID_BYTES} bytes, without control codes, unlike {doc_id[:80]!r}"
        )


def replaced_by(snapshot: Snapshot, name: str) -> list[DocumentRecord]:
    """Returns the documents that a write under this name removes, if the caller may remove them all."""
    found = snapshot.named(name)
    _require_replaceable(snapshot, found, name)
    return found


def file_label(snapshot: Snapshot, upload: Upload) -> Label:
    """Returns the groups that the request names, or else those that were named for the file before."""
    earlier = [msgspec.json.decode(file.metadata) for file in snapshot.files_named(upload.id)]
    return next(filter(None, map(label_of, [upload.metadata, *earlier])), None)


def document_label(
    snapshot: Snapshot, upload: Upload, doc_id: str, own_label: Label, inherited: Label
) -> tuple[Label, list[DocumentRecord]]:
    """Returns the groups that a new document gets, and the documents that it replaces."""
    # The file's id would stand for this record too, which its owner may be unable to see or replace.
    if doc_id != upload.id and (records := snapshot.records_of(doc_id)):
        _require_replaceable(snapshot, records, doc_id)
        raise InvalidRequest(f"the id {doc_id[:200]!r} is that of a file of records; use another id")
    _require_replaceable(snapshot, old := snapshot.spelled(doc_id), doc_id)
    if requested := label_of(upload.metadata):
        return requested, old
    label = decode_access(old[0].access).label if old else inherited
    if own_label is not None and own_label != label:
        _require_own(own_label, doc_id, snapshot.viewer)
        label = own_label
    if not snapshot.viewer.may_see(label):
        raise GroupsDenied(f"the caller could not see {doc_id!r} afterwards; name some of its own groups")
    return label, old


def readable(snapshot: Snapshot, name: str) -> list[DocumentRecord]:
    """Returns the documents under this name. If any of them is hidden, it is as if there were none."""
    found = snapshot.named(name) if is_storable(name) else []
    if not found or not all(map(snapshot.is_visible, found)):
        raise UnknownDocument(f"collection {snapshot.name!r} has no document {name[:200]!r}")
    return found


def is_storable(text: str) -> bool:
    return text == text.encode(errors="replace").decode()


def _require_replaceable(snapshot: Snapshot, found: Sequence[DocumentRecord], name: str) -> None:
    if not all(map(snapshot.is_visible, found)):
        raise AccessDenied(f"the id {name[:200]!r} is taken by a document that the caller may not see")
    if not all(map(snapshot.is_uploaded, found)):
        raise OwnedBySource(
            f"{name[:200]!r} comes from one of the collection's sources; change it there, or use another id"
        )


def _require_own(label: tuple[str, ...], doc_id: str, viewer: Viewer) -> None:
    if not label:
        raise InvalidRequest(
            f"{doc_id[:200]!r} has an empty list of groups, so nobody could see or delete it"
        )
    if viewer.groups is not None and (foreign := [group for group in label if group not in viewer.groups]):
        raise GroupsDenied(
            f"{doc_id[:200]!r} names groups that are not the caller's own: {', '.join(foreign)[:200]}"
        )
