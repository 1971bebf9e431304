"""Stores each upload's own bytes in its segment. A JSON Lines file loses the records that are deleted."""

import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import IO

import msgspec

from triton_rag.documents.model import Document, SourceFile
from triton_rag.documents.readers.json_lines import read_records
from triton_rag.index.storage.contents import Contents
from triton_rag.index.storage.disk import checksum, link_or_copy
from triton_rag.index.storage.segment import ORIGINALS
from triton_rag.index.storage.store import FileRecord
from triton_rag.settings.documents import DocumentSettings


def store_original(source: Path, segment: Path) -> Path:
    """Copies a file into a segment that is being written, and returns the copy, named by its checksum."""
    (folder := segment / ORIGINALS).mkdir(exist_ok=True)
    copy = shutil.copyfile(source, folder / "new")
    return copy.rename(folder / checksum(copy))


def carry_original(contents: Contents, file: FileRecord, segment: Path) -> FileRecord:
    """Gives a new segment the original of an upload, and returns the upload's record for that segment."""
    source = contents.original(file)
    if not contents.is_whole(file):
        with tempfile.NamedTemporaryFile(dir=segment) as remaining:
            write_records(source, {document.id for document in contents.documents(file)}, remaining.file)
            return file._replace(checksum=store_original(Path(remaining.name), segment).name)
    (segment / ORIGINALS).mkdir(exist_ok=True)
    if not (target := segment / ORIGINALS / source.name).exists():
        link_or_copy(source, target)
    return file


def write_records(original: Path, ids: Collection[str], target: IO[bytes]) -> None:
    """Writes some records of a JSON Lines file, with the fields that are indexed."""
    size = original.stat().st_size
    any_length = DocumentSettings(max_file_mb=(size >> 20) + 1)
    for record in read_records(SourceFile(original, original.name, size, 0), any_length):
        if isinstance(record, Document) and record.id in ids:
            fields = {
                "_id": record.id,
                "title": record.title,
                "text": record.text,
                "metadata": record.metadata,
            }
            target.write(msgspec.json.encode(fields) + b"\n")
    target.flush()
