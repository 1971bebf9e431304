"""Reads one file, in this process."""

import importlib
from collections.abc import Iterator

from triton_rag.documents.draft import Draft
from triton_rag.documents.formats import READERS, extension
from triton_rag.documents.model import Document, Problem, SourceFile, UnreadableFile
from triton_rag.documents.readers.json_lines import read_records
from triton_rag.settings.documents import DocumentSettings


def is_streamed(file: SourceFile) -> bool:
    return READERS[extension(file.id)] == "json_lines"


def read_file(file: SourceFile, settings: DocumentSettings) -> Iterator[Document | Problem]:
    """Raises UnreadableFile when the file as a whole cannot be used. No time limit applies."""
    try:
        yield from read_records(file, settings) if is_streamed(file) else _read_whole(file, settings)
    except OSError as error:
        raise UnreadableFile(f"cannot be read: {error.strerror or error}") from None


def _read_whole(file: SourceFile, settings: DocumentSettings) -> Iterator[Document | Problem]:
    if file.size > settings.max_file_mb << 20:
        raise UnreadableFile(
            f"too large: over the limit of {settings.max_file_mb} MB; split it or raise documents.max_file_mb"
        )
    if not (data := file.path.read_bytes()):
        raise UnreadableFile("no text: the file is empty")
    kind = extension(file.id)
    reader = importlib.import_module(f"triton_rag.documents.readers.{READERS[kind]}")
    draft = Draft(file, settings)
    try:
        reader.read(data, draft)
    except (UnreadableFile, ImportError):
        raise
    except Exception as error:  # Parsers fail on damaged input in ways that no list covers.
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnreadableFile(f"corrupt, or not a .{kind} file ({detail})") from error
    return draft.finish()
