"""Shows what the readers make of one file."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from triton_rag.documents.formats import READERS
from triton_rag.documents.metadata import merge_metadata
from triton_rag.documents.model import Document, Problem, UnreadableFile
from triton_rag.documents.pool import Pool
from triton_rag.documents.scan import scan
from triton_rag.errors import RagError
from triton_rag.settings.documents import DocumentSettings

# Raise this when a file would give other text or passages than before, so that indexes read it again.
READER_VERSION = 5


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
    [file] = found.files
    with closing(Pool(settings)) as pool:
        try:
            for item in pool.read(file):
                if isinstance(item, Document):
                    item = replace(item, metadata=merge_metadata(file, item.metadata))
                yield item
        except UnreadableFile as error:
            raise UnreadableFile(f"{path}: {error}") from None
