"""Fills a draft with what the sources hold now, reading only the files that the base release lacks."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from triton_rag.documents.metadata import GROUPS, merge_metadata
from triton_rag.documents.model import Problem, SourceFile, UnreadableFile
from triton_rag.documents.scan import Scan
from triton_rag.index.disk import checksum
from triton_rag.index.draft import Draft, encode
from triton_rag.index.permissions import Ledger, document_key, with_label
from triton_rag.index.progress import Stages
from triton_rag.index.reading import Reader, SplitDocument
from triton_rag.index.store import FileRecord

_KEPT = "; its earlier text stays in the index"


class _Examined(NamedTuple):
    file: SourceFile
    stamp: str | None
    checksum: str | None
    unchanged: bool


class Mirror:
    """`same_reading` says that the base release's files would give the same passages today."""

    def __init__(self, draft: Draft, reader: Reader, ledger: Ledger, *, same_reading: bool) -> None:
        self.problems: list[Problem] = []
        self.files_read = 0
        # Files from this number on could not be reached, so nothing new is known of them.
        self.first_unreached = 0
        self._draft, self._reader, self._ledger, self._same_reading = draft, reader, ledger, same_reading
        self._file_problems: list[Problem] = []
        self._outranked = False

    def fill(self, found: Scan, sources: Sequence[Path], stages: Stages) -> None:
        self.problems += found.problems
        count = len(found.files)
        examined = [self._examine(file) for file in stages.counting("Checking files", found.files, count)]
        readings = self._reader.read(entry.file for entry in examined if not entry.unchanged)
        for entry in stages.counting("Reading files", examined, count):
            if entry.unchanged:
                self._reuse(entry)
            else:
                self._read(entry, next(readings))
        next(readings, None)  # Lets the parsers end.
        self.first_unreached = self._draft.files
        self._keep_unreached(found, sources)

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
        return self._draft.base.file(os.fsencode(file.path), file.id) if self._draft.base else None

    def _reuse(self, entry: _Examined) -> None:
        earlier = self._earlier(entry.file)
        assert earlier is not None
        self._file_problems = msgspec.json.decode(earlier.problems, type=list[Problem])
        self._copy(earlier, entry.file, stale=False)
        self._end_file(entry)

    def _read(self, entry: _Examined, items: Iterator[SplitDocument | Problem]) -> None:
        file = entry.file
        self.files_read += 1
        try:
            for item in items:
                if isinstance(item, Problem):
                    self._file_problems.append(item)
                elif self._claim(item.id, file):
                    self._draft.add(item.passages, item.metadata, merge_metadata(file, item.metadata))
        except UnreadableFile as error:
            self._draft.undo_file()
            self._file_problems = []
            kept = self._copy(earlier, file, stale=True) if (earlier := self._earlier(file)) else 0
            self._file_problems.append(Problem(file.id, f"{error}{_KEPT if kept else ''}"))
            entry = entry._replace(checksum=None)
        self._end_file(entry)

    def _keep_unreached(self, found: Scan, sources: Sequence[Path]) -> None:
        """What lay in a folder that cannot be listed, or behind a broken link, has not been removed."""
        if not (self._draft.base and found.problems):
            return
        names = {problem.id for problem in found.problems}
        folders = tuple(name for name in names if name.endswith("/"))
        for earlier in self._draft.base.files():
            if not (earlier.id in names or earlier.id.startswith(folders)) or self._draft.has_file(earlier):
                continue
            path = Path(os.fsdecode(earlier.path))
            if any(path.is_relative_to(source) for source in sources):
                metadata = msgspec.json.decode(earlier.metadata)
                # A nearer sidecar may be out of reach too, so those above can only take access away.
                for name, groups in found.groups_above.items():
                    if earlier.id == name or (name.endswith("/") and earlier.id.startswith(name)):
                        metadata[GROUPS] = [
                            group for group in metadata.get(GROUPS, groups) if group in groups
                        ]
                file = SourceFile(path, earlier.id, 0, 0, metadata)
                self._copy(earlier, file, stale=True)
                self._end_file(_Examined(file, None, None, unchanged=False))

    def _copy(self, earlier: FileRecord, file: SourceFile, *, stale: bool) -> int:
        assert self._draft.base is not None
        before = self._draft.documents
        for document in self._draft.base.documents(earlier):
            if self._claim(document.id, file):
                own: dict[str, Any] = msgspec.json.decode(document.own_metadata)
                # After a rollback, the base is older than the last version that could be read.
                if stale and (newest := self._ledger.documents.get(document.key)):
                    own = with_label(own, newest.own_label)
                self._draft.copy(document, own, merge_metadata(file, own))
        return self._draft.documents - before

    def _claim(self, doc_id: str, file: SourceFile) -> bool:
        """The first document with an id keeps it."""
        owner = self._draft.owner(document_key(doc_id))
        if owner is None:
            return True
        first = "an earlier record"
        if owner != self._draft.files:
            self._outranked = True
            first = _printable(self._draft.file_path(owner))
        cause = f"duplicate id in {_printable(os.fsencode(file.path))}; the one from {first} is indexed"
        self._file_problems.append(Problem(doc_id, cause))
        return False

    def _end_file(self, entry: _Examined) -> None:
        file = entry.file
        # A file that lost an id to another is read every time, since the other may let go of it.
        reusable = None if self._outranked else entry.checksum
        stored = (encode(file.metadata), encode(self._file_problems if reusable else []))
        self._draft.end_file(FileRecord(0, os.fsencode(file.path), file.id, entry.stamp, reusable, *stored))
        self.problems += self._file_problems
        self._file_problems, self._outranked = [], False


def _printable(path: bytes) -> str:
    return path.decode(errors="backslashreplace")
