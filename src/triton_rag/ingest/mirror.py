"""Fills a draft with whatever in the sources differs from the base release."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from triton_rag.documents.groups import narrow
from triton_rag.documents.metadata import GROUPS, merge_metadata
from triton_rag.documents.model import (
    EmptyFile,
    LockedFile,
    LostLine,
    Problem,
    SourceFile,
    TextlessRecord,
    UnreadableFile,
)
from triton_rag.documents.scan import NotFollowed, Scan
from triton_rag.ingest.modified import restore_modified
from triton_rag.ingest.naming import scanned_id
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.reading import Reader, SplitDocument
from triton_rag.ingest.report import Report
from triton_rag.store.contents import Contents
from triton_rag.store.disk import checksum
from triton_rag.store.draft import DocumentText, SegmentDraft, encode, encode_metadata, with_metadata
from triton_rag.store.manifest import Segment
from triton_rag.store.permissions import (
    NOBODY,
    Access,
    Label,
    Ledger,
    decode_access,
    intersect,
    label_of,
    limits,
    with_label,
)
from triton_rag.store.tables import DocumentRecord, FileRecord

_KEPT = "; its earlier text stays in the index"
Offer = Callable[[dict[bytes, bytes]], object]


class _Examined(NamedTuple):
    file: SourceFile
    stamp: str | None
    checksum: str | None
    unchanged: bool


class Mirror:
    """Leaves untouched files in the base release, copies those with the same bytes, and reads the others.

    `same_reading` is false if the readers or their settings have changed, so that every file is read again.
    """

    def __init__(
        self,
        draft: SegmentDraft,
        base: Contents,
        reader: Reader,
        ledger: Ledger,
        unlabelled_groups: Label,
        same_reading: bool,
    ) -> None:
        self.report = Report(base, ledger)
        # The limits on the old text of files that are now empty or locked.
        self.withdrawn: Ledger = {}
        self.files_read = self.documents_withdrawn = self.documents_stale = 0
        self.draft, self._reader, self._ledger, self._same_reading = draft, reader, ledger, same_reading
        self._unlabelled_groups = unlabelled_groups
        self._base = base
        self._base_files = list(base.files())
        # Reversed, so that of a file's two entries the first one counts.
        self._earlier_files = {(file.path, file.id): file for file in reversed(self._base_files)}
        # By segment and number: the base's files that stay where they are, and those that lost an id.
        self._in_place: set[tuple[int, int]] = set()
        self._outranked_files: set[tuple[int, int]] = set()
        self._paths: set[bytes] = set()
        self._unseen: list[tuple[SourceFile, list[DocumentRecord]]] = []
        self._file_problems: list[Problem] = []
        self._outranked = False

    def fill(self, found: Scan, stages: ProgressBars, offer: Offer) -> None:
        """`offer` gets the tokens of each document that is read."""
        self._paths = {os.fsencode(file.path) for file in found.files}
        self.report.add_scan(found)
        count = len(found.files)
        examined = [self._examine(file) for file in stages.counting("Checking files", found.files, count)]
        readings = self._reader.read(entry.file for entry in examined if not entry.unchanged)
        for entry in stages.counting("Reading files", examined, count):
            if entry.unchanged:
                self._reuse(entry)
            else:
                self._read(entry, next(readings), offer)
        next(readings, None)  # Lets the parsers end.
        for file, documents in self._unseen:
            self._keep_unseen(file, documents)
        self._keep_unreached(found)
        restore_modified(self.draft, self._base)

    def kept_segments(self) -> tuple[Segment, ...]:
        """Returns the base's segments, with all that the draft replaces or leaves out marked as deleted."""
        gone = (file for file in self._base_files if not self._stays(file))
        return self._base.without(document for file in gone for document in self._base.documents(file))

    def _stays(self, earlier: FileRecord) -> bool:
        return (earlier.segment, earlier.number) in self._in_place

    def _examine(self, file: SourceFile) -> _Examined:
        earlier = self._earlier(file) if self._same_reading else None
        # The reader says what is wrong with a file that cannot be opened.
        with suppress(OSError):
            # Copying tools restore the time of modification, but never that of the last change.
            stamp = f"{file.size} {file.mtime_ns} {file.path.stat().st_ctime_ns}"
            if earlier and earlier.checksum and earlier.stamp == stamp:
                return _Examined(file, stamp, earlier.checksum, unchanged=True)
            # A huge file will most likely be refused, so it is not read just for this.
            huge = file.size > self._reader.settings.max_file_mb << 20
            current = stamp if huge else checksum(file.path)
            return _Examined(file, stamp, current, earlier is not None and earlier.checksum == current)
        return _Examined(file, None, None, unchanged=False)

    def _earlier(self, file: SourceFile) -> FileRecord | None:
        return self._earlier_files.get((os.fsencode(file.path), file.id))

    def _earlier_documents(self, file: SourceFile) -> Iterator[DocumentRecord]:
        """Yields the file's documents in the base release, even if its folder is now mounted elsewhere."""
        namesakes = self._base.files_with_id(file.id)
        # A file with the same id that is still at its own path is a different file.
        in_place = [earlier for earlier in namesakes if _path(earlier) == file.path]
        for earlier in in_place or [other for other in namesakes if other.path not in self._paths]:
            yield from self._base.documents(earlier)

    def _is_missing(self, document: DocumentRecord) -> bool:
        return self.draft.owner(document.key) is None and not self._stays(self._base.file_of(document))

    def _reuse(self, entry: _Examined) -> None:
        earlier = self._earlier(entry.file)
        assert earlier is not None
        problems = msgspec.json.decode(earlier.problems, type=list[Problem])
        place = earlier.segment, earlier.number
        untouched = (earlier.stamp, earlier.metadata) == (entry.stamp, encode(entry.file.metadata))
        # A file that is among the sources twice comes here again, and then its ids are duplicates.
        if untouched and place not in self._outranked_files and place not in self._in_place:
            self._in_place.add(place)
            self.report.add_file(entry.file, problems, is_read=True)
            return
        self._file_problems = problems
        for document in self._base.documents(earlier):
            if self._claim(document, entry.file):
                own = msgspec.json.decode(document.own_metadata)
                self.draft.copy(self._base, with_metadata(document, own, merge_metadata(entry.file, own)))
        self._end_file(entry, is_read=True)

    def _read(self, entry: _Examined, items: Iterator[SplitDocument | Problem], offer: Offer) -> None:
        file = entry.file
        self.files_read += 1
        # By id, the metadata of documents that came with no text.
        textless: dict[str, dict[str, Any]] = {}
        lost_lines, start = False, self.draft.documents
        plain = encode_metadata({}, merge_metadata(file, {}))
        try:
            for item in items:
                if isinstance(item, Problem):
                    self._file_problems.append(Problem(item.id, item.cause))
                    lost_lines |= isinstance(item, LostLine)
                    if isinstance(item, TextlessRecord):
                        textless[item.record_id] = item.metadata
                elif self._claim(item.text, file):
                    own = item.metadata
                    self.draft.add(
                        item.text, encode_metadata(own, merge_metadata(file, own)) if own else plain
                    )
                    offer(item.tokens)
        except UnreadableFile as error:
            # Lines that are no records show a corrupt file, and not an empty one.
            is_empty = isinstance(error, EmptyFile) and len(self._file_problems) == len(textless)
            self._fail(file, error, {file.id: error.metadata} | textless, is_empty)
            self._end_file(entry._replace(checksum=None), said=error.metadata)
            return
        earlier = self._earlier_documents(file) if lost_lines else ()
        if unseen := [each for each in earlier if each.id not in textless and self._is_missing(each)]:
            self._unseen.append((file, unseen))
            entry = entry._replace(checksum=None)
        self._end_file(entry, is_read=self.draft.documents > start)

    def _fail(
        self, file: SourceFile, error: UnreadableFile, parsed: dict[str, dict[str, Any]], is_empty: bool
    ) -> None:
        """Withdraws the earlier text of a file that is empty or locked, and keeps that of any other."""
        self.draft.undo_file()
        self._file_problems, kept = [], 0
        for document in self._earlier_documents(file):
            said = parsed.get(document.id, {})
            if not (is_empty or isinstance(error, LockedFile)):
                kept += self._keep(document, file, said)
                continue
            self.documents_withdrawn += 1
            own, metadata = self._narrowest(document, file, said)
            limit = Access(label_of(metadata), label_of(own)) if is_empty else NOBODY
            if limit.label != decode_access(document.access).label:
                self.withdrawn[document.key] = limit
        self._file_problems.append(Problem(file.id, f"{error}{_KEPT if kept else ''}"))

    def _keep_unseen(self, file: SourceFile, documents: list[DocumentRecord]) -> None:
        """Keeps the earlier records that are missing from a file which may have been cut short.

        They come last, as a second entry for the file, so that a record that moved to another file wins.
        """
        if kept := sum(
            self._keep(document, file, {}) for document in documents if self._is_missing(document)
        ):
            cause = f"may be cut short; {kept} of its earlier records stay until every line can be read"
            self._file_problems.append(Problem(file.id, cause))
            self._end_file(_Examined(file, None, None, unchanged=False))

    def _keep_unreached(self, found: Scan) -> None:
        """Keeps the earlier documents of a folder that cannot be listed, or that is behind a broken link."""
        if not found.problems:
            return
        names = {problem.id for problem in found.problems if not isinstance(problem, NotFollowed)}
        folders = tuple(name for name in names if name.endswith("/"))
        below = (
            each
            for each in self._base_files
            if (name := scanned_id(each)) in names or name.startswith(folders)
        )
        for earlier in [each for each in below if not (self._stays(each) or self.draft.has_file(each))]:
            metadata = msgspec.json.decode(earlier.metadata)
            # A nearer sidecar may be out of reach too, so those above can only take access away.
            for name, groups in found.groups_above.items():
                if (scanned := scanned_id(earlier)) == name or (
                    name.endswith("/") and scanned.startswith(name)
                ):
                    metadata[GROUPS] = narrow(metadata.get(GROUPS), groups)
            file = SourceFile(_path(earlier), earlier.id, 0, 0, metadata)
            for document in self._base.documents(earlier):
                self._keep(document, file, {})
            self._end_file(_Examined(file, None, None, unchanged=False))

    def _keep(self, document: DocumentRecord, file: SourceFile, parsed: dict[str, Any]) -> bool:
        """Copies the old text of a document that could not be read again. Its access can only narrow."""
        if not self._claim(document, file):
            return False
        self.draft.copy(self._base, with_metadata(document, *self._narrowest(document, file, parsed)))
        self.documents_stale += 1
        return True

    def _narrowest(
        self, document: DocumentRecord, file: SourceFile, parsed: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the own and the final metadata of an old text, with no more access than it has had."""
        own, stored = map(msgspec.json.decode, (document.own_metadata, document.metadata))
        if GROUPS in parsed:
            own = with_label(own, label_of(parsed))
        elif document.key in self._ledger:
            # After a rollback, the base is older than the last version that could be read.
            own = with_label(own, self._ledger[document.key].own_label)
        metadata = merge_metadata(file, own)
        labels = [label_of(stored), label_of(metadata), *limits(self._ledger, document.key, document.digest)]
        return own, with_label(metadata, intersect(labels, self._unlabelled_groups))

    def _claim(self, document: DocumentRecord | DocumentText, file: SourceFile) -> bool:
        """Returns whether the id is still free. If not, reports the duplicate."""
        owner = self.draft.owner(key := document.key)
        if owner == self.draft.files:
            first = "an earlier record"
        elif path := self._holder_in_place(key) if owner is None else self.draft.file(owner).path:
            self._outranked, first = True, _printable(path)
        else:
            return True
        cause = f"duplicate id in {_printable(os.fsencode(file.path))}; the one from {first} is indexed"
        self._file_problems.append(Problem(document.id, cause))
        return False

    def _holder_in_place(self, key: str) -> bytes | None:
        """Returns the path of the file that stays in the base with this document.

        If the document's file comes later, it loses the document, and so cannot stay.
        """
        if not self._base_files or (document := self._base.document(key)) is None:
            return None
        if (place := (document.segment, document.file)) in self._in_place:
            return self._base.file_of(document).path
        self._outranked_files.add(place)
        return None

    def _end_file(
        self, entry: _Examined, *, is_read: bool = False, said: dict[str, Any] | None = None
    ) -> None:
        """`said` is the front matter of a file that failed, whose groups hide its name too."""
        file = entry.file
        # A file that lost an id to another is read every time, since the other may let go of it.
        reusable = None if self._outranked else entry.checksum
        stored = (encode(file.metadata), encode(self._file_problems if reusable else []))
        self.draft.end_file(FileRecord(0, os.fsencode(file.path), file.id, entry.stamp, reusable, *stored))
        file = replace(file, metadata=merge_metadata(file, said)) if said else file
        self.report.add_file(file, self._file_problems, is_read=is_read, lost_an_id=self._outranked)
        self._file_problems, self._outranked = [], False


def _path(file: FileRecord) -> Path:
    return Path(os.fsdecode(file.path))


def _printable(path: bytes) -> str:
    return path.decode(errors="backslashreplace")
