"""Parses many files in order, a little ahead of the caller."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from triton_rag.documents.formats import READERS
from triton_rag.documents.metadata import merge_metadata
from triton_rag.documents.model import Document, Problem, SourceFile, UnreadableFile
from triton_rag.documents.pool import Pool
from triton_rag.documents.reading import is_streamed, read_file
from triton_rag.documents.scan import scan
from triton_rag.errors import RagError
from triton_rag.settings.documents import DocumentSettings

__all__ = ["READER_VERSION", "extract", "parse_files", "read_file"]

# Raise this when a file would give other text or passages than before, so that indexes read it again.
READER_VERSION = 5

_FILES_AHEAD = 64
_BYTES_AHEAD = 64 << 20


def parse_files(
    files: Iterable[SourceFile], settings: DocumentSettings
) -> Iterator[tuple[SourceFile, Iterator[Document | Problem]]]:
    """Each inner iterator raises UnreadableFile if its file cannot be used. Use it before the next one."""
    ahead: deque[tuple[SourceFile, Iterator[Document | Problem]]] = deque()
    size = 0
    with closing(Pool(settings)) as pool:
        for file in files:
            ahead.append((file, read_file(file, settings) if is_streamed(file) else pool.read(file)))
            size += file.size
            while len(ahead) > _FILES_AHEAD or (size > _BYTES_AHEAD and len(ahead) > 1):
                size -= ahead[0][0].size
                yield ahead.popleft()
        while ahead:
            yield ahead.popleft()


def extract(path: Path, settings: DocumentSettings) -> Iterator[Document | Problem]:
    """One file's documents as the index would get them, with their final metadata."""
    if path.is_dir():
        raise RagError(f"{path} is a folder; name one file")
    found = scan([path], settings)
    if not found.files:
        raise RagError(
            f"{path}: unsupported file type; save it as one of: {', '.join(sorted(READERS))}. "
            "If it is text, such as source code, list its extension in documents.source_extensions"
        )
    yield from found.problems
    for file, items in parse_files(found.files, settings):
        try:
            for item in items:
                if isinstance(item, Document):
                    item = replace(item, metadata=merge_metadata(file, item.metadata))
                yield item
        except UnreadableFile as error:
            raise UnreadableFile(f"{path}: {error}") from None
