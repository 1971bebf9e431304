"""Stores each upload's own bytes in its segment. A JSON Lines file loses the records that are deleted."""

import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import IO

from triton_rag.documents.readers.json_lines import record_lines
from triton_rag.store.contents import Contents
from triton_rag.store.disk import checksum, link_or_copy
from triton_rag.store.segment import ORIGINALS, verify_file
from triton_rag.store.tables import FileRecord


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
    """Writes the lines of some records of a JSON Lines file, in UTF-8."""
    target.writelines(f"{line}\n".encode() for record_id, line in record_lines(original) if record_id in ids)
    target.flush()


def verify_original(original: Path) -> None:
    verify_file(original.parent.parent, f"{ORIGINALS}/{original.name}", original.name)
