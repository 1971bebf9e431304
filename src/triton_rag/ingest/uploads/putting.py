"""Reads the files of one put into a segment, and works out what they replace."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from triton_rag.documents.metadata import BadMetadata, merge_metadata
from triton_rag.documents.model import Problem, SourceFile, UnreadableFile
from triton_rag.documents.reading import is_streamed
from triton_rag.documents.scan import path_metadata
from triton_rag.errors import InvalidRequest, RagError
from triton_rag.ingest.reading import SplitDocument
from triton_rag.ingest.segments import store_original
from triton_rag.ingest.uploads import rules
from triton_rag.ingest.uploads.model import PutResult, UnreadableUpload, Upload
from triton_rag.ingest.uploads.parser import PutParser
from triton_rag.ingest.uploads.snapshot import Snapshot, spellings
from triton_rag.store.arrays import blocks
from triton_rag.store.draft import SegmentDraft, encode, encode_metadata
from triton_rag.store.permissions import Label, document_key, label_of, with_label
from triton_rag.store.tables import DocumentRecord, FileRecord

_FILES_AHEAD = 16


class Outdated(RagError):
    """Another write changed the groups that this one was to keep, so it has to start again."""


@dataclass
class _Drafted:
    upload: Upload
    label: Label
    # For each document's id: the groups that it names itself, and those that it was given.
    documents: dict[str, tuple[Label, Label]] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)


class Put:
    """The slow work goes by a snapshot and holds no lock. `decide` checks again, under the lock."""

    def __init__(self, draft: SegmentDraft) -> None:
        self._draft = draft
        self._drafted: list[_Drafted] = []
        self._file_ids: set[str] = set()

    def read(self, uploads: Sequence[Upload], snapshot: Snapshot, parser: PutParser) -> None:
        self._file_ids = {upload.id for upload in uploads}
        for row, upload in enumerate(uploads):
            with blaming(row):
                rules.replaced_by(snapshot, upload.id)
        for block in blocks(enumerate(uploads), _FILES_AHEAD):
            files = [_as_file(upload, store_original(upload.path, self._draft.folder)) for _, upload in block]
            for (row, upload), file, items in zip(block, files, list(map(parser.read, files)), strict=True):
                with blaming(row):
                    self._add_file(upload, file, items, snapshot)

    def decide(self, snapshot: Snapshot) -> tuple[list[PutResult], list[DocumentRecord]]:
        """Returns the results, and the documents to mark as deleted."""
        results, replaced = [], []
        for row, drafted in enumerate(self._drafted):
            with blaming(row):
                upload, inherited = drafted.upload, rules.file_label(snapshot, drafted.upload)
                replaced += (earlier := rules.replaced_by(snapshot, upload.id))
                for doc_id, (own_label, label) in drafted.documents.items():
                    now, old = rules.document_label(snapshot, upload, doc_id, own_label, inherited)
                    if (now, inherited) != (label, drafted.label):
                        raise Outdated(f"the groups of {doc_id[:200]!r} keep changing")
                    replaced += old
            removed = [each.id for each in earlier if not self._has(each.id)]
            results.append(PutResult(list(drafted.documents), removed, drafted.warnings))
        return results, replaced

    def _has(self, doc_id: str) -> bool:
        return any(self._draft.owner(document_key(name)) is not None for name in spellings(doc_id))

    def _add_file(
        self, upload: Upload, file: SourceFile, items: Iterator[SplitDocument | Problem], snapshot: Snapshot
    ) -> None:
        self._drafted.append(drafted := _Drafted(upload, rules.file_label(snapshot, upload)))
        try:
            for item in items:
                if isinstance(item, SplitDocument):
                    self._add_document(drafted, file, item, snapshot)
                elif is_streamed(file):
                    raise UnreadableFile(f"{_plain(item)} (at {item.id})")
                else:
                    drafted.warnings.append(Problem(item.id, _plain(item)))
            if not drafted.documents:
                raise UnreadableFile("it has no text")
        except UnreadableFile as error:
            raise UnreadableUpload(f"cannot read {upload.id!r}: {error}") from None
        metadata = encode(with_label(file.metadata | upload.metadata, drafted.label))
        self._draft.end_file(FileRecord(0, b"", upload.id, None, file.path.name, metadata, encode([])))

    def _add_document(
        self, drafted: _Drafted, file: SourceFile, item: SplitDocument, snapshot: Snapshot
    ) -> None:
        upload, own_label = drafted.upload, label_of(item.metadata)
        rules.check_id(item.id)
        names_another_file = item.id != upload.id and item.id in self._file_ids
        if names_another_file or self._has(item.id):
            raise InvalidRequest(f"the id {item.id[:200]!r} comes twice in this call")
        if own_label == () and drafted.warnings and label_of(upload.metadata) is None:
            raise UnreadableFile(drafted.warnings[0].cause)
        label, _ = rules.document_label(snapshot, upload, item.id, own_label, drafted.label)
        metadata = merge_metadata(file, item.metadata) | upload.metadata
        self._draft.add(item.text, encode_metadata(item.metadata, with_label(metadata, label)))
        drafted.documents[item.id] = own_label, label


@contextmanager
def blaming(row: int) -> Iterator[None]:
    """Notes in an error which of the uploads caused it."""
    try:
        yield
    except RagError as error:
        error.row = row
        raise


def _as_file(upload: Upload, original: Path) -> SourceFile:
    return SourceFile(original, upload.id, original.stat().st_size, time.time_ns(), path_metadata(upload.id))


def _plain(problem: Problem) -> str:
    """Returns the cause without what it would mean for a file in a source."""
    return problem.cause.removesuffix(str(BadMetadata("")))
